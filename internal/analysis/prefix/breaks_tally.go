package prefix

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
)

// Breaks are the places at which prompts that are otherwise alike first differ.
type Breaks struct {
	// Places has the costliest first.
	Places []Break
	// Requests counts the prompts compared. Partial says that later ones were left out.
	Requests int
	Partial  bool
	// Filler says that some prompts were known only by their lengths and blocks' ids.
	Filler bool
}

// A Break is one such place.
type Break struct {
	// Path is such as messages[0].content, with [*] for an index that varies.
	Path, Role string
	Cause      Cause
	// Byte is the earliest offset in the field's text, and Token that in a prompt of
	// token ids. Each is -1 if there is none, or if it varies widely.
	Byte, Token int
	// ByLengths says that the prompts were shapes: the difference is in the block that
	// begins at Byte, and only lengths show that the rest is alike.
	ByLengths bool
	Requests  int
	// Tokens is how many had been sent before, yet came after the break and so could
	// not be cached. Share is their part of all prompt tokens.
	Tokens int
	Share  float64
	// Example is a request that broke here, and Earlier the one that it is like.
	Example, Earlier Excerpt
}

// An Excerpt is a request's text around a break. Text is empty unless it was asked for.
type Excerpt struct{ ID, Text string }

// A Cause says how two prompts differ.
type Cause string

// The causes.
const (
	Changed   Cause = "changed"
	ToolOrder Cause = "tool_order"
	KeyOrder  Cause = "key_order"
	Trimmed   Cause = "trimmed"
)

const (
	// nearby is how far apart the offsets of one break may lie, as a timestamp differs
	// now in its seconds and now in its date.
	nearby = 100
	// maxTallies bounds the memory, and maxBreaks the list.
	maxTallies, maxBreaks = 4096, 10
	// A place is listed if it costs leastShare of the tokens in leastRequests.
	leastShare, leastRequests = 0.005, 2
	// Equal sizes of shapes are no accident in so many requests, and such a share of them.
	leastOfOneSize, leastShareOfOneSize = 4, 0.05
)

// A place is what the differences of one Break have in common.
type place struct {
	api, role  string
	turn, part int
	cause      Cause
	shaped     bool
	onlySize   int
}

// inHistory is the turn and part of a place that moves as a conversation grows.
const inHistory = -2

type tally struct {
	Break
	place            place
	field            Field
	first, last      int // offsets
	tokens           float64
	manyTurns, fixed bool
}

type tallies struct {
	all     []*tally
	byPlace map[place][]*tally
}

func (ts *tallies) add(l *Layout, d difference, tokens float64, showText bool) {
	s := d.field
	p := place{l.API, s.Role, s.Turn, s.Part, d.cause, l.shaped(), d.onlySize}
	offset := s.skipped + max(0, d.at-s.text)
	switch {
	case l.shaped():
		offset = l.size(s.start, d.at)
	case s.Form == TokenIDs:
		offset = int(l.tokens(0, d.at) + 1e-6)
	}
	// Two applications' system prompts break at different offsets, and are told apart so.
	fixed := d.cause == Changed && s.Form != ToolList && (s.opensPrompt() || s.Turn == 0)
	if !fixed && !s.opensPrompt() {
		p.turn, p.part = inHistory, inHistory
	}
	one := tally{Break: Break{Requests: 1}, place: p, field: s.Field, first: offset, last: offset, tokens: tokens, fixed: fixed}
	if slices.ContainsFunc(ts.byPlace[p], func(t *tally) bool { return t.absorb(&one) }) || len(ts.all) == maxTallies {
		return
	}
	one.Path, one.Role, one.Cause, one.ByLengths = l.Path(s.Field), s.Role, d.cause, l.shaped()
	one.Example.ID, one.Earlier.ID = l.ID, d.earlier.ID
	if showText {
		one.Example.Text, one.Earlier.Text = l.excerpt(d.at), d.earlier.excerpt(d.at)
	}
	if ts.byPlace == nil {
		ts.byPlace = map[place][]*tally{}
	}
	ts.all, ts.byPlace[p] = append(ts.all, &one), append(ts.byPlace[p], &one)
}

// absorb adds a tally of the same place to t, unless their offsets tell them apart.
func (t *tally) absorb(o *tally) bool {
	if t.fixed && (o.first > t.first+nearby || o.first < t.first-nearby) {
		return false
	}
	t.Requests, t.tokens = t.Requests+o.Requests, t.tokens+o.tokens
	t.first, t.last = min(t.first, o.first), max(t.last, o.last)
	t.manyTurns = t.manyTurns || o.manyTurns || t.field.Turn != o.field.Turn
	return true
}

var firstIndex = regexp.MustCompile(`^(\w+)\[\d+\]`)

// ranked returns the places that matter among so many requests and tokens.
func (ts *tallies) ranked(requests int, tokens float64) (breaks []Break) {
	var merged []*tally
	for _, kept := range ts.all {
		t := *kept
		if t.place.onlySize != 0 && float64(t.Requests) < max(leastOfOneSize, leastShareOfOneSize*float64(requests)) {
			continue
		}
		t.place.onlySize = 0
		if !slices.ContainsFunc(merged, func(m *tally) bool { return m.place == t.place && m.absorb(&t) }) {
			merged = append(merged, &t)
		}
	}
	for _, t := range merged {
		b := t.Break
		b.Tokens, b.Share, b.Byte, b.Token = int(math.Round(t.tokens)), t.tokens/tokens, -1, -1
		if certain := b.Cause == ToolOrder || b.Cause == KeyOrder; !certain && (b.Requests < leastRequests || b.Share < leastShare) {
			continue
		}
		if t.manyTurns {
			b.Path = firstIndex.ReplaceAllString(b.Path, "$1[*]")
		}
		switch {
		case b.Cause != Changed || !t.fixed && t.last-t.first > nearby:
		case t.field.Form == TokenIDs:
			b.Token = t.first
		case t.field.Form == Prose || t.field.Form == ToolList:
			b.Byte = t.first
		}
		breaks = append(breaks, b)
	}
	slices.SortStableFunc(breaks, func(a, b Break) int { return cmp.Compare(b.Tokens, a.Tokens) })
	return breaks[:min(len(breaks), maxBreaks)]
}

// excerpt returns the text of a field around a unit, if it is text.
func (l *Layout) excerpt(at int) string {
	const before, after = 32, 32
	s := l.spanAt(at)
	if s.start == at && at > 0 {
		s = l.spanAt(at - 1)
	}
	if l.shaped() || s.Form == TokenIDs || s.Form == Opaque {
		return ""
	}
	at = max(at, s.text)
	return strings.ToValidUTF8(string(l.units[max(s.text, at-before):min(s.end, at+after)]), "")
}
