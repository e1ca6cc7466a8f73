package plan

import (
	"context"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/replay/trace"
)

// sizeCache runs the fitted captures' prompts in the order in which each engine got them.
func (p *planner) sizeCache(ctx context.Context) (prefix.Sizing, error) {
	locations, q := p.fitted()
	if locations == nil || p.result.Used == nil {
		return prefix.Sizing{}, nil
	}
	c, err := job.Open(ctx, locations, q)
	if err != nil {
		return prefix.Sizing{}, err
	}
	defer c.Close()
	if p.fleet == nil {
		if p.fleet, err = findFleet(ctx, c, p.Select.Model); err != nil {
			return prefix.Sizing{}, err
		}
	}
	if p.fleet.incomplete != nil {
		return prefix.Sizing{}, nil // what the missing requests evicted would pass for a small cache
	}
	q.Model = p.Select.Model
	var prompts map[string]prefix.Prompt
	sizer := prefix.NewSizer()
	for x, err := range c.Selected(ctx) {
		if err != nil {
			return prefix.Sizing{}, err
		}
		s, use := p.fleet.engineRuns[steps.SourceOf(x)], x.Usage
		if s == nil || !steps.Served(x) {
			continue
		}
		if use.Cached.Source == "" {
			use.Cached.Tokens = -1
		} else if prompts == nil {
			if prompts, err = p.fittedPrompts(ctx, locations, q); err != nil {
				return prefix.Sizing{}, err
			}
		}
		// A request that the trace leaves out, or has edited, still takes room.
		prompt := prompts[x.ID()]
		if prompt.Tokens() != use.Input.Tokens {
			prompt = prefix.Prompt{}
		}
		// A replay may empty the cache between its runs.
		sizer.Add(s.Run+" "+s.Upstream+" "+s.Model, prompt, use.Input.Tokens, use.Output.Tokens, use.Cached.Tokens)
	}
	return sizer.Sizing(), nil
}

// fittedPrompts holds each by the ID of its exchange.
func (p *planner) fittedPrompts(ctx context.Context, locations []string, q capture.Query) (map[string]prefix.Prompt, error) {
	t, prompts, byID := p.trace, p.prompts, map[string]prefix.Prompt{}
	// What a narrowed load leaves out may have shared its prefixes.
	if p.Fit != nil || t.Len() < p.fleet.requests-p.fleet.requests/50 {
		fitted, err := trace.Open(ctx, locations, trace.Options{Select: q})
		if err != nil {
			// A fit needs no prompts, so a capture that has none to give is no fault.
			p.warnf("The engine's cache was not checked: %v.", err)
			return byID, context.Cause(ctx)
		}
		defer fitted.Close()
		t = (*load.Trace)(fitted)
		if prompts, err = t.Prompts(ctx); err != nil {
			return nil, err
		}
	}
	return byID, t.Each(ctx, func(r *load.Request) error {
		byID[r.ID] = prompts.Of(r)
		return nil
	})
}
