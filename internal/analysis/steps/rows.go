package steps

import (
	"math"
	"time"
)

// A row is a stretch of steps whose time and work are both known.
type row struct {
	work vector
	ms   float64
}

const (
	// rowSteps evens out the jitter of single frames, which lengthens one step and
	// shortens the next.
	rowSteps = 4
	// rowPrompts ends a row on an engine that always has a prompt part-way. At most one
	// step's worth of the next prompt is then counted in the wrong row.
	rowPrompts = 12
)

// rows sums the steps into rows. Only the end of a prompt shows, so all the steps
// during which one may be part-way make one row. The budget, if it is not 0, tells how
// many steps a prompt took while no stream was there to show them. The attribution of an
// earlier fit, if there is one, tells which steps left a prompt part-way.
func (r *Recording) rows(in window, budget int, a *attribution) []row {
	mostPrompts := min(rowPrompts, 1+len(r.byFirst)/50)
	waitingSince := r.waitingSince()
	var rows []row
	var sum row
	var steps, prompts int
	usable, next := true, 0
	flush := func() {
		if usable && sum.ms > 0 {
			rows = append(rows, sum)
		}
		sum, steps, prompts, usable = row{}, 0, 0, true
	}
	for k, s := range r.steps {
		began := waitingSince[k]
		idle := !r.seen(k) && (k == 0 || began > r.steps[k-1].at)
		if !idle {
			began = r.steps[k-1].at
		}
		if idle || prompts == 0 && steps > 0 && waitingSince[k] < s.at && waitingSince[k-1] >= began {
			flush() // keeps the steps that only decode in rows of their own
		}
		var tokens float64
		for ; next < len(r.byFirst) && r.byFirst[next].first == k; next++ {
			q := r.byFirst[next]
			if idle && q.start == began {
				sum.work[termRequest], sum.work[termRequestToken] = 1, float64(q.input)
			}
			tokens += q.prompt()
			sum.work[termDepth] += q.depth()
			usable = usable && q.counted
			prompts++
		}
		rounds := 1.0
		if !r.seen(k) && budget > 0 {
			rounds = math.Ceil(tokens / float64(budget))
		}
		full := a != nil && r.full(k, a.sharesOf(k, k))
		sum.work[termStep] += rounds
		sum.work[termStream] += float64(s.streams)
		sum.work[termContext] += float64(s.context)
		sum.work[termPrompt] += tokens
		sum.ms += millis(s.at - began)
		steps++
		usable = usable && in(began) && in(s.at) && 10*s.unplaced <= s.streams
		partWay := k+1 < len(r.steps) && waitingSince[k+1] < s.at && (waitingSince[k+1] < began || !r.seen(k))
		if !partWay && (prompts > 0 || steps >= rowSteps) || tokens > 0 && (prompts >= mostPrompts && !full || prompts >= rowPrompts) {
			flush()
		}
	}
	flush()
	return rows
}

// waitingSince returns, for each step, the earliest Start of the prompts that end in it
// or later.
func (r *Recording) waitingSince() []time.Duration {
	since := make([]time.Duration, len(r.steps))
	earliest, i := never, len(r.byFirst)-1
	for k := len(since) - 1; k >= 0; k-- {
		for ; i >= 0 && r.byFirst[i].first == k; i-- {
			earliest = min(earliest, r.byFirst[i].start)
		}
		since[k] = earliest
	}
	return since
}
