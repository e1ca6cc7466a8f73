package sweep

import (
	"math"
	"time"

	"github.com/tokentape/tokentape/replay/trace"
)

// head returns the first n requests of t, so that a step does not pace a whole
// dataset to send a small part of it.
func head(t *trace.Trace, n int) (*trace.Trace, error) {
	if n >= t.Len() {
		return t, nil
	}
	return trace.New(func(yield func(*trace.Request, error) bool) {
		left := n
		for r, err := range t.Requests() {
			if left--; !yield(r, err) || left == 0 {
				return
			}
		}
	}, t.Warnings()...)
}

// meanRate returns the requests a second of a timed trace.
func meanRate(t *trace.Trace) float64 { return float64(t.Len()) / t.Period().Seconds() }

// dueWithin counts the requests of the looped trace that a step sends, from its
// first request on.
func dueWithin(t *trace.Trace, speed float64, duration time.Duration) (int, error) {
	covered, period := float64(duration)*speed, float64(t.Period())
	whole, n := int(covered/period)*t.Len(), 0
	var first time.Duration
	for r, err := range t.Requests() {
		if err != nil {
			return 0, err
		}
		if n == 0 {
			first = r.At
		}
		if float64(r.At-first) >= math.Mod(covered, period) {
			break
		}
		n++
	}
	return whole + n, nil
}
