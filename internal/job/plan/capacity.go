package plan

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job/sweep"
	"github.com/tokentape/tokentape/internal/render"
)

const (
	// A search of scales ends when a load that failed is within scalePrecision of one
	// that passed.
	scalePrecision = 1.03
	// leastRequests is the lightest load that a search tries, as in a sweep.
	leastRequests = 4
)

// passes simulates a load as a step of a sweep, and gives it that step's verdict.
func (p *planner) passes(ctx context.Context, scale float64, replicas int, factor float64) (bool, error) {
	t, err := p.step(ctx, scale, replicas, factor)
	if err != nil {
		return false, err
	}
	judge := sweep.NewJudge(p.Goodput, p.Attainment, len(t.load.requests), t.load.period)
	_, err = p.simulate(ctx, t, judge.Add)
	return judge.Passed(), err
}

// step is the trial of a scale. A short trace is repeated, or it would end before an
// overload showed.
func (p *planner) step(ctx context.Context, scale float64, replicas int, factor float64) (trial, error) {
	load, err := p.load(ctx, scale)
	if err != nil {
		return trial{}, err
	}
	return trial{load.lasting(sweep.ShortestStep(p.Goodput, p.unloaded())), replicas, true, factor, false}, nil
}

// unloaded is about what the mean request takes on an idle engine.
func (p *planner) unloaded() time.Duration {
	costs := p.profile.Costs
	return time.Duration((costs.Prompt*float64(p.meanInput) + (costs.Step+costs.Stream)*float64(p.meanOutput)) * float64(time.Millisecond))
}

// findCapacity searches for the most load and the fewest replicas, on the engine as it
// was fitted, at its fastest and at its slowest.
func (p *planner) findCapacity(ctx context.Context) (err error) {
	p.Notef("Searching for the most load within %s", p.Goodput)
	c := &render.Capacity{Limits: p.Goodput, Attainment: p.Attainment, Rate: measure.Absent, OutputRate: measure.Absent}
	// Latency grows at least in step with the costs, so the check's error in it bounds theirs.
	off := p.checkError(render.PlanFigure{Figure: measure.FigureE2EL, Statistic: "mean"})
	fast, slow := p.profile.Fast/off, p.profile.Slow*off

	middle, err := p.fewestReplicas(ctx, 1, p.Replicas)
	if err != nil {
		return err
	}
	fewest, err := p.fewestReplicas(ctx, fast, cmp.Or(middle, p.Replicas))
	if err != nil {
		return err
	}
	most := 0
	if middle > 0 {
		if most, err = p.fewestReplicas(ctx, slow, middle); err != nil {
			return err
		}
		fewest = min(cmp.Or(fewest, middle), middle)
	}
	c.Replicas = render.Range{Value: orAbsent(middle), Low: orAbsent(fewest), High: max(orAbsent(most), orAbsent(middle))}

	start := p.Scale * float64(p.Replicas) / float64(cmp.Or(middle, p.Replicas))
	scale, atLeast, err := p.mostScale(ctx, 1, start, 2, scalePrecision)
	if err != nil {
		return err
	}
	// The ends of the range need less precision, and begin where they are likely to be.
	low, _, err := p.mostScale(ctx, slow, cmp.Or(scale, start)/slow, 1.15, 1.1)
	if err != nil {
		return err
	}
	high, _, err := p.mostScale(ctx, fast, cmp.Or(scale, start)/fast, 1.15, 1.1)
	if err != nil {
		return err
	}
	c.AtLeast, c.MaxScale = atLeast, render.Range{Value: measure.Number(scale), Low: measure.Number(min(low, scale)), High: measure.Number(render.ThreeDigits(max(high, scale) * 1.1))}
	if p.result.Capacity = c; scale == 0 {
		return nil
	}
	point, err := p.point(ctx, scale)
	if c.Rate, c.OutputRate, c.Beyond = point.Rate, point.OutputRate, point.Beyond; len(c.Beyond) > 0 {
		p.warnf("The highest load goes beyond what the fit saw, and its range does not cover that: %s.", strings.Join(c.Beyond, "; "))
	}
	p.result.Curve = append(p.result.Curve, point)
	return err
}

func orAbsent(replicas int) measure.Number {
	if replicas == 0 {
		return measure.Absent
	}
	return measure.Number(replicas)
}

