package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
)

// BreaksSection lists the places where prefixes break, and what to do about each cause.
func (p *Plan) BreaksSection() Section {
	found := p.Breaks
	if found.Requests == 0 {
		return Section{}
	}
	s := Section{Title: "Where prefixes break"}
	if len(found.Places) == 0 {
		s.Notes = []string{"No place was found at which requests that are otherwise alike differ."}
	} else {
		s.Rows = [][]string{{"Place", "Requests", "Tokens lost", "Of all (%)", "For example"}}
	}
	note := func(text string) {
		if !slices.Contains(s.Notes, text) {
			s.Notes = append(s.Notes, text)
		}
	}
	for _, b := range found.Places {
		s.Rows = append(s.Rows, []string{
			breakPlace(b), strconv.Itoa(b.Requests), strconv.Itoa(b.Tokens), Decimal(measure.Number(100*b.Share), 1),
			PlainName(b.Example.ID) + " after " + PlainName(b.Earlier.ID),
		})
		if b.Example.Text+b.Earlier.Text != "" {
			s.Notes = append(s.Notes, fmt.Sprintf("%s: %q after %q", breakPlace(b), b.Example.Text, b.Earlier.Text))
		}
	}
	for _, b := range found.Places {
		note(breakRemedies[b.Cause])
	}
	if slices.ContainsFunc(found.Places, func(b prefix.Break) bool { return b.ByLengths }) {
		note("In shapes only lengths show that requests are alike, and a difference may lie up to 100 bytes after its offset.")
	}
	if found.Filler {
		note("A trace without text shows a break only if equal blocks after it have equal ids, which few traces give them.")
	}
	if found.Partial {
		note(fmt.Sprintf("The prompts are many or long, so the search ended with request %d.", found.Requests))
	}
	return s
}

var breakRemedies = map[prefix.Cause]string{
	prefix.Changed:   "Move what changes, such as a time, a name or an id, behind what stays, and leave earlier messages as they were.",
	prefix.ToolOrder: "Send the tools in one order, such as by name.",
	prefix.KeyOrder:  "Write JSON with its keys and lists in one order.",
	prefix.Trimmed:   "Trim a history seldom and by a lot: each cut loses the cache of all that stays.",
}

func breakPlace(b prefix.Break) string {
	place := PlainName(cmp.Or(b.Path, "prompt"))
	switch {
	case b.Cause == prefix.ToolOrder:
		return "the order of " + place
	case b.Cause == prefix.KeyOrder:
		return "the order of keys in " + place
	case b.Cause == prefix.Trimmed:
		return "history trimmed at " + place
	case b.Token >= 0:
		place += " at token " + strconv.Itoa(b.Token)
	case b.Byte >= 0 && b.ByLengths:
		place += " near byte " + strconv.Itoa(b.Byte)
	case b.Byte >= 0:
		place += " at byte " + strconv.Itoa(b.Byte)
	}
	if b.Role != "" {
		place += " (" + PlainName(b.Role) + ")"
	}
	return place
}

func breakObjects(found prefix.Breaks) []Object {
	offset := func(n int) *int {
		if n < 0 {
			return nil
		}
		return &n
	}
	excerpt := func(e prefix.Excerpt) Object {
		o := Object{{"id", e.ID}}
		if e.Text != "" {
			o.Set("text", e.Text)
		}
		return o
	}
	return objects(found.Places, func(b prefix.Break) Object {
		return Object{
			{"path", b.Path},
			{"byte", offset(b.Byte)},
			{"token", offset(b.Token)},
			{"role", OrNull(b.Role)},
			{"cause", b.Cause},
			{"by_lengths", b.ByLengths},
			{"requests", b.Requests},
			{"of_requests", found.Requests},
			{"tokens", b.Tokens},
			{"share", b.Share},
			{"example", excerpt(b.Example)},
			{"earlier", excerpt(b.Earlier)},
		}
	})
}
