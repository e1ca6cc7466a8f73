package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/replay"
)

// Output says what becomes of a benchmark's run.
type Output struct {
	// Capture is the folder or s3:// prefix that keeps the run. Empty keeps nothing.
	Capture string
	Goodput measure.Limits
	// Heading gets the lines that vLLM prints before it sends.
	Heading io.Writer
	// Report is called if anything was measured, also after Ctrl-C.
	Report func(*Benchmark, *job.Result) error
}

// Run prepares a benchmark, warms the engine, and does the measured run.
func Run(ctx context.Context, client *engine.Client, o Options, to Output) error {
	var closeErr error
	j := job.Job{Out: to.Capture, Temporary: true, SkipAnswers: true}
	err := j.Run(ctx, o.Replay, func(sending replay.Options) (bool, error) {
		o.Replay = sending
		b, err := newBenchmark(ctx, client, o)
		if err != nil {
			return false, err
		}
		// Kept apart, so that Ctrl-C does not hide a profiler that was left running.
		defer func() { closeErr = b.close(ctx) }()
		if err := b.warm(ctx); err != nil {
			return false, err
		}
		fmt.Fprint(to.Heading, b.heading())
		runs, err := b.send(ctx)
		return j.Report(sending.Out, runs, err, to.Goodput, func(result *job.Result) error {
			b.addToSummary(result.Summary)
			return to.Report(b, result)
		})
	})
	return errors.Join(err, closeErr)
}

// heading returns the lines that vLLM prints before it sends.
func (b *Benchmark) heading() string {
	a, process, limit := b.Arrivals, "Gamma distribution", "None"
	traffic := "Traffic request rate: " + pythonFloat(a.Rate)
	if a.Ramp != "" {
		traffic = fmt.Sprintf("Traffic ramp-up strategy: %s, from %.0f to %.0f RPS", a.Ramp, a.Rate, a.EndRate)
	}
	if a.Burstiness == 1 {
		process = "Poisson process"
	}
	if b.Replay.MaxConcurrency > 0 {
		limit = strconv.Itoa(b.Replay.MaxConcurrency)
	}
	return fmt.Sprintf("%s\nBurstiness factor: %s (%s)\nMaximum request concurrency: %s\n", traffic, pythonFloat(a.Burstiness), process, limit)
}
