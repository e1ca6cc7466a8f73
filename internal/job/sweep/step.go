package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// errCannotPass becomes part of the warning of a step that ended early.
var errCannotPass = errors.New("the step had plainly failed")

func (s *sweeper) step(ctx context.Context, load float64) (passed bool, err error) {
	if len(s.result.Steps) > 0 {
		if err := s.drain(ctx); err != nil {
			return false, err
		}
	}
	step := Step{Axis: s.result.Axis, Load: load}
	t, o, err := s.load(ctx, load)
	if err != nil {
		return false, err
	}
	e := &evaluator{limits: s.Limits, attainment: s.Attainment, duration: o.Duration}
	if !step.Axis.closedLoop() {
		if e.planned, err = dueWithin(ctx, t, o.Speed, o.Duration); err != nil {
			return false, err
		}
	}
	if s.watchesQueue() {
		e.queue = newQueueTrend(e.planned, o.Duration)
	}
	if o.Sessions {
		// A faster engine gets further into each session than the recorded one did.
		e.planned = 0
	}

	stepCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	o.OnExchange = func(x *capture.Exchange) {
		// Requests that the early end cancels must not count as misses.
		if stepCtx.Err() == nil {
			if e.add(x); e.cannotPass() {
				stop(errCannotPass)
			}
		}
	}
	runs, err := s.send(stepCtx, t, o)
	if errors.Is(err, context.Canceled) {
		step.EndedEarly, err = true, ctx.Err()
	}
	if err != nil {
		return false, err
	}

	if step.Result, err = job.SummarizeRuns(o.Out, runs, s.Limits); err != nil {
		return false, err
	}
	step.Verdict, step.Judged = e.verdict(), e.judged
	step.MissedBy, step.Broken = e.missedBy, e.broken()
	step.Attainment = measure.Ratio(e.judged-e.missed, e.judged)
	switch step.Axis {
	case Rate:
		step.Rate = measure.Number(load)
	case Speed:
		step.Rate = measure.Ratio(float64(e.planned), o.Duration.Seconds())
	case Concurrency, Scale, Users:
		step.Rate = step.Summary.RequestThroughput()
	}
	s.result.Steps = append(s.result.Steps, step)
	s.job.Note("%s", step)
	return step.Verdict == Met, permanentRejection(step.Summary)
}

// watchesQueue reports whether a growing queue fails a step by itself. With bursty
// arrivals a queue can be temporary, so a limit on the wait decides instead, if
// there is one.
func (s *sweeper) watchesQueue() bool {
	return waitLimit(s.Limits) == 0 || s.evenlySpaced()
}

func (s *sweeper) evenlySpaced() bool {
	return s.result.Axis == Rate && math.IsInf(s.Arrivals.Burstiness, 1)
}

// load returns the trace and options that give a load on the sweep's axis.
func (s *sweeper) load(ctx context.Context, load float64) (t *trace.Trace, o replay.Options, err error) {
	t, o = s.trace, s.Replay
	o.Duration, o.Speed, o.Runs = s.result.Duration, 1, 1
	switch s.result.Axis {
	case Speed:
		o.Speed = load
	case Scale:
		o.Speed = s.speed()
		t, err = t.Scaled(ctx, load, s.Arrivals.Seed)
	case Users:
		o.Speed, o.Users = s.speed(), int(load)
	case Rate:
		stored := settings.Parse(o.Settings)
		stored.RequestRate, stored.Burstiness = load, s.Arrivals.Burstiness
		o.Settings = stored.Map()
		// Only the requests that the step sends are paced.
		t, err = paced(ctx, t, int(load*o.Duration.Seconds())+2, arrival.Pattern{Rate: load, Burstiness: s.Arrivals.Burstiness, Seed: s.Arrivals.Seed})
	case Concurrency:
		if o.MaxConcurrency = int(load); t.Span() > 0 {
			t, err = paced(ctx, t, t.Len(), arrival.Pattern{Rate: math.Inf(1)})
			s.trace = cmp.Or(t, s.trace)
		}
	}
	return t, o, err
}

// permanentRejection returns an error if all requests failed in a way that no load changes.
func permanentRejection(s *measure.Summary) error {
	if s.Completed > 0 || len(s.Errors) == 0 {
		return nil
	}
	e := s.Errors[0]
	if e.Status < 300 || e.Status >= 500 || e.Status == http.StatusTooManyRequests || e.Status == http.StatusRequestTimeout {
		return nil
	}
	err := fmt.Errorf("the engine refuses the requests with status %d, whatever the load: %.300s", e.Status, e.Message)
	if remedy := engine.Remedy(e.Status); remedy != "" {
		err = fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}
