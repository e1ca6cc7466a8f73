package engine

import (
	"context"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/pause"
)

// SampleEvery is the usual time between two readings of an engine's metrics.
const SampleEvery = time.Second

// Sample calls read from the time first until ctx ends, one call at a time. It passes
// each reading with its time, or the failure, to take, which returns the time
// between readings from then on.
func Sample(ctx context.Context, first time.Time, read func(context.Context) (capture.EngineSample, error), take func(capture.EngineSample, error) time.Duration) {
	for next := first; pause.Until(ctx, next); {
		reading, err := read(ctx)
		if ctx.Err() != nil {
			return
		}
		reading.At = time.Now()
		every := take(reading, err)
		// A slow answer skips the readings that it overran.
		next = next.Add((time.Since(next)/every + 1) * every)
	}
}
