// Package plan answers "what if" from a capture: it fits an engine's costs, checks
// them, and simulates another load on them.
//
// Run sorts the capture's traffic into engines (engines.go) and fits each (fit.go). The
// check fits again without the third and the last sixth of the requests, and predicts
// those (check.go). The prediction uses the fit on all. Its range runs between simulations
// at the profile's fastest and slowest, widened by the check's error or at least 5%
// (predict.go). A search finds the most load and the fewest replicas (capacity.go). The
// cached shares need no fit (cache.go).
package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/route"
)

// MaxReplicas is the most that a plan simulates.
const MaxReplicas = 10_000

// Options say what is asked. With the zero value nothing is fitted or predicted.
type Options struct {
	// Sources are what the trace was read from, and Select chose among their exchanges.
	Sources []string
	Select  capture.Query
	// Fit names the captures to fit, in place of those among Sources. Profile takes the
	// place of both.
	Fit     []string
	Profile *steps.File
	Limits  steps.Limits

	// Scale multiplies the sessions, and Seed decides the copies' times. 0 is 1.
	Scale float64
	Seed  uint32
	// Replicas is by default the number of engines that served the sources at once.
	Replicas int
	Route    string
	// Sessions is as in replay.Options. A search for the most load implies it.
	Sessions bool

	// Goodput asks for the most load at which the share Attainment meets it.
	Goodput    measure.Limits
	Attainment float64
	// Price is that of one replica for an hour.
	Price float64
	// ModelConfig is a config.json or its folder, for the cache's sizes in GiB.
	ModelConfig string
	// Curve asks for the loads that a page draws.
	Curve bool
	// ShowPrompts quotes the prompts where their prefixes break.
	ShowPrompts bool

	// Sweep is the command that a refusal recommends, without its limits if there are none.
	Sweep string
	// Notef, if set, is told what is being done.
	Notef func(format string, args ...any)
}

// Run plans a trace that has no copies. A refusal is part of the result, and no error.
func Run(ctx context.Context, t *load.Trace, o Options) (*render.Plan, error) {
	defer job.LowerGCPercent()()
	if o.Notef == nil {
		o.Notef = func(string, ...any) {}
	}
	p := &planner{Options: o, trace: t, result: &render.Plan{Price: o.Price, Warnings: slices.Clone(t.Warnings())}}
	err := together(func() error { return p.findEngine(ctx) }, func() (err error) {
		if p.prompts, err = t.Prompts(ctx); err == nil {
			p.result.Breaks, err = t.PrefixBreaks(ctx, o.ShowPrompts)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p.Scale, p.Replicas, p.Route = cmp.Or(p.Scale, 1), max(p.Replicas, 1), cmp.Or(p.Route, route.RoundRobin)
	result := p.result
	result.Scale, result.Replicas, result.Route = p.Scale, p.Replicas, p.Route
	if err := p.planCache(ctx); err != nil {
		return nil, err
	}
	if result.Used == nil || result.Refusal != nil {
		return result, nil
	}
	// The cache's load has neither the stand-in lengths nor the profile's kind of cache.
	p.profile, p.check, p.loaded = *result.Used.Profile, *result.Used.Check, scaledLoad{}
	if err := p.checkLengths(ctx); err != nil || result.Refusal != nil {
		return result, err
	}
	if err := p.predict(ctx); err != nil {
		return nil, err
	}
	if !p.Goodput.Any() && !p.Curve {
		return result, nil
	}
	p.rate = measure.Ratio(float64(t.Len()), t.Period().Seconds())
	if err := p.narrowToBusiest(ctx); err != nil {
		return nil, err
	}
	if p.Goodput.Any() {
		if err := p.findCapacity(ctx); err != nil {
			return nil, err
		}
	}
	return result, p.predictCurve(ctx)
}

type planner struct {
	Options
	trace   *load.Trace
	prompts *load.Prompts
	result  *render.Plan
	// fleet is that of the fitted captures.
	fleet *fleet
	// profile and check are those of result.Used.
	profile steps.Profile
	check   steps.Check
	// meanInput and meanOutput stand in for the lengths that a request lacks.
	meanInput, meanOutput int
	// rate is the requests a second of the whole trace, which a search may narrow.
	rate measure.Number
	// loaded is the last load that was built.
	loaded scaledLoad
}

func (p *planner) warnf(format string, args ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, args...))
}

func (p *planner) refuse(why steps.Refusal) {
	command := p.Sweep
	if p.trace.Span() > 0 {
		command += fmt.Sprintf(" --scale %g", cmp.Or(p.Scale, 1))
	}
	if !p.Goodput.Any() {
		command += " --goodput ttft:MS tpot:MS"
	}
	p.result.Refusal = &render.PlanRefusal{Refusal: why, Sweep: command}
}
