package plan

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/load"
)

// maxRequests bounds a simulated load, which is held in memory.
const maxRequests = 5_000_000

// A scaledLoad is the trace at one scale, ready to simulate.
type scaledLoad struct {
	scale    float64
	requests []steps.Request
	// period is the time in which they are due.
	period time.Duration
}

// load returns the trace at a scale. The result is good until the next call.
func (p *planner) load(ctx context.Context, scale float64) (scaledLoad, error) {
	if p.loaded.scale == scale {
		return p.loaded, nil
	}
	if scale*float64(p.trace.Len()) > maxRequests {
		return scaledLoad{}, fmt.Errorf("a scale of %g makes over 5 million requests; take a part of the source with --busiest or --num-prompts", scale)
	}
	p.loaded = scaledLoad{}
	t := p.trace
	if scale != 1 {
		var err error
		if t, err = t.Scaled(ctx, scale, p.Seed); err != nil {
			return scaledLoad{}, err
		}
	}
	requests, linked := make([]steps.Request, 0, t.Len()), map[string]int32{}
	err := t.Each(ctx, func(r *load.Request) error {
		simulated := steps.Request{
			At: r.At, Think: r.Think, HangUp: r.HangUp,
			Input: r.Input.Tokens, Output: r.Output.Tokens, Choices: r.Choices, Prompt: p.prompts.Of(r),
		}
		if p.profile.CacheTokens.Source == steps.Unreported {
			simulated.Prompt = prefix.Prompt{}
		}
		if lacksOutput(r) {
			simulated.Output = p.meanOutput
		}
		if r.Input.Source == "" {
			simulated.Input = p.meanInput
		}
		if r.SessionLen > 1 {
			simulated.Session = r.Session
		}
		for id := range r.Links() {
			if i, ok := linked[id]; ok {
				simulated.Links, simulated.Session = append(simulated.Links, i), requests[i].Session
			}
		}
		if r.Dependents > 0 {
			linked[r.ID] = int32(len(requests))
		}
		requests = append(requests, simulated)
		return nil
	})
	if err == nil {
		p.loaded = scaledLoad{scale, requests, t.Period()}
	}
	return p.loaded, err
}

// lasting repeats the load, as new users' requests, until it fills the duration.
func (l scaledLoad) lasting(duration time.Duration) scaledLoad {
	if l.period >= duration {
		return l
	}
	once := l.requests
	loops := max(min(int((duration+l.period-1)/l.period), maxRequests/len(once)), 1)
	l.requests = slices.Grow(slices.Clone(once), (loops-1)*len(once))
	for loop := 1; loop < loops; loop++ {
		for index, r := range once {
			r.At, r.Links = r.At+time.Duration(loop)*l.period, slices.Clone(r.Links)
			for i := range r.Links {
				r.Links[i] += int32(loop * len(once))
			}
			user := fnv.New64a()
			fmt.Fprint(user, cmp.Or(r.Session, strconv.Itoa(index)), " ", loop)
			if r.Prompt = r.Prompt.Copy(user.Sum64()); r.Session != "" {
				r.Session += " " + strconv.Itoa(loop)
			}
			l.requests = append(l.requests, r)
		}
	}
	l.period *= time.Duration(loops)
	return l
}

// lacksOutput is true of a request that failed when it was recorded.
func lacksOutput(r *load.Request) bool { return r.Output.Source == "" && r.HangUp == 0 }

// checkLengths finds what stands in for the lengths that the trace lacks, and refuses
// a trace that lacks most.
func (p *planner) checkLengths(ctx context.Context) error {
	var input, output, lacking, estimated int
	err := p.trace.Each(ctx, func(r *load.Request) error {
		if lacksOutput(r) || r.Input.Source == "" || r.Audio > 0 {
			lacking++
			return nil
		}
		if r.Input.Source == capture.Estimated {
			estimated++
		}
		input, output = input+r.Input.Tokens, output+r.Output.Tokens
		return nil
	})
	known := p.trace.Len() - lacking
	if lacking >= known {
		p.refuse(steps.Refusal{Kind: noLengths, Reason: fmt.Sprintf("the source does not give the tokens of the prompt and the reply for %d of its %s", lacking, english.Plural(p.trace.Len(), "request", ""))})
		return err
	}
	if p.meanInput, p.meanOutput = input/known, output/known; lacking > 0 {
		p.warnf("The mean length stands in for a prompt or reply of unknown length in %s.", english.Plural(lacking, "request", ""))
	}
	if estimated > known/10 {
		p.warnf("The prompt's length is an estimate in %s, and the range does not cover its error. For a dataset, give --tokenizer.", english.Plural(estimated, "request", ""))
	}
	return err
}
