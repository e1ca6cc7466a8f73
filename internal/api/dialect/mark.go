package dialect

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A Place is in a part of a turn, before the byte of its Text or the one of its
// IDs that has the index At. With the Turn InTools, At is an index in Request.Tools.
type Place struct{ Turn, Part, At int }

// InTools is the Turn of a Place in the tools.
const InTools = -1

// Mark inserts words, which must need no escapes, at the places that find chooses.
// Token ids get a few ids made from the words, and tools get them in the nearest
// description. A body that cannot be read is returned as it is.
func (d *Dialect) Mark(body []byte, words string, find func(Request) []Place) []byte {
	r, err := d.read(view(body))
	if err != nil {
		return body
	}
	var splices []splice
	insert := func(at int) {
		text := " " + words
		if body[at-1] == '"' && body[at] != '"' && body[at] != ' ' {
			text = words + " "
		}
		splices = append(splices, splice{at, at, text})
	}
	for _, place := range find(r) {
		p := Part{Kind: Tools, Text: r.Tools}
		if place.Turn != InTools {
			p = r.Turns[place.Turn].Parts[place.Part]
		}
		switch raw := view(body)[p.start:p.end]; {
		case p.Kind == Tools:
			if start, at := strings.Index(view(body), p.Text), inDescription(p.Text, place.At); start >= 0 && at >= 0 {
				insert(start + at)
			}
		case p.Kind == TokenIDs:
			at := p.start + idOffset(raw, place.At)
			splices = append(splices, splice{at, at, tagIDs(words)})
		case strings.HasPrefix(raw, `"`):
			insert(p.start + stringOffset(raw, place.At))
		}
	}
	return apply(body, splices)
}

// Dropped returns how many of the first bytes of one of t's parts an engine may
// leave out of the prompt.
func (t Turn) Dropped(p Part) int {
	if p.Kind != Text || t.Role != "system" || !strings.HasPrefix(p.Text, billingHeader) {
		return 0
	}
	_, rest, _ := strings.Cut(p.Text, "\n")
	return len(p.Text) - len(rest)
}

var description = regexp.MustCompile(`"description"\s*:\s*"`)

// inDescription returns the last offset up to at where words can go in a description
// of the tools, else the first after it, else -1.
func inDescription(tools string, at int) int {
	start := -1
	for _, match := range description.FindAllStringIndex(tools, -1) {
		if start < 0 || match[1] <= at {
			start = match[1]
		}
	}
	if start < 0 || start > at {
		return start
	}
	if space := strings.LastIndexByte(tools[start:min(at+1, skipString(tools, start-1))], ' '); space >= 0 {
		return start + space
	}
	return start
}

var surrogatePair = regexp.MustCompile(`^\\u[dD][89abAB]..\\u[dD][c-fC-F]`)

// stringOffset returns where the byte at of a string lies in raw, its JSON.
func stringOffset(raw string, at int) int {
	i := 1
	for at > 0 && i < len(raw)-1 {
		size, decoded := 1, 1
		if raw[i] == '\\' {
			size = 2
		}
		if size == 2 && raw[i+1] == 'u' {
			if size = 6; surrogatePair.MatchString(raw[i:min(i+12, len(raw))]) {
				size = 12
			}
			decoded = len(gjson.Parse(`"` + raw[i:i+size] + `"`).Str)
		}
		i, at = i+size, at-decoded
	}
	return i
}

// idOffset returns where the number with the index at lies in raw, a JSON array.
func idOffset(raw string, at int) (offset int) {
	gjson.Parse(raw).ForEach(func(_, v gjson.Result) bool {
		if v.Type == gjson.Number {
			offset, at = v.Index, at-1
		}
		return at >= 0
	})
	return offset
}
