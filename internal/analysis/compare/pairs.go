package compare

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// Pairs set each request of the base against the same one of the new side. With
// several runs a request's value is its mean over them.
type Pairs struct {
	// Figure is the latency that the rest is of: the one that worsened most.
	Figure measure.Figure
	// Count is the number of requests with a value on both sides.
	Count int
	// These are empty where they would have a single slice.
	ByPromptLength, ByModel, ByTime []Slice
	// Worst are the requests that suffered most, those that went unserved first.
	Worst []Pair
}

// A Slice is some of the pairs, with their means in milliseconds.
type Slice struct {
	Label             string
	Count             int
	Base, New, Change measure.Number
}

// A Pair is one request on both sides.
type Pair struct {
	ID, Model string
	// At is when it was due, from the beginning of the base's run.
	At time.Duration
	// InputTokens is 0 if unknown.
	InputTokens int
	// Base and New are in milliseconds.
	Base, New measure.Number
	// Unserved says that it failed or was given up on the new side alone.
	Unserved bool
}

// A match is the little that slicing needs of a pair, since there may be millions.
type match struct {
	at                   time.Duration
	order, model, tokens int32
	base, new            float32
}

const (
	slicesShown = 4
	modelsShown = 8
	worstShown  = 5
)

// common yields the number of each request that both sides sent.
func common(base, new *input) iter.Seq[int] {
	return func(yield func(int) bool) {
		for number := range min(len(base.requests), len(new.requests)) {
			if base.requests[number].sent && new.requests[number].sent && !yield(number) {
				return
			}
		}
	}
}

func pairRequests(index *requestIndex, base, new *input) *Pairs {
	figure := mostWorsened(base, new)
	if figure < 0 {
		return nil
	}
	valued := make([]match, 0, min(len(base.requests), len(new.requests)))
	var worst []Pair
	for number := range common(base, new) {
		a, b := &base.requests[number], &new.requests[number]
		pair := Pair{
			Model: index.models[a.model], At: a.at, InputTokens: int(cmp.Or(a.input, b.input)),
			Base: a.mean(figure), New: b.mean(figure), Unserved: b.unserved && !a.unserved,
		}
		if pair.Base.Known() && pair.New.Known() {
			valued = append(valued, match{a.at, int32(number), a.model, int32(pair.InputTokens), float32(pair.Base), float32(pair.New)})
		}
		if !pair.Unserved && !(pair.New > pair.Base) {
			continue
		}
		if at, _ := slices.BinarySearchFunc(worst, pair, worstFirst); at < worstShown {
			pair.ID = string(index.id(number))
			worst = slices.Insert(worst, at, pair)[:min(len(worst)+1, worstShown)]
		}
	}
	slices.SortFunc(valued, func(a, b match) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.order, b.order)) })
	several := func(parts []Slice) []Slice {
		if len(parts) < 2 {
			return nil
		}
		return parts
	}
	p := &Pairs{Figure: pairFigures[figure], Count: len(valued), Worst: worst, ByTime: several(byTime(valued))}
	// These two reorder the pairs.
	p.ByModel = several(byModel(valued, index.models))
	p.ByPromptLength = several(byPromptLength(valued))
	return p
}

// worstFirst puts a pair that is new to the list, b, after its equals.
func worstFirst(a, b Pair) int {
	if a.Unserved != b.Unserved {
		if a.Unserved {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(b.New-b.Base, a.New-a.Base), cmp.Compare(a.At, b.At), -1)
}

// mostWorsened picks an index of pairFigures, or -1 if nothing pairs. A later
// figure must be clearly worse than an earlier one to take its place.
func mostWorsened(base, new *input) int {
	var baseSums, newSums [len(pairFigures)]measure.Number
	for number := range common(base, new) {
		a, b := &base.requests[number], &new.requests[number]
		for i := range pairFigures {
			if a.counts[i] > 0 && b.counts[i] > 0 {
				baseSums[i], newSums[i] = baseSums[i]+a.mean(i), newSums[i]+b.mean(i)
			}
		}
	}
	chosen, highest := -1, measure.Number(0)
	for i := range pairFigures {
		if ratio := measure.Ratio(newSums[i], baseSums[i]); ratio.Known() && (chosen < 0 || ratio > max(highest, 1)+usualChange/2) {
			chosen, highest = i, ratio
		}
	}
	return chosen
}

func newSlice(label string, pairs []match) Slice {
	s := Slice{Label: label, Count: len(pairs)}
	for _, pair := range pairs {
		s.Base += measure.Number(pair.base)
		s.New += measure.Number(pair.new)
	}
	s.Base, s.New = s.Base/measure.Number(s.Count), s.New/measure.Number(s.Count)
	s.Change = s.New/s.Base - 1
	return s
}

// quarters cuts sorted pairs into up to slicesShown parts of about equal size,
// never between two pairs that are the same.
func quarters(pairs []match, same func(a, b match) bool, label func(from, to int) string) []Slice {
	var parts []Slice
	for from := 0; from < len(pairs); {
		to := from + max((len(pairs)-from)/(slicesShown-len(parts)), 1)
		for to < len(pairs) && same(pairs[to-1], pairs[to]) {
			to++
		}
		parts = append(parts, newSlice(label(from, to-1), pairs[from:to]))
		from = to
	}
	return parts
}

// byTime goes by the order of sending where all were due at once.
func byTime(pairs []match) []Slice {
	return quarters(pairs, func(match, match) bool { return false }, func(from, to int) string {
		if pairs[len(pairs)-1].at < 100*time.Millisecond {
			return fmt.Sprintf("requests %d to %d", from+1, to+1)
		}
		return fmt.Sprintf("%.2f to %.2f s", pairs[from].at.Seconds(), pairs[to].at.Seconds())
	})
}

func byPromptLength(pairs []match) []Slice {
	pairs = slices.DeleteFunc(pairs, func(p match) bool { return p.tokens == 0 })
	slices.SortFunc(pairs, func(a, b match) int { return cmp.Compare(a.tokens, b.tokens) })
	return quarters(pairs, func(a, b match) bool { return a.tokens == b.tokens }, func(from, to int) string {
		if pairs[from].tokens == pairs[to].tokens {
			return english.Plural(int(pairs[from].tokens), "token", "")
		}
		return fmt.Sprintf("%d to %d tokens", pairs[from].tokens, pairs[to].tokens)
	})
}

func byModel(pairs []match, names []string) []Slice {
	slices.SortFunc(pairs, func(a, b match) int { return cmp.Compare(a.model, b.model) })
	of := map[string][]match{}
	for from, to := 0, 0; from < len(pairs); from = to {
		for to < len(pairs) && pairs[to].model == pairs[from].model {
			to++
		}
		of[names[pairs[from].model]] = pairs[from:to]
	}
	models := slices.SortedFunc(maps.Keys(of), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(of[b]), len(of[a])), cmp.Compare(a, b))
	})
	var parts []Slice
	var others []match
	for _, model := range models {
		if len(parts) < modelsShown {
			parts = append(parts, newSlice(cmp.Or(model, "(none)"), of[model]))
		} else {
			others = append(others, of[model]...)
		}
	}
	if others != nil {
		parts = append(parts, newSlice("(other)", others))
	}
	return parts
}
