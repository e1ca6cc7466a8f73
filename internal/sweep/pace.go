package sweep

import (
	"iter"
	"math"
	"time"

	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/replay/trace"
)

// retime returns the first n requests of t at the pattern's times.
func retime(t *trace.Trace, n int, pattern arrival.Pattern) (*trace.Trace, error) {
	times, err := pattern.Times(n)
	if err != nil {
		return nil, err
	}
	return trace.New(func(yield func(*trace.Request, error) bool) {
		next, stop := iter.Pull(times)
		defer stop()
		for r, err := range t.Requests() {
			at, more := next()
			if !more {
				return
			}
			if err == nil {
				r.At = at
			}
			if !yield(r, err) {
				return
			}
		}
	}, t.Warnings()...)
}

// meanRate returns the requests a second of a timed trace.
func meanRate(t *trace.Trace) float64 { return float64(t.Len()) / t.Period().Seconds() }

// dueWithin counts the requests of the looped trace that a step sends.
func dueWithin(t *trace.Trace, speed float64, duration time.Duration) (int, error) {
	covered, period := float64(duration)*speed, float64(t.Period())
	n := int(covered/period) * t.Len()
	for r, err := range t.Requests() {
		if err != nil || float64(r.At) >= math.Mod(covered, period) {
			return n, err
		}
		n++
	}
	return n, nil
}
