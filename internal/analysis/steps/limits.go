package steps

import (
	"math"
	"time"
)

// limit takes the first of these values that is not 0.
func limit(flag, inferred, assumed int) Limit {
	switch {
	case flag > 0:
		return Limit{flag, FromFlag}
	case inferred > 0:
		return Limit{inferred, Inferred}
	}
	return Limit{assumed, Assumed}
}

// assumedBudget is the default of llama.cpp, and of vLLM on most GPUs, unless a step was larger.
func assumedBudget(seen Seen) int {
	budget := 2048
	for float64(budget) < 0.9*float64(seen.Prompt) {
		budget *= 2
	}
	return budget
}

// promptTokens returns the prompt tokens in a step. Each prompt's are spread over its steps
// by their time, so that the engine's speed at that moment does not matter.
func (r *Recording) promptTokens(a *attribution, shares []share) (tokens float64) {
	for _, s := range shares {
		q := r.byFirst[s.request]
		switch spent := a.spent[s.request]; {
		case a.began[s.request].step == q.first:
			tokens += q.prompt()
		case spent > 0:
			tokens += q.prompt() * s.ms / spent
		}
	}
	return tokens
}

// inferBudget returns the tokens of the steps that were full, or 0 if too few were.
func (r *Recording) inferBudget(in window, a *attribution) int {
	var full, whole []float64
	for k, s := range r.steps {
		if !r.seen(k) || s.unplaced > 0 || !in(s.at) {
			continue
		}
		shares := a.sharesOf(k, k)
		switch tokens := float64(s.streams) + r.promptTokens(a, shares); {
		case r.full(k, shares):
			full = append(full, tokens)
		case len(shares) > 0:
			whole = append(whole, tokens)
		}
	}
	budget := quantile(full, 0.5)
	// A budget is the same for every full step, and no other step is over it.
	if len(full) < 3 || quantile(full, 0.75) > 1.5*quantile(full, 0.25) || quantile(whole, 0.95) > 1.3*budget {
		return 0
	}
	if round := math.Exp2(math.Round(math.Log2(budget))); math.Abs(budget/round-1) < 0.15 {
		budget = round
	}
	return int(budget + 0.5)
}

// inferSlots returns the number of streams at which requests waited through steps that
// had no prompt to work on, or 0 if they did not.
func (r *Recording) inferSlots(in window, a *attribution, p Profile) int {
	waited, all := map[int32]int{}, 0
	for i, q := range r.byFirst {
		if !q.watched || !in(q.start) {
			continue
		}
		// The step in which it came does not count, nor the next, which may be planned ahead.
		from := r.stepAfter(q.start+p.Costs.Delay(q.input)) + 2
		for k := a.began[i].step - 1; k >= from; k-- {
			if r.seen(k) && len(a.sharesOf(k, k)) == 0 {
				waited[r.steps[k].streams]++
				all++
				break
			}
		}
	}
	slots := int32(0)
	for streams, n := range waited {
		if n > waited[slots] || n == waited[slots] && streams > slots {
			slots = streams
		}
	}
	// The steps of an unstreamed reply are placed only roughly, so a count may be over.
	if waited[slots] < 2 || 3*waited[slots] < all || float64(slots) < 0.95*float64(p.Seen.Streams) {
		return 0
	}
	return int(slots)
}

func (r *Recording) seenIn(in window, a *attribution) Seen {
	var seen Seen
	for k, s := range r.steps {
		if !in(s.at) {
			continue
		}
		seen.Steps++
		seen.Streams, seen.Context = max(seen.Streams, int(s.streams)), max(seen.Context, int(s.context))
		if r.seen(k) {
			seen.Prompt = max(seen.Prompt, int(r.promptTokens(a, a.sharesOf(k, k))+0.5))
		}
	}
	var busy, idle, until time.Duration
	follows := false
	for _, q := range r.requests {
		if !in(q.start) {
			follows = false
			continue
		}
		seen.Requests++
		seen.Input = max(seen.Input, q.input)
		// A longer pause lies between two recordings.
		if gap := q.start - until; follows && gap > 0 && gap < time.Minute {
			idle += gap
		}
		busy += max(0, q.end-max(q.start, until))
		until, follows = max(until, q.end), true
	}
	seen.Busy = float64(busy) / float64(max(1, busy+idle))
	return seen
}
