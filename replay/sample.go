package replay

import (
	"context"
	"fmt"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/pause"
)

const (
	sampleEvery = time.Second
	// Past maxSamples a run keeps every other one and samples half as often.
	maxSamples = 2048
)

// sampleEngine adds readings of the engine's metrics to the run until ctx ends.
func (a *activeRun) sampleEngine(ctx context.Context) {
	every, asked, missed := sampleEvery, 0, 0
	for next := a.origin; pause.For(ctx, time.Until(next)); {
		reading, err := a.meter.Read(ctx)
		if ctx.Err() != nil {
			break
		}
		if asked++; err != nil {
			missed++
		} else {
			a.update(func(run *capture.Run) {
				if len(run.Engine) == maxSamples {
					run.Engine, every = everyOther(run.Engine), 2*every
				}
				reading.At = time.Now()
				run.Engine = append(run.Engine, reading)
			})
		}
		// A slow answer skips the readings that it overran.
		next = next.Add((time.Since(next)/every + 1) * every)
	}
	if missed > 0 {
		a.update(func(run *capture.Run) {
			run.Warnings = append(run.Warnings, fmt.Sprintf("%d of %d readings of the engine's metrics failed.", missed, asked))
		})
	}
}

func everyOther(samples []capture.EngineSample) []capture.EngineSample {
	kept := make([]capture.EngineSample, 0, len(samples))
	for i := 0; i < len(samples); i += 2 {
		kept = append(kept, samples[i])
	}
	return kept
}
