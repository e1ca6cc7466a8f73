// Package bench does the job of `vllm bench serve`: it picks the prompts that
// vLLM's client would, sends them through replay, and writes its result file.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// A Benchmark is a load that is ready to be sent.
type Benchmark struct {
	// Options has the model and the tokenizer filled in.
	Options
	Trace *trace.Trace

	engine *engine.Client
	// first is the request that tests and warms the engine.
	first *trace.Trace
	caps  *capCheck
	// queues has those of measure.QueueFigures that are to be shown.
	queues map[measure.Figure]*measure.Distribution
	// warnings go into the run's report.
	warnings  []string
	spool     *load.Spool
	profiling bool
}

// newBenchmark finds the model and a tokenizer, and builds the requests. It sends no
// inference request. The caller closes the Benchmark.
func newBenchmark(ctx context.Context, client *engine.Client, o Options) (*Benchmark, error) {
	b := &Benchmark{Options: o, engine: client, queues: map[measure.Figure]*measure.Distribution{}}
	for _, figure := range o.Figures {
		if slices.Contains(measure.QueueFigures, figure) {
			b.queues[figure] = new(measure.Distribution)
		}
	}
	if b.ReadyWithin > 0 {
		if err := client.WaitReady(ctx, b.ReadyWithin); err != nil {
			return nil, err
		}
	}
	if b.Model == "" {
		listed, err := client.FirstModel(ctx)
		if err != nil {
			return nil, err
		}
		b.Model, b.ServedModel = cmp.Or(listed.Root, listed.ID), cmp.Or(b.ServedModel, listed.ID)
		b.Notef("Model: %s, the first that the engine lists", listed.ID)
	}
	b.ServedModel = cmp.Or(b.ServedModel, b.Model)

	counter, err := b.findCounter(ctx)
	if err != nil {
		return nil, err
	}
	if b.spool, err = load.NewSpool(nil); err != nil {
		return nil, err
	}
	prompts, err := b.choosePrompts(ctx, counter)
	if err == nil {
		err = b.buildTrace(ctx, prompts)
	}
	if err != nil {
		return nil, errors.Join(err, b.close(ctx))
	}
	return b, nil
}

func (b *Benchmark) warnf(format string, args ...any) {
	b.warnings = append(b.warnings, fmt.Sprintf(format, args...))
}

// warm sends the test request and the warm-ups, if any were asked for.
func (b *Benchmark) warm(ctx context.Context) error {
	if b.ReadyWithin > 0 {
		if err := b.awaitTestRequest(ctx); err != nil {
			return fmt.Errorf("no test request succeeded within %v: %w", b.ReadyWithin, err)
		}
	}
	if b.Warmups == 0 {
		return nil
	}
	succeeded, err := replay.Warm(ctx, b.first, b.Replay, b.Warmups)
	if err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	b.Notef("Warm-ups: %d of %d succeeded", succeeded, b.Warmups)
	return nil
}

func (b *Benchmark) awaitTestRequest(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, b.ReadyWithin)
	defer cancel()
	var failure error
	for {
		_, err := replay.Warm(ctx, b.first, b.Replay, 1)
		if err == nil {
			return nil
		}
		// The engine's last answer says more than our own deadline does.
		if ctx.Err() == nil || failure == nil {
			failure = err
		}
		if !pause.For(ctx, time.Second) {
			return failure
		}
	}
}

// send does the measured run. Like replay.Run, it returns what it recorded
// even with an error.
func (b *Benchmark) send(ctx context.Context) ([]capture.Run, error) {
	if b.Profile {
		if err := b.profiler(ctx, "/start_profile"); err != nil {
			return nil, err
		}
		b.profiling = true
	}
	o := b.Replay
	o.OnExchange = b.observe
	return replay.Run(ctx, b.Trace, o)
}

func (b *Benchmark) observe(x *capture.Exchange) {
	if b.caps != nil {
		b.caps.see(x)
	}
	for figure, values := range b.queues {
		if value, ok := figure.Of(x); ok {
			values.Add(value)
		}
	}
}

// addToSummary adds to the run's summary what only the benchmark kept track of.
func (b *Benchmark) addToSummary(s *measure.Summary) {
	s.Warnings = append(s.Warnings, b.caps.warnings()...)
	maps.Copy(s.Latency, b.queues)
}

// close stops the engine's profiler, even after Ctrl-C, since one left running
// slows whatever comes next. That can take minutes, so report the run first.
func (b *Benchmark) close(ctx context.Context) (err error) {
	if b.profiling {
		b.profiling = false
		b.Notef("Stopping the profiler")
		err = b.profiler(context.WithoutCancel(ctx), "/stop_profile")
	}
	return errors.Join(err, b.spool.Close())
}

func (b *Benchmark) profiler(ctx context.Context, route string) error {
	if err := b.engine.Within(b.Replay.Timeout).Post(ctx, route); err != nil {
		return fmt.Errorf("--profile: %w", err)
	}
	return nil
}
