package steps

import (
	"math"
	"slices"
)

// fitDelay fits the time from a request's Start until the scheduler sees it, on the
// requests that no other prompt and no lack of slots held up.
func (r *Recording) fitDelay(in window, a *attribution, p Profile) (request, token float64) {
	type sample struct{ input, ms float64 }
	var samples []sample
	for i, q := range r.byFirst {
		k := a.began[i].step
		if !q.watched || !q.counted || !in(q.start) || r.steps[k].unplaced > 0 {
			continue
		}
		var ms float64
		switch {
		case !r.seen(k):
			if k > 0 && r.steps[k-1].at > q.start || len(a.sharesOf(k, k)) > 1 {
				continue
			}
			ms = millis(r.steps[k].at-q.start) - q.work(p.Costs) - p.Costs.Step*math.Ceil(q.prompt()/float64(p.BatchTokens.Value))
		case !r.seen(k-1) || !r.hadRoom(a, p, r.stepAfter(q.start), k-1):
			continue
		default:
			// It was seen at some moment of the step before its first.
			ms = millis(r.steps[k-1].at-q.start) - r.length(k-1)/2
		}
		samples = append(samples, sample{float64(q.input), ms})
	}
	if len(samples) < 10 {
		return p.Costs.Request, p.Costs.RequestToken
	}
	// A line through the medians of the shorter and the longer half.
	slices.SortFunc(samples, func(a, b sample) int { return int(a.input - b.input) })
	middle := func(samples []sample, slope float64) (input, ms float64) {
		values := make([]float64, len(samples))
		for i, s := range samples {
			values[i] = s.ms - slope*s.input
		}
		return samples[len(samples)/2].input, quantile(values, 0.5)
	}
	shortInput, short := middle(samples[:len(samples)/2], 0)
	longInput, long := middle(samples[len(samples)/2:], 0)
	if longInput > 1.5*shortInput && len(samples) >= 30 {
		token = max(0, min((long-short)/(longInput-shortInput), long/longInput))
	}
	_, request = middle(samples, token)
	request = max(0, request)

	// Long steps make those samples coarse, but no request was seen after its first step began.
	var room []float64
	for i, q := range r.byFirst {
		if b := a.began[i]; q.watched && r.seen(b.step) && in(q.start) {
			room = append(room, max(0, millis(b.at-q.start))/max(1e-6, request+token*float64(q.input)))
		}
	}
	if most := quantile(room, 0.05); len(room) > 0 && most < 1 {
		request, token = most*request, most*token
	}
	return request, token
}

// hadRoom reports whether steps from to to had a slot and tokens to spare.
func (r *Recording) hadRoom(a *attribution, p Profile, from, to int) bool {
	for k := from; k <= to; k++ {
		shares := a.sharesOf(k, k)
		if p.Slots.Value > 0 && int(r.steps[k].streams)+len(shares) >= p.Slots.Value || r.full(k, shares) {
			return false
		}
	}
	return true
}
