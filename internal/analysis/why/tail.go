package why

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const (
	// The tail is the slowest hundredth of the requests, within these bounds.
	shortestTail, longestTail = 5, 10_000
	// fewestForTail is the number of requests below which none is called a tail.
	fewestForTail = 4 * shortestTail
	// tailSample caps how many are explained, as each costs a fit.
	tailSample = 20
	// tailCulprits caps the prompts that are named.
	tailCulprits = 3
)

// A Tail says where the time of the requests with the longest E2EL went.
type Tail struct {
	// Requests are the slowest Of so many, and took From or longer.
	Requests, Of int
	From         time.Duration
	// Explained counts those behind Mean: an even sample, less those of which nothing is known.
	Explained int
	// E2EL is their mean in milliseconds.
	E2EL measure.Number
	// Mean has a part only if each of them has. Its Source is FromEngine only if all are.
	Mean Split
}

// A TailFinder keeps what it takes to explain the tail, in bounded memory. Its zero
// value is ready for Add.
type TailFinder struct {
	count   int
	slowest []*subject
	// floor is the E2EL that a request must exceed to be kept.
	floor time.Duration
}

// Add offers an exchange, and keeps no part of it.
func (f *TailFinder) Add(x *capture.Exchange) {
	e2el, ok := measure.E2EL(x)
	if !ok || x.Dialect == "" {
		return
	}
	if f.count++; e2el <= f.floor {
		return
	}
	if f.slowest = append(f.slowest, newSubject(x)); len(f.slowest) > longestTail+longestTail/4 {
		f.keep(longestTail)
	}
}

func (f *TailFinder) keep(n int) {
	slices.SortFunc(f.slowest, func(a, b *subject) int { return cmp.Or(cmp.Compare(b.lasted, a.lasted), a.start.Compare(b.start)) })
	f.slowest = slices.Delete(f.slowest, n, len(f.slowest))
	f.floor = f.slowest[n-1].lasted
}

// Tail ends the search. It returns nil if there were too few requests.
func (f *TailFinder) Tail(c Capture) (*Tail, error) {
	if f.count < fewestForTail {
		return nil, nil
	}
	n := min(max(f.count/100, shortestTail), longestTail)
	f.keep(n)
	sample := make([]*subject, min(n, tailSample))
	for i := range sample {
		sample[i] = f.slowest[(2*i+1)*n/(2*len(sample))]
	}
	if err := c.explain(sample); err != nil {
		return nil, err
	}
	t := &Tail{Requests: n, Of: f.count, From: f.floor}
	t.average(sample)
	return t, nil
}

func (t *Tail) average(sample []*subject) {
	sum, stalledBy := Split{Source: FromEngine}, map[string]measure.Number{}
	for _, s := range sample {
		part := s.split
		if sum.Reason = cmp.Or(sum.Reason, part.Reason); part.Source == "" {
			continue
		}
		if part.Source == Inferred {
			sum.Source = Inferred
		}
		t.Explained++
		t.E2EL += measure.Milliseconds(s.lasted)
		sum.Queue, sum.Load, sum.Prefill = sum.Queue+part.Queue, sum.Load+part.Load, sum.Prefill+part.Prefill
		sum.Decode, sum.Stalled = sum.Decode+part.Decode, sum.Stalled+part.Stalled
		if len(part.StalledBy) > 0 {
			stalledBy[part.StalledBy[0]] += part.Stalled
		}
	}
	// A few that happen to be known do not speak for the rest.
	if 2*t.Explained < len(sample) {
		t.Explained, t.E2EL, t.Mean = 0, measure.Absent, Unknown()
		t.Mean.Reason = sum.Reason
		return
	}
	if sum.Stalled.Known() {
		ids := slices.SortedFunc(maps.Keys(stalledBy), func(a, b string) int { return cmp.Or(cmp.Compare(stalledBy[b], stalledBy[a]), cmp.Compare(a, b)) })
		sum.StalledBy = append([]string{}, ids[:min(len(ids), tailCulprits)]...)
	} else {
		// Stalls that are known of only some go back into their decode time.
		for _, s := range sample {
			if s.split.Stalled.Known() {
				sum.Decode += s.split.Stalled
			}
		}
	}
	for _, part := range []*measure.Number{&t.E2EL, &sum.Queue, &sum.Load, &sum.Prefill, &sum.Decode, &sum.Stalled} {
		*part /= measure.Number(t.Explained)
	}
	t.Mean = sum
}
