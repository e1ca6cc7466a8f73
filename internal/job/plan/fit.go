package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/render"
)

// The refusals that are the plan's own, and not a fit's.
const (
	checkFailed   steps.RefusalKind = "check_failed"
	severalModels steps.RefusalKind = "several_models"
	noLengths     steps.RefusalKind = "no_lengths"
)

// findEngine sets the result's fits, and the one to use or a refusal. It sets neither
// if there is nothing to fit.
func (p *planner) findEngine(ctx context.Context) error {
	result := p.result
	if p.Profile != nil {
		profile, check := withLimits(p.Profile.Profile, p.Limits), p.Profile.Check
		result.Fits = []render.Fit{{Model: profile.Model, Upstream: profile.Upstream, Requests: profile.Seen.Requests, Profile: &profile, Check: &check, Refusal: refusalOf(check)}}
		p.choose(false)
		return nil
	}
	locations, q := p.fitted()
	if locations == nil {
		return nil
	}
	engines, err := p.read(ctx, locations, q)
	if err != nil {
		return err
	}
	for i, e := range engines {
		fit := render.Fit{Model: e.model, Upstream: e.upstream, Run: e.run, Requests: len(e.requests), Refusal: p.fleet.incomplete}
		if fit.Refusal == nil {
			if err := p.fit(ctx, e, &fit); err != nil {
				return err
			}
		}
		result.Fits, engines[i] = append(result.Fits, fit), nil
	}
	p.choose(p.Fit == nil)
	return nil
}

// fitted returns the captures to fit, or nil, and what to read of them. Requests that
// the other flags leave out of the load still took their part of each step.
func (p *planner) fitted() (locations []string, q capture.Query) {
	if p.Fit != nil {
		return p.Fit, q
	}
	return p.capturesAmongSources(), capture.Query{Since: p.Select.Since, Until: p.Select.Until}
}

func (p *planner) capturesAmongSources() (locations []string) {
	var others []string
	for _, source := range p.trace.Sources() {
		if source.Kind != load.CaptureKind {
			others = append(others, source.Name)
		}
	}
	if len(others) == len(p.trace.Sources()) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Sources), func(name string) bool { return slices.Contains(others, name) })
}

// read returns the engines of a capture, the busiest first.
func (p *planner) read(ctx context.Context, locations []string, q capture.Query) (engines []*engine, err error) {
	c, err := job.Open(ctx, locations, q)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	p.Notef("Fitting %s", strings.Join(locations, ", "))
	if p.fleet, err = findFleet(ctx, c, p.Select.Model); err != nil {
		return nil, err
	}
	for _, engineRuns := range p.fleet.engines {
		first := engineRuns[0]
		e := &engine{model: first.Model, upstream: first.Upstream}
		if slices.ContainsFunc(p.fleet.engines, func(other []*engineRun) bool {
			return other[0] != first && other[0].Model == e.model && other[0].Upstream == e.upstream
		}) {
			e.run = first.Run
		}
		engines = append(engines, e)
	}
	for x, err := range c.Selected(ctx) {
		if err != nil {
			return nil, err
		}
		if s := p.fleet.engineRuns[steps.SourceOf(x)]; s != nil && steps.Served(x) {
			engines[s.engine].add(x)
		}
	}
	if len(locations) > 1 && slices.ContainsFunc(p.fleet.engines, func(engineRuns []*engineRun) bool { return len(engineRuns) > 1 }) {
		p.warnf("Runs that followed each other are fitted as one engine. If they went to different engines or versions, fit one with --fit.")
	}
	if p.fleet.others > 0 {
		p.warnf("The engine also served %s for other models, which the fit counts and the predicted load leaves out.", english.Plural(p.fleet.others, "request", ""))
	}
	if p.Fit != nil {
		p.result.Warnings = append(p.result.Warnings, measure.DamageWarnings(c.Damage())...)
	}
	slices.SortStableFunc(engines, func(a, b *engine) int { return cmp.Compare(len(b.requests), len(a.requests)) })
	return engines, nil
}

// fit checks a fit on a part of the engine's traffic, and gives the profile of all of it.
func (p *planner) fit(ctx context.Context, e *engine, fit *render.Fit) error {
	whole, err := e.recording.Fit(p.Limits, nil)
	var check steps.Check
	if err == nil {
		check, err = e.check(ctx, p.Limits)
	}
	if refusal, ok := errors.AsType[*steps.Refusal](err); ok {
		fit.Refusal = refusal
		return nil
	}
	whole.Model, whole.Upstream = e.model, e.upstream
	if !e.reportsCached && p.Limits.CacheTokens == 0 {
		whole.CacheTokens = steps.Limit{Source: steps.Unreported}
	} else if !e.reportsCached {
		p.warnf("No reply of %s gave its cached tokens. If the fitted traffic had cache hits, --cache-tokens counts their saving twice.", fit.Name())
	}
	fit.Profile, fit.Check, fit.Refusal = &whole, &check, refusalOf(check)
	return err
}

func refusalOf(check steps.Check) *steps.Refusal {
	if failure := check.Failure(); failure != "" {
		return &steps.Refusal{Kind: checkFailed, Reason: "on the requests held out from the fit, " + failure}
	}
	return nil
}

func withLimits(p steps.Profile, given steps.Limits) steps.Profile {
	for limit, value := range map[*steps.Limit]int{&p.Slots: given.Slots, &p.BatchTokens: given.BatchTokens, &p.CacheTokens: given.CacheTokens} {
		if value > 0 {
			*limit = steps.Limit{Value: value, Source: steps.FromFlag}
		}
	}
	return p
}

// choose picks the busiest fit that passed. ofSources says that the fits are of the
// load's own captures.
func (p *planner) choose(ofSources bool) {
	fits := p.result.Fits
	if len(fits) == 0 {
		p.refuse(steps.Refusal{Kind: steps.TooLittle, Reason: "the capture has no request that an engine worked on"})
		return
	}
	if slices.ContainsFunc(fits, func(f render.Fit) bool { return f.Model != fits[0].Model }) {
		p.refuse(steps.Refusal{Kind: severalModels, Reason: "the capture has several models, and a plan is for one; choose it with --only-model"})
		return
	}
	if ofSources {
		p.Replicas = cmp.Or(p.Replicas, p.fleet.atOnce())
	}
	used := &fits[max(slices.IndexFunc(fits, func(f render.Fit) bool { return f.Refusal == nil }), 0)]
	if p.result.Used = used; used.Refusal != nil {
		p.refuse(*used.Refusal)
		return
	}
	if len(fits) > 1 {
		p.warnf("Of %s, the prediction takes every replica to be like %s. Its range covers the others that passed their check.", english.Plural(len(fits), "engine", ""), used.Name())
		coverOthers(used.Profile, fits)
	}
}

// coverOthers widens a profile's drift to that of its fellow replicas, in a step that
// is half as full as its fullest.
func coverOthers(p *steps.Profile, fits []render.Fit) {
	step := steps.Batch{Streams: (p.Seen.Streams + 1) / 2, Context: p.Seen.Context / 2}
	for _, f := range fits {
		if f.Refusal == nil && f.Profile != p {
			ratio := float64(f.Profile.Costs.Time(step)) / float64(max(p.Costs.Time(step), 1))
			p.Slow, p.Fast = max(p.Slow, ratio*f.Profile.Slow), min(p.Fast, ratio*f.Profile.Fast)
		}
	}
}
