package steps

import (
	"math"
	"slices"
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
// Their times give an estimate, and the counts of tokens and steps give bounds.
func (r *Recording) inferBudget(in window, a *attribution) int {
	var full, atLeast, atMost []float64
	var tokens, streams, steps float64
	usable := true
	for k, s := range r.steps {
		shares := a.sharesOf(k, k)
		usable = usable && r.seen(k) && s.unplaced == 0 && in(s.at)
		for _, share := range shares {
			if q := r.byFirst[share.request]; q.first == k {
				tokens, usable = tokens+q.prompt(), usable && q.watched && q.counted
			}
		}
		streams, steps = streams+float64(s.streams), steps+1
		if r.full(k, shares) {
			if usable {
				full = append(full, float64(s.streams)+r.promptTokens(a, shares))
			}
			continue
		}
		// All the steps of this run were full but the last.
		if usable && tokens > 0 {
			atLeast = append(atLeast, (tokens+streams)/steps)
			if steps > 1 {
				atMost = append(atMost, (tokens+streams)/(steps-1))
			}
		}
		tokens, streams, steps, usable = 0, 0, 0, true
	}
	// A few prompts are given a step too many or too few.
	least, most := quantile(atLeast, 0.95), quantile(atMost, 0.3)
	if len(full) < 3 || len(atMost) == 0 || least > 1.2*most {
		return 0
	}
	budget := max(least, min(quantile(full, 0.5), most))
	if round := math.Exp2(math.Round(math.Log2(budget))); round > 0.95*least && round < 1.05*most && math.Abs(budget/round-1) < 0.2 {
		budget = round
	}
	return int(budget + 0.5)
}

// inferSlots returns the number of running requests at which others waited through steps
// that had tokens to spare, or 0 if they did not.
func (r *Recording) inferSlots(in window, a *attribution, p Profile) int {
	// spare[k] is the last such step before k.
	spare := make([]int, len(r.steps)+1)
	for k := range r.steps {
		spare[k+1] = spare[k]
		if r.seen(k) && !r.full(k, a.sharesOf(k, k)) {
			spare[k+1] = k
		}
	}
	waited, all := map[int32]int{}, 0
	for i, q := range r.byFirst {
		if !q.watched || !in(q.start) {
			continue
		}
		// The step in which it came does not count, nor the next, which may be planned ahead.
		from := r.stepAfter(q.start+p.Costs.Delay(q.input)) + 2
		if k := spare[a.began[i].step]; k >= from {
			waited[r.steps[k].streams+int32(len(a.sharesOf(k, k)))]++
			all++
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
		guessed := func(s share) bool { return !r.byFirst[s.request].watched || !r.byFirst[s.request].counted }
		if shares := a.sharesOf(k, k); r.seen(k) && !slices.ContainsFunc(shares, guessed) {
			seen.Prompt = max(seen.Prompt, int(r.promptTokens(a, shares)+0.5))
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
