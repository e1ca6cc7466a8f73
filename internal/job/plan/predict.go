package plan

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/render"
)

const (
	// leastError is allowed for even after a better check, which may have been luck.
	leastError = 0.05
	// A range is called wide if its ends are wideRange times apart.
	wideRange = 2
	// An engine is unsteady if its costs may be this many times the fitted ones.
	unsteady = 1.15
	// A load is within what was seen up to beyondMargin times that.
	beyondMargin = 1.25
)

// A trial is one simulation of a load.
type trial struct {
	load     scaledLoad
	replicas int
	sessions bool
	// factor is on the profile's costs.
	factor float64
	// withITL keeps every frame, which only a summary needs.
	withITL bool
}

// An outcome is what a trial gave.
type outcome struct {
	latencies
	reached steps.Seen
}

// simulate passes each exchange to keepGoing, if it is set, and stops when that is false.
func (p *planner) simulate(ctx context.Context, t trial, keepGoing func(*capture.Exchange) bool) (*outcome, error) {
	profile, o := p.profile, new(outcome)
	profile.Costs = profile.Costs.Scaled(t.factor)
	for x, err := range steps.Simulate(ctx, t.load.requests, profile, steps.Options{Replicas: t.replicas, Route: p.Route, Sessions: t.sessions, NoITL: !t.withITL, Reached: &o.reached}) {
		if err != nil {
			return nil, err
		}
		if o.add(latencyOf(x)); keepGoing != nil && !keepGoing(x) {
			break
		}
	}
	return o, nil
}

// ranges gives each figure of a trial's outcome its range: from the same load on the
// engine at its fastest to that at its slowest, and wider by the check's error.
func (p *planner) ranges(ctx context.Context, t trial, middle *outcome) (map[string]render.Range, error) {
	var fast, slow *outcome
	err := together(
		func() (err error) {
			fast, err = p.simulate(ctx, trial{t.load, t.replicas, t.sessions, p.profile.Fast, false}, nil)
			return err
		},
		func() (err error) {
			slow, err = p.simulate(ctx, trial{t.load, t.replicas, t.sessions, p.profile.Slow, false}, nil)
			return err
		})
	if err != nil {
		return nil, err
	}
	ranges := map[string]render.Range{}
	for _, f := range render.PlanFigures {
		value, widen := middle.of(f), measure.Number(p.checkError(f))
		ranges[f.Key()] = render.Range{Value: value, Low: min(value, fast.of(f), slow.of(f)) / widen, High: max(value, fast.of(f), slow.of(f)) * widen}
	}
	return ranges, nil
}

// checkError is the factor, in either direction, by which the check was off in a figure
// or in the mean of its latency.
func (p *planner) checkError(f render.PlanFigure) float64 {
	factor := 1 + leastError
	for _, key := range []string{f.Key(), render.PlanFigure{Figure: f.Figure, Statistic: "mean"}.Key()} {
		if c := p.check.Figures[key]; c.Real > 0 && c.Predicted > 0 {
			factor = max(factor, c.Real/c.Predicted, c.Predicted/c.Real)
		}
	}
	return factor
}

// predict simulates the load that was asked about.
func (p *planner) predict(ctx context.Context) error {
	load, err := p.load(ctx, p.Scale)
	if err != nil {
		return err
	}
	t := trial{load, p.Replicas, p.Sessions, 1, true}
	tally := measure.NewTally(nil, measure.Options{Goodput: p.Goodput})
	middle, err := p.simulate(ctx, t, func(x *capture.Exchange) bool {
		tally.Add(x)
		return true
	})
	if err != nil {
		return err
	}
	predicted := &render.Prediction{Summary: tally.Summary(), Beyond: p.beyond(middle.reached)}
	if predicted.Ranges, err = p.ranges(ctx, t, middle); err != nil {
		return err
	}
	p.result.Predicted = predicted
	if len(predicted.Beyond) > 0 {
		p.warnf("The load goes beyond what the fit saw, and the range does not cover that: %s.", strings.Join(predicted.Beyond, "; "))
	}
	if p.profile.Slow > unsteady {
		p.warnf("The engine's speed varied so much during the capture that its steps may take %.0f%% longer another time, as on a shared machine. Go by the range.", 100*(p.profile.Slow-1))
		return nil
	}
	for _, key := range []string{"mean_e2el_ms", "mean_ttft_ms"} {
		if r := predicted.Ranges[key]; r.High > wideRange*r.Low && middle.reached.Busy > p.profile.Seen.Busy || r.High > wideRange*wideRange*r.Low {
			p.warnf("The range is wide: near capacity, a small change in the engine's speed makes a large one in latency. Go by the range, or measure with `sweep`.")
			break
		}
	}
	return nil
}

// beyond says where a simulation went further than the recording.
func (p *planner) beyond(reached steps.Seen) (clauses []string) {
	seen := p.profile.Seen
	for _, extent := range []struct {
		reached, seen int
		of            string
		limit         steps.Limit
		flag          string
	}{
		{reached.Streams, seen.Streams, "streams at once", p.profile.Slots, "--slots"},
		{reached.Context, seen.Context, "tokens of context in a step", steps.Limit{}, ""},
		{reached.Prompt, seen.Prompt, "prompt tokens in a step", p.profile.BatchTokens, "--batch-tokens"},
		{reached.Input, seen.Input, "tokens in a prompt", steps.Limit{}, ""},
	} {
		// The engine's real limit may lie just above what was seen.
		assumed := extent.limit.Source == steps.Assumed && extent.reached > extent.seen
		if !assumed && float64(extent.reached) <= beyondMargin*float64(extent.seen) {
			continue
		}
		clause := fmt.Sprintf("%s %s against %s", humanize.Comma(int64(extent.reached)), extent.of, humanize.Comma(int64(extent.seen)))
		if assumed {
			clause += " (with an assumed limit; give " + extent.flag + ")"
		}
		clauses = append(clauses, clause)
	}
	return clauses
}

// together runs two functions at once.
func together(first, second func() error) error {
	done := make(chan error)
	go func() { done <- first() }()
	return cmp.Or(second(), <-done)
}
