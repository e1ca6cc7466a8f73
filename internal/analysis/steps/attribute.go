package steps

import (
	"slices"
	"sort"
	"time"
)

// An attribution says which prompts took how much of each step.
type attribution struct {
	costs Costs
	// shares are in order of step.
	shares []share
	// began and spent are by the requests' index. spent sums a prompt's shares.
	began []beginning
	spent []float64
}

// A share is the time that one prompt added to one step.
type share struct {
	step, request int32
	ms            float64
}

type beginning struct {
	step int
	at   time.Duration
}

// sharesOf returns the shares of steps from to to.
func (a *attribution) sharesOf(from, to int) []share {
	first := func(k int) int {
		return sort.Search(len(a.shares), func(i int) bool { return int(a.shares[i].step) >= k })
	}
	return a.shares[first(from):first(max(from, to+1))]
}

// decodeTime is what step k would have taken with no prompt in it, in ms.
func (r *Recording) decodeTime(c Costs, k int) float64 {
	return c.Step + c.Stream*float64(r.steps[k].streams) + c.Context*float64(r.steps[k].context)
}

// full reports whether step k left a prompt part-way, which it does only when it has
// used up its token budget.
func (r *Recording) full(k int, shares []share) bool {
	return slices.ContainsFunc(shares, func(s share) bool { return r.byFirst[s.request].first > k })
}

// attribute gives the time by which each step exceeded its decoding to the prompts. It
// goes back in time, since a prompt's end is known and its beginning is not.
func (r *Recording) attribute(c Costs) *attribution {
	a := &attribution{costs: c, began: make([]beginning, len(r.byFirst)), spent: make([]float64, len(r.byFirst))}
	waitingSince := r.waitingSince()
	// partWay has the prompts that end in later steps and may have begun in this one.
	var partWay, here []*request
	var laterExcess float64
	end := len(r.byFirst)
	for k := len(r.steps) - 1; k >= 0; k-- {
		from := end
		for from > 0 && r.byFirst[from-1].first == k {
			from--
		}
		ending := r.byFirst[from:end]
		end = from

		at, decode := r.steps[k].at, r.decodeTime(c, k)
		began, latestStart := min(waitingSince[k], at), at
		if k > 0 && (r.seen(k) || began < r.steps[k-1].at) {
			began = r.steps[k-1].at
		}
		if r.seen(k) {
			latestStart = began + time.Millisecond // frames reach us a little after their step
		}
		excess := max(0, millis(at-began)-decode)

		// A step that left a prompt part-way was full, so it was not much shorter than the next.
		mayBeFull := excess > 0.25*decode && (excess > min(0.5*laterExcess, decode) || !r.seen(k))
		var carried *request
		var most float64
		for _, q := range partWay {
			if left := q.work(c) - a.spent[q.index]; mayBeFull && q.start <= latestStart && (carried == nil || left > most) {
				carried, most = q, left
			}
		}
		var endingWork float64
		for _, q := range ending {
			endingWork += max(q.work(c), 1e-6)
		}
		here = append(here[:0], ending...)
		rest := excess
		if carried != nil {
			ms := carriedShare(carried.work(c), most, endingWork, excess)
			if ms > 0 {
				a.give(k, carried, ms)
				here, rest = append(here, carried), excess-ms
			}
		}
		a.divide(k, ending, rest)

		for _, q := range here {
			b := beginning{k, began}
			if !r.seen(k) {
				// The rounds are hidden, but those who came first went first.
				b.at = max(began, min(q.start+c.Delay(q.input), at))
				if q.start > began {
					b.at = max(b.at, at-duration(r.workFrom(q.start, a.shares[len(a.shares)-len(here):])+c.Step))
				}
			}
			a.began[q.index] = b
		}
		// llama.cpp lets a new prompt overtake one that is part-way, for whole steps.
		partWay = slices.DeleteFunc(partWay, func(q *request) bool {
			return !mayBeFull || q.start > began || slices.Contains(here, q) || a.spent[q.index] > 0.5*q.work(c)
		})
		partWay = append(partWay, here...)
		laterExcess = 0
		if r.seen(k) {
			laterExcess = excess
		}
	}
	slices.Reverse(a.shares)
	return a
}

// carriedShare is how much of a step's excess goes to a prompt that ends later, given
// its whole work, what is left of that, and the work of the prompts that end here.
func carriedShare(work, left, endingWork, excess float64) float64 {
	switch {
	case endingWork == 0 && left > -0.25*work:
		return excess // nothing else explains it
	case endingWork == 0:
		return 0
	case left > 0.15*min(work, excess) || excess > 1.5*endingWork && left > -0.25*work:
		return max(excess-endingWork, min(left, 0.95*excess))
	}
	return 0
}

func (a *attribution) give(k int, q *request, ms float64) {
	a.shares = append(a.shares, share{int32(k), int32(q.index), ms})
	a.spent[q.index] += ms
}

// divide shares ms among the prompts that end in step k. If it is too little for all,
// the earliest is the one that began in an earlier step.
func (a *attribution) divide(k int, ending []*request, ms float64) {
	var later float64
	for _, q := range ending[min(1, len(ending)):] {
		later += max(q.work(a.costs), 1e-6)
	}
	for i, q := range ending {
		work := max(q.work(a.costs), 1e-6)
		if i > 0 {
			a.give(k, q, ms*work/later)
			continue
		}
		first := min(max(ms-later, 0.05*ms*work/(work+later)), ms*work/(work+later))
		a.give(k, q, first)
		ms -= first
	}
}

// workFrom sums the shares of the prompts that came at start or later.
func (r *Recording) workFrom(start time.Duration, shares []share) (ms float64) {
	for _, s := range shares {
		if r.byFirst[s.request].start >= start {
			ms += s.ms
		}
	}
	return ms
}
