package sweep

import (
	"context"
	"errors"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/replay"
)

const (
	drainTimeout = time.Minute
	drainPoll    = 200 * time.Millisecond
)

// probe sends each engine a request that is not counted, and returns how long the last took.
// Its failure is no error, since a trace may well open with a bad request.
func (s *sweeper) probe(ctx context.Context) (took time.Duration, err error) {
	o := s.Replay
	o.OnExchange = func(x *capture.Exchange) {
		if x.Outcome == capture.OK {
			took = measure.End(x)
		}
	}
	if _, err = s.warm(ctx, s.trace, o, 1+len(o.Replicas)); errors.Is(err, replay.ErrFailed) {
		err = nil
	}
	return took, err
}

// drain waits until the engine has finished the previous step's requests. Some
// engines keep working on cancelled ones, and a probe queues behind those.
func (s *sweeper) drain(ctx context.Context) error {
	if _, err := s.probe(ctx); err != nil || s.Engine == nil || s.drainTimedOut {
		return err
	}
	meter, err := s.Engine.Meters(ctx)
	if err != nil {
		return ctx.Err()
	}
	positive := func(v *float64) bool { return v != nil && *v > 0 }
	for deadline := time.Now().Add(drainTimeout); time.Now().Before(deadline); {
		if now, err := meter.Read(ctx); err != nil || !positive(now.Waiting) && !positive(now.Running) {
			return ctx.Err()
		}
		pause.For(ctx, drainPoll)
	}
	s.drainTimedOut = true
	return nil
}
