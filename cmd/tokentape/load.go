package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// loadFlags are the flags that replay and sweep share.
type loadFlags struct {
	source  sourceFlags
	target  targetFlags
	goodput goodputFlag
	output  outputFlags
	page    htmlFlag
	job     job.Job
	// options holds the flags that go to replay as they are.
	options replay.Options
}

// loadUsage is the help of the flags whose default or reach depends on the command.
type loadUsage struct{ speed, duration, cache string }

func (l *loadFlags) add(cmd *cobra.Command, usage loadUsage) {
	flags, o := cmd.Flags(), &l.options
	flags.SortFlags = false
	l.job.Notef = notef
	l.target.add(cmd)
	flags.StringVar(&o.Model, "model", "", "put this `name` in every request (default the recorded one, else the first that the engine lists)")
	flags.Float64Var(&o.Speed, "speed", 1, usage.speed)
	durationVar(flags, &o.Duration, "duration", 0, usage.duration)
	flags.IntVar(&o.MaxConcurrency, "max-concurrency", 0, "keep at most `N` requests in flight (default no limit)")
	flags.BoolVar(&o.PinOutput, "pin-output", false, "make each reply as long as the recorded one")
	choiceVar(cmd, &o.Cache, "cache", usage.cache, string(replay.KeepCache), string(replay.SaltCache), string(replay.ResetCache))
	flags.BoolVar(&o.EngineMetrics, "engine-metrics", false, "sample the engine's queue, KV use and cache hits every second")
	flags.StringVar(&l.job.Out, "out", "", "add the runs to this `folder` or s3:// prefix (default a new folder under ./runs)")
	l.goodput.add(flags)
	l.output.add(cmd)
	l.page.add(cmd)
	l.source.add(cmd)
}

// withLoad checks the flags, and opens the sources for send.
func (l *loadFlags) withLoad(ctx context.Context, sources []string, send func(*trace.Trace, replay.Options, measure.Limits) error) error {
	o, err := l.replayOptions()
	if err != nil {
		return err
	}
	limits, err := l.goodput.limits()
	if err != nil {
		return err
	}
	if err := cmp.Or(l.output.check(), l.page.check()); err != nil {
		return err
	}
	t, cleanup, err := l.source.open(ctx, sources)
	if err != nil {
		return err
	}
	defer cleanup()
	o.CountTokens = t.TokenCounter()
	boundGarbage()
	return send(t, o, limits)
}

func (l *loadFlags) replayOptions() (replay.Options, error) {
	o := l.options
	switch {
	case !(o.Speed > 0):
		return o, usageErrorf("--speed must be above 0")
	case o.MaxConcurrency < 0:
		return o, usageErrorf("--max-concurrency cannot be negative")
	}
	target, err := l.target.options()
	o.BaseURL, o.Header, o.CAFile, o.Insecure, o.Timeout = target.BaseURL, target.Header, target.CAFile, target.Insecure, target.Timeout
	o.Conversations, o.OnProgress = l.source.conversations, newProgress().show
	if paced := l.source.options; paced.Rate > 0 {
		o.Settings = map[string]string{"request-rate": fmt.Sprint(paced.Rate), "burstiness": fmt.Sprint(paced.Burstiness)}
	}
	return o, err
}
