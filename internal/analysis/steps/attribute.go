package steps

import (
	"slices"
	"sort"
	"time"
)

// These thresholds decide whether a step worked on a prompt that ends in a later one.
// A prompt's work is what the costs predict for it, and a step's excess is its time
// beyond decoding.
const (
	// frameDelay is how long after their step its frames may reach us.
	frameDelay = time.Millisecond
	// A step may have been full if its excess is over fullOverDecode of its decoding, and
	// over fullOverLater of the next step's excess or else over all its decoding.
	fullOverDecode = 0.25
	fullOverLater  = 0.5
	// A prompt that has been given over mostlyPlaced of its work is not looked for
	// beyond a step that it had no part in.
	mostlyPlaced = 0.5
	// maxOverrun is the part of its work by which a prompt's shares may exceed that work,
	// for it still to get an excess that nothing else explains.
	maxOverrun = 0.25
	// Beside prompts that end in the step, it gets a share if what is left of its work is
	// over minLeft of that work or of the excess, or if the excess is over
	// unexplainedExcess times their work.
	minLeft           = 0.15
	unexplainedExcess = 1.5
	// maxCarried is the most of an excess that it gets for the work that it has left.
	maxCarried = 0.95
	// The earliest prompt that ends in a step gets at least minFirstShare of its due by work.
	minFirstShare = 0.05
	// minWork, in ms, keeps a prompt that costs nothing from making a division by zero.
	minWork = 1e-6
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
			latestStart = began + frameDelay
		}
		excess := max(0, millis(at-began)-decode)

		// A step that left a prompt part-way was full, so it was not much shorter than the next.
		mayBeFull := excess > fullOverDecode*decode && (excess > min(fullOverLater*laterExcess, decode) || !r.seen(k))
		var carried *request
		var most float64
		for _, q := range partWay {
			if left := q.work(c) - a.spent[q.index]; mayBeFull && q.start <= latestStart && (carried == nil || left > most) {
				carried, most = q, left
			}
		}
		var endingWork float64
		for _, q := range ending {
			endingWork += max(q.work(c), minWork)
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
			return !mayBeFull || q.start > began || slices.Contains(here, q) || a.spent[q.index] > mostlyPlaced*q.work(c)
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
	case endingWork == 0 && left > -maxOverrun*work:
		return excess // nothing else explains it
	case endingWork == 0:
		return 0
	case left > minLeft*min(work, excess) || excess > unexplainedExcess*endingWork && left > -maxOverrun*work:
		return max(excess-endingWork, min(left, maxCarried*excess))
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
		later += max(q.work(a.costs), minWork)
	}
	for i, q := range ending {
		work := max(q.work(a.costs), minWork)
		if i > 0 {
			a.give(k, q, ms*work/later)
			continue
		}
		first := min(max(ms-later, minFirstShare*ms*work/(work+later)), ms*work/(work+later))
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
