package plan

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/analysis/why"
	"github.com/tokentape/tokentape/internal/job"
)

// maxEngines caps the fits, and maxSources what is sorted into them, since clients
// choose the names of models.
const maxEngines, maxSources = 256, 16 * 1024

// An engineRun is the sources that one engine served at once, and so had one cache for.
type engineRun struct {
	// Source has the first run, and the model that was asked for or else the most used.
	steps.Source
	// first and last are starts.
	first, last time.Time
	requests    int
	// engine indexes fleet.engines.
	engine int
}

// A fleet says which engine served each source of a capture.
type fleet struct {
	// engineRuns lacks the sources of engines that did not serve the model.
	engineRuns map[steps.Source]*engineRun
	// engines holds the engineRuns of each. One after another, as of a proxy that was
	// restarted or of a replay's repeats, are taken to be of one engine.
	engines [][]*engineRun
	// requests counts those for the model, and others the rest that the engines served.
	requests, others int
	// incomplete is set if the capture lacks some of their traffic.
	incomplete *steps.Refusal
}

// findFleet finds the engines that served a model, or all if it is "".
func findFleet(ctx context.Context, c *job.Capture, model string) (*fleet, error) {
	sources, sharing, err := readSources(ctx, c)
	if err != nil {
		return nil, err
	}
	uses := map[string]int{}
	for _, s := range sources {
		uses[s.Model] += s.requests
	}
	if model != "" {
		uses[model] = math.MaxInt
	}
	var engineRuns []*engineRun
	byNumber := map[int]*engineRun{}
	for _, s := range sources {
		if number := sharing.Engine(s.Source); byNumber[number] == nil {
			byNumber[number] = new(*s)
			engineRuns = append(engineRuns, byNumber[number])
		} else {
			byNumber[number].join(s, uses)
		}
	}
	f := &fleet{engineRuns: map[steps.Source]*engineRun{}}
	var runs []string
	for _, s := range sources {
		whole := byNumber[sharing.Engine(s.Source)]
		switch {
		case model == "" || s.Model == model:
			f.requests += s.requests
		case whole.Model == model:
			f.others += s.requests
		default:
			continue
		}
		f.engineRuns[s.Source], runs = whole, append(runs, s.Run)
	}
	f.incomplete = why.Incomplete(c.Runs(), runs...)
	for _, s := range engineRuns {
		if model == "" || s.Model == model {
			f.place(s)
		}
	}
	if len(f.engines) > maxEngines {
		return nil, fmt.Errorf("the capture has over %d models and engines; choose a model with --only-model, or give fewer captures", maxEngines)
	}
	return f, nil
}

// readSources gives each source an engineRun of its own, in the order in which they began.
func readSources(ctx context.Context, c *job.Capture) (sources []*engineRun, sharing *steps.Sharing, err error) {
	sharing = steps.NewSharing(c.Runs())
	bySource := map[steps.Source]*engineRun{}
	for x, err := range c.Selected(ctx) {
		if err != nil {
			return nil, nil, err
		}
		if !steps.Served(x) {
			continue
		}
		s := bySource[steps.SourceOf(x)]
		if s == nil {
			if len(sources) == maxSources {
				return nil, nil, fmt.Errorf("the capture has over %d runs, models and upstreams; take a part with --since and --until", maxSources)
			}
			s = &engineRun{Source: steps.SourceOf(x), first: x.Start}
			bySource[s.Source], sources = s, append(sources, s)
		}
		s.last, s.requests = x.Start, s.requests+1
		sharing.Add(x)
	}
	return sources, sharing, nil
}

// join adds an engineRun that began later.
func (s *engineRun) join(other *engineRun, uses map[string]int) {
	if s.requests += other.requests; other.last.After(s.last) {
		s.last = other.last
	}
	if uses[other.Model] > uses[s.Model] {
		s.Model = other.Model
	}
}

// place gives an engineRun to the first engine of its kind that is free by then.
func (f *fleet) place(s *engineRun) {
	s.engine = slices.IndexFunc(f.engines, func(engineRuns []*engineRun) bool {
		before := engineRuns[len(engineRuns)-1]
		return before.Model == s.Model && before.Upstream == s.Upstream && before.last.Before(s.first)
	})
	if s.engine < 0 {
		s.engine, f.engines = len(f.engines), append(f.engines, nil)
	}
	f.engines[s.engine] = append(f.engines[s.engine], s)
}

// atOnce is how many engines were at work for the median request. The spare one of a
// rolling restart does not count.
func (f *fleet) atOnce() int {
	all, weights, total := slices.Concat(f.engines...), make([]int, len(f.engines)+1), 0
	samples := time.Duration(1 + 100/len(all))
	for _, s := range all {
		for i := range samples {
			at, working := s.first.Add(s.last.Sub(s.first)/(2*samples)*(2*i+1)), 0
			for _, other := range all {
				if !at.Before(other.first) && !at.After(other.last) {
					working++
				}
			}
			weights[working] += s.requests
			total += s.requests
		}
	}
	below := 0
	return slices.IndexFunc(weights, func(weight int) bool {
		below += weight
		return 2*below >= total
	})
}