// mostScale returns the highest scale that passed, or 0. It goes from start by a factor
// of stride, which grows, until one scale passes and another fails, and then bisects.
func (p *planner) mostScale(ctx context.Context, factor, start, stride, precision float64) (scale float64, atLeast bool, err error) {
	requests := float64(p.trace.Len())
	floor, ceiling := min(leastRequests/requests, start), maxRequests/requests/2
	passed, failed := 0.0, math.Inf(1)
	for next := start; ; stride = min(stride*stride, 2) {
		next = render.ThreeDigits(min(max(next, floor), ceiling))
		if next <= passed || next >= failed || failed <= passed*precision {
			return passed, math.IsInf(failed, 1), nil
		}
		ok, err := p.passes(ctx, next, p.Replicas, factor)
		if err != nil {
			return 0, false, err
		}
		if ok {
			passed = next
		} else {
			failed = next
		}
		switch {
		case passed == 0:
			next = failed / stride
		case math.IsInf(failed, 1):
			next = passed * stride
		default:
			next = math.Sqrt(passed * failed)
		}
	}
}

// fewestReplicas returns how many the plan's scale needs, or 0 if no number is enough.
func (p *planner) fewestReplicas(ctx context.Context, factor float64, start int) (int, error) {
	t, err := p.step(ctx, p.Scale, 1, factor)
	if err != nil {
		return 0, err
	}
	// With as many as that, each request has one to itself.
	ceiling := min(len(t.load.requests), MaxReplicas)
	failed, passed := 0, math.MaxInt
	for next, stride := min(start, ceiling), 1; passed-failed > 1; stride *= 2 {
		ok, err := p.passes(ctx, p.Scale, next, factor)
		switch {
		case err != nil:
			return 0, err
		case ok:
			passed = next
		case next == ceiling:
			return 0, nil
		default:
			failed = next
		}
		switch {
		case passed == math.MaxInt:
			next = min(failed+stride, ceiling)
		case failed == 0:
			next = max(passed-stride, 1)
		default:
			next = (failed + passed) / 2
		}
	}
	return passed, nil
}

// point predicts one scale in full, with ranges if a page is to draw it.
func (p *planner) point(ctx context.Context, scale float64) (point render.PlanPoint, err error) {
	t, err := p.step(ctx, scale, p.Replicas, 1)
	if err != nil {
		return point, err
	}
	judge, tokens := sweep.NewJudge(p.Goodput, p.Attainment, len(t.load.requests), t.load.period), 0
	var lastEnd time.Duration
	middle, err := p.simulate(ctx, t, func(x *capture.Exchange) bool {
		lastEnd = max(lastEnd, x.Start.Sub(steps.SimulatedStart)+measure.End(x))
		if judge.Add(x); x.Outcome == capture.OK {
			tokens += x.Usage.Output.Tokens
		}
		return true
	})
	if err != nil {
		return point, err
	}
	// The scale adds whole sessions, so it is only near the share of requests that it adds.
	rate := p.rate * measure.Ratio(len(p.loaded.requests), p.trace.Len())
	point = render.PlanPoint{
		Scale: scale, Rate: rate, OutputRate: rate * measure.Ratio(tokens, len(t.load.requests)),
		Attainment: measure.Absent, Beyond: p.beyond(middle.reached),
	}
	if p.Goodput.Any() {
		point.Attainment = judge.Attainment()
	} else if lastEnd > t.load.period {
		// No limit shows an overload, and tokens that are only asked for would look cheap.
		point.OutputRate *= measure.Ratio(t.load.period, lastEnd)
	}
	if p.Curve {
		point.Figures, err = p.ranges(ctx, t, middle)
	}
	return point, err
}

// predictCurve predicts loads around the highest within the limits, or else around the one
// that was asked about.
func (p *planner) predictCurve(ctx context.Context) error {
	if !p.Curve || p.trace.Span() == 0 {
		p.result.Curve = nil
		return nil
	}
	around := p.Scale
	if c := p.result.Capacity; c != nil && c.MaxScale.Value > 0 {
		around = float64(c.MaxScale.Value)
	}
	for _, share := range []float64{0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5} {
		scale := render.ThreeDigits(share * around)
		if scale*float64(p.trace.Len()) > maxRequests || slices.ContainsFunc(p.result.Curve, func(point render.PlanPoint) bool { return point.Scale == scale }) {
			continue
		}
		point, err := p.point(ctx, scale)
		if err != nil {
			return err
		}
		p.result.Curve = append(p.result.Curve, point)
	}
	slices.SortFunc(p.result.Curve, func(a, b render.PlanPoint) int { return cmp.Compare(a.Scale, b.Scale) })
	return nil
}
