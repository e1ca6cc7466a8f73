// Package sweep finds the most load at which an engine meets latency limits,
// by replaying a trace in steps.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// Options describe a sweep.
type Options struct {
	// Replay is how each step is sent. Its Duration is a step's, chosen by the
	// sweep if zero. Its Speed is where a search of speeds starts, and its Cache
	// is salt if empty. Its Users is where a search of users starts.
	Replay replay.Options
	Limits measure.Limits
	// Attainment is the share of requests that must meet the limits.
	Attainment float64
	// Scale, if not 0, is where a search of scales starts. The trace has none itself.
	Scale float64
	// Rates or Concurrencies, if given, are walked in place of a search. With
	// Replay.Sessions the latter count sessions, not requests.
	Rates         []float64
	Concurrencies []int
	// Arrivals paces a trace that has no times. With a Rate, that is where the
	// search starts, and the trace's own times are ignored.
	Arrivals arrival.Pattern
	// Engine is asked whether it has drained. It may be nil.
	Engine engine.Replicas
}

// An Axis is what a sweep varies.
type Axis string

// The axes, by their names in JSON.
const (
	Rate        Axis = "request_rate"
	Speed       Axis = "speed"
	Concurrency Axis = "concurrency"
	Scale       Axis = "scale"
	Users       Axis = "users"
)

// ofSessions reports whether the axis counts sessions.
func (a Axis) ofSessions() bool { return a == Scale || a == Users }

// closedLoop reports whether the engine's own pace decides when all requests are due.
func (a Axis) closedLoop() bool { return a == Concurrency || a == Users }

// Axis returns what a sweep of t varies.
func (o *Options) Axis(t *trace.Trace) Axis {
	switch {
	case o.Replay.Users > 0, o.Replay.Sessions && len(o.Concurrencies) > 0:
		return Users
	case len(o.Concurrencies) > 0:
		return Concurrency
	case o.Scale != 0, o.Replay.Sessions && t.Span() > 0 && o.Arrivals.Rate == 0:
		return Scale
	case t.Span() > 0 && o.Arrivals.Rate == 0:
		return Speed
	}
	return Rate
}

// A Step is one run at one load.
type Step struct {
	Axis Axis
	// Load is the step's value on the axis.
	Load float64
	// Rate is the requests a second that were offered or, where that depends on the
	// engine, served.
	Rate    measure.Number
	Verdict Verdict
	// Attainment is the share of the Judged requests that met the limits.
	Attainment measure.Number
	Judged     int
	// MissedBy counts the others by cause, and Broken has the causes of the verdict Missed.
	MissedBy   map[measure.Figure]int
	Broken     []measure.Figure
	EndedEarly bool
	*job.Result
}

// A Result is a sweep's steps, in the order that they ran.
type Result struct {
	Axis       Axis
	Limits     measure.Limits
	Attainment float64
	// Duration is the length of a step.
	Duration time.Duration
	Steps    []Step
	Warnings []string
}

// best returns the step that passed with the most sessions, where those are varied,
// else with the highest rate. It is nil if none passed.
func (r *Result) best() *Step {
	var best *Step
	for i := range r.Steps {
		if s := &r.Steps[i]; s.Verdict == Met && (best == nil || s.merit() > best.merit()) {
			best = s
		}
	}
	return best
}

func (s *Step) merit() float64 {
	if s.Axis.ofSessions() {
		return s.Load
	}
	return float64(s.Rate)
}

const (
	minStep = 30 * time.Second
	// A step at a scale covers the trace by default, up to longestScaleStep. Sessions
	// pile up as they begin, so the trace's first seconds are its lightest.
	longestScaleStep = 10 * time.Minute
	// A step has to hold a few requests to mean anything.
	minRequests = 4
)

