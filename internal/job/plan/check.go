package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/render"
)

// checkParts is how many stretches, of equally many requests, a recording is cut into.
// Every third is held out, so that both sides have some of each load, and the last is.
const checkParts = 6

// An engine is the recorded traffic of one of a fleet's.
type engine struct {
	model, upstream string
	// run is the first that recorded it, if it takes that to tell it from another.
	run       string
	recording steps.Recording
	// requests are timed from first, and real has their latencies.
	first    time.Time
	requests []steps.Request
	real     []latency
	// reportsCached says that some reply gave its cached tokens.
	reportsCached bool
}

func (e *engine) add(x *capture.Exchange) {
	if e.recording.Add(x); len(e.requests) == 0 {
		e.first = x.Start
	}
	e.reportsCached = e.reportsCached || x.Usage.Cached.Source != ""
	r := steps.Request{At: x.Start.Sub(e.first), Input: x.Usage.Input.Tokens, Output: x.Usage.Output.Tokens, Cached: x.Usage.Cached.Tokens}
	for _, event := range x.Reply.Events {
		r.Choices = max(r.Choices, min(int(event.Choice), len(x.Reply.Events))+1)
	}
	if x.Outcome != capture.OK {
		r.HangUp = max(measure.End(x), time.Microsecond)
	}
	e.requests, e.real = append(e.requests, r), append(e.real, latencyOf(x))
}

func (e *engine) heldOut(request int) bool { return request*checkParts/len(e.requests)%3 == 2 }

// fitted reports whether a time lies outside the held-out stretches.
func (e *engine) fitted(at time.Time) bool {
	next, _ := slices.BinarySearchFunc(e.requests, at.Sub(e.first), func(r steps.Request, at time.Duration) int {
		if r.At <= at {
			return -1
		}
		return 1
	})
	return !e.heldOut(max(next-1, 0))
}

// check fits a profile without the held-out stretches, and simulates the recorded
// arrivals on it. All are simulated, so that a stretch begins with the queue that it had.
func (e *engine) check(ctx context.Context, given steps.Limits) (steps.Check, error) {
	profile, err := e.recording.Fit(given, e.fitted)
	if refusal, ok := errors.AsType[*steps.Refusal](err); ok {
		err = &steps.Refusal{Kind: refusal.Kind, Reason: "with a third of the capture held out for the check, " + refusal.Reason}
	}
	if err != nil {
		return steps.Check{}, err
	}
	check := steps.Check{Figures: map[string]steps.Compared{}}
	var recorded, simulated latencies
	for x, err := range steps.Simulate(ctx, e.requests, profile, steps.Options{NoITL: true}) {
		if err != nil {
			return check, err
		}
		if i := int(x.Number); e.heldOut(i) {
			predicted := latencyOf(x)
			for figure, value := range e.real[i] {
				if value == none {
					predicted[figure] = none
				}
			}
			check.Requests++
			recorded.add(e.real[i])
			simulated.add(predicted)
		}
	}
	for _, figure := range render.PlanFigures {
		if was, predicted := recorded.of(figure), simulated.of(figure); was > 0 && predicted.Known() {
			check.Figures[figure.Key()] = steps.Compared{Real: float64(was), Predicted: float64(predicted)}
		}
	}
	return check, nil
}

// latencyFigures are those that a plan checks and gives a range.
var latencyFigures = [...]measure.Figure{measure.FigureTTFT, measure.FigureTPOT, measure.FigureE2EL}

// A latency holds one request's latencyFigures, or none for each that it lacks.
type latency [len(latencyFigures)]time.Duration

const none time.Duration = -1

func latencyOf(x *capture.Exchange) (l latency) {
	for i, figure := range latencyFigures {
		var ok bool
		if l[i], ok = figure.Of(x); !ok {
			l[i] = none
		}
	}
	return l
}

// latencies is the part of a summary that is quick to make, as it has no ITL.
type latencies [len(latencyFigures)]measure.Distribution

func (all *latencies) add(l latency) {
	for i, value := range l {
		if value != none {
			all[i].Add(value)
		}
	}
}

func (all *latencies) of(f render.PlanFigure) measure.Number {
	return f.Of(&all[slices.Index(latencyFigures[:], f.Figure)])
}
