package sweep

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/replay/trace"
)

// meanRate returns the requests a second of a timed trace.
func meanRate(t *trace.Trace) float64 { return float64(t.Len()) / t.Period().Seconds() }

// dueWithin counts the requests of the looped trace that a step sends, from its
// first request on.
func dueWithin(ctx context.Context, t *trace.Trace, speed float64, duration time.Duration) (int, error) {
	covered, period := float64(duration)*speed, float64(t.Period())
	whole, n := int(covered/period)*t.Len(), 0
	var first time.Duration
	for r, err := range t.Requests() {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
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

func paced(ctx context.Context, t *trace.Trace, most int, pattern arrival.Pattern) (*trace.Trace, error) {
	first, err := (*load.Trace)(t).Paced(ctx, most, pattern)
	return (*trace.Trace)(first), err
}