// Run sweeps t as job j, and passes the result to report if any step has ended,
// also after Ctrl-C or an error.
func Run(ctx context.Context, j job.Job, t *trace.Trace, o Options, report func(*Result) error) error {
	return j.Run(ctx, o.Replay, func(sending replay.Options) (bool, error) {
		o.Replay = sending
		j.Note("Sweeping %s with %s", job.Engines(sending), english.Plural(t.Len(), "request", ""))
		result, err := sender{replay.Run, replay.Warm}.sweep(ctx, j, t, o)
		if len(result.Steps) == 0 {
			// The capture holds the refusals, with what the engine said.
			return errors.As(err, new(*engine.RefusedError)), err
		}
		if errors.Is(err, context.Canceled) {
			err = nil
		}
		if err == nil && !slices.ContainsFunc(result.Steps, func(s Step) bool { return s.Summary.Completed > 0 }) {
			err = errors.New("no request succeeded at any load")
		}
		return true, errors.Join(err, report(result))
	})
}

// A sender is what a sweep needs of replay. Tests put a model of an engine there.
type sender struct {
	send func(context.Context, *trace.Trace, replay.Options) ([]capture.Run, error)
	warm func(context.Context, *trace.Trace, replay.Options, int) (int, error)
}

// sweep returns the steps so far even with an error.
func (send sender) sweep(ctx context.Context, j job.Job, t *trace.Trace, o Options) (*Result, error) {
	o.Replay.Cache, o.Replay.Trial = cmp.Or(o.Replay.Cache, replay.SaltCache), new(replay.Trial)
	s := &sweeper{Options: o, sender: send, job: j, trace: t, result: &Result{Axis: o.Axis(t), Limits: o.Limits, Attainment: o.Attainment}}
	s.Limits.CountSlot = s.result.Axis != Concurrency
	err := s.run(ctx)
	s.result.Warnings = s.warnings(err != nil)
	return s.result, err
}

type sweeper struct {
	Options
	sender
	job    job.Job
	trace  *trace.Trace
	result *Result
	// drainTimedOut stops later steps from waiting for the engine to drain.
	drainTimedOut bool
}

func (s *sweeper) run(ctx context.Context) (err error) {
	unloaded, err := s.probe(ctx)
	if err != nil {
		return err
	}
	length := ShortestStep(s.Limits, unloaded)
	if s.result.Axis == Scale {
		length = max(length, time.Duration(math.Ceil(min(longestScaleStep.Seconds(), s.trace.Period().Seconds()/s.speed())))*time.Second)
	}
	s.result.Duration = cmp.Or(s.Replay.Duration, length)
	if limit := waitLimit(s.Limits); limit > 0 {
		// Or a stalled engine would hold up a step that has long since failed.
		s.Replay.Timeout = min(cmp.Or(s.Replay.Timeout, math.MaxInt64), max(minStep, s.result.Duration, 2*limit))
	}

	perRate := 1.0
	switch s.result.Axis {
	case Speed:
		perRate = 1 / meanRate(s.trace)
	case Scale:
		perRate = 1 / meanRate(s.trace) / s.speed()
	}
	var loads []float64
	for _, rate := range s.Rates {
		loads = append(loads, rate*perRate)
	}
	for _, n := range s.Concurrencies {
		loads = append(loads, float64(n))
	}
	try := func(load float64) (bool, error) { return s.step(ctx, load) }
	if loads == nil {
		// One request at a time is a rate that any engine can serve.
		start := cmp.Or(s.Arrivals.Rate, render.ThreeDigits(min(100, 1/unloaded.Seconds())))
		switch s.result.Axis {
		case Speed:
			start = s.speed()
		case Scale:
			start = cmp.Or(s.Scale, 1)
		case Users:
			return search(float64(s.Replay.Users), 1, wholeUsers, try)
		}
		floor := render.ThreeDigits(minRequests / s.result.Duration.Seconds() * perRate)
		return search(max(start, floor), floor, render.ThreeDigits, try)
	}
	for _, load := range loads {
		if _, err := try(load); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweeper) speed() float64 { return cmp.Or(s.Replay.Speed, 1) }

// ShortestStep is how long a load must last to show whether it can be kept up.
// unloaded is what a request takes on an idle engine.
func ShortestStep(limits measure.Limits, unloaded time.Duration) time.Duration {
	// At a load 5% over capacity the wait grows by 5% of the time that passes, so
	// it takes twenty times a limit to break it. Slots need some replies' time to fill.
	return max(minStep, 20*waitLimit(limits), 10*unloaded).Round(time.Second)
}
