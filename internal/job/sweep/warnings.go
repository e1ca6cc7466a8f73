package sweep

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/replay"
)

// above returns the step with the next higher load than the best one's, or nil.
// With no best one it is the lowest step.
func (r *Result) above() *Step {
	best := r.best()
	for _, s := range r.byLoad() {
		if best == nil || s.Load > best.Load {
			return &s
		}
	}
	return nil
}

// limitedBy names what kept the rate from being higher: "engine", "tokentape",
// "max-concurrency", or "" if no higher load failed.
func (r *Result) limitedBy() string {
	switch next := r.above(); {
	case next == nil || next.Verdict == Met:
		return ""
	case next.Verdict == SentLate:
		return "tokentape"
	case next.Verdict == Capped:
		return "max-concurrency"
	}
	return "engine"
}

func (s *sweeper) warnings(cutShort bool) (warnings []string) {
	add := func(holds bool, format string, args ...any) {
		if holds {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	r := s.result
	// Damage can change any step's figures, and several steps may find the same.
	for _, step := range r.Steps {
		for _, damage := range step.Damage {
			add(!slices.Contains(warnings, damage), "%s", damage)
		}
	}
	add(cutShort, "The sweep did not finish, so the result covers only the steps shown.")
	add(r.limitedBy() == "tokentape",
		"tokentape, not the engine, was the limit: it could not send a higher load on time. The engine may take more. Give tokentape more CPU or open files, or use replay with --shard.")
	add(r.limitedBy() == "max-concurrency",
		"--max-concurrency, not the engine, was the limit: at a higher load, requests waited too long for a place under it.")
	add(s.drainTimedOut, "The engine still had requests %s after a step, so the steps did not start drained. Is something else using it?", drainTimeout)
	add(s.Replay.Cache == replay.KeepCache, "With --cache keep each step can hit what the steps before it left in the prefix cache.")
	add(slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Verdict == QueueGrew }),
		"Steps marked \"queue grew\" were within the limits, but the wait for the first output kept growing, so the engine cannot sustain those loads.")
	best := r.best()
	if best == nil {
		return warnings
	}
	add(r.above() == nil && !cutShort, "The highest load that was tried passed, so the engine may take more.")
	add(slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Load < best.Load && s.Verdict != Met }),
		"A lower load failed than the one that passed, so the steps are noisy. Give a longer --duration.")
	limit := waitLimit(r.Limits)
	add(!r.Axis.closedLoop() && !s.watchesQueue() && 10*limit > r.Duration,
		"Steps of %s are too short for a slowly growing queue to break a limit of %s, so the rate may be too high. Give --duration %s or more.", r.Duration, limit, 20*limit)
	add(r.Attainment < 1 && (&evaluator{attainment: r.Attainment}).allowed(best.Judged) == 0,
		"The best step had only %s, too few to show that %s meet the limits. Give a longer --duration.", english.Plural(best.Judged, "request", ""), percent(r.Attainment))
	add(s.evenlySpaced(),
		"Requests were evenly spaced. Independent users arrive in bursts and meet the limits only at a lower rate: --burstiness 1 finds that one.")
	speed := best.Load
	if r.Axis == Scale {
		speed = s.speed()
	}
	if covered := speed * float64(r.Duration) / float64(s.trace.Span()); (r.Axis == Speed || r.Axis == Scale) && covered < 1 {
		add(true, "The best step sent only the first %.0f%% of the trace's span. Choose the part that matters with --busiest, or give a longer --duration.", 100*covered)
	}
	for _, warning := range best.Summary.Warnings[len(best.Damage):] {
		add(true, "At %s: %s", best.describeLoad(), warning)
	}
	return warnings
}
