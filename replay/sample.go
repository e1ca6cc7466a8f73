package replay

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/engine"
)

// Past maxSamples a run keeps every other one and samples half as often.
const maxSamples = 2048

// sampleEngine adds readings of the engine's metrics to the run until ctx ends.
func (a *activeRun) sampleEngine(ctx context.Context) {
	every, asked, missed := engine.SampleEvery, 0, 0
	engine.Sample(ctx, a.origin, a.meter.Read, func(reading capture.EngineSample, err error) time.Duration {
		if asked++; err != nil {
			missed++
			return every
		}
		a.update(func(run *capture.Run) {
			if len(run.Engine) == maxSamples {
				run.Engine, every = everyOther(run.Engine), 2*every
			}
			run.Engine = append(run.Engine, reading)
		})
		return every
	})
	if missed > 0 {
		a.update(func(run *capture.Run) {
			run.Warnings = append(run.Warnings, missedReadingsWarning(missed, asked))
		})
	}
}

func missedReadingsWarning(missed, asked int) string {
	return fmt.Sprintf("%d of %s of the engine's metrics failed.", missed, english.Plural(asked, "reading", ""))
}

func everyOther(samples []capture.EngineSample) []capture.EngineSample {
	kept := make([]capture.EngineSample, 0, len(samples))
	for i := 0; i < len(samples); i += 2 {
		kept = append(kept, samples[i])
	}
	return kept
}
