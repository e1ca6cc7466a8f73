package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// loadFlags are the flags that replay and sweep share.
type loadFlags struct {
	source  sourceFlags
	target  targetFlags
	output  outputFlags
	scoring scoringFlags
	job     job.Job
	// options holds the flags that go to replay unchanged, until open completes it.
	options   replay.Options
	extraBody string
	// open sets these.
	engine engine.Replicas
	limits measure.Limits
}

const (
	extraBodyUsage     = "set the fields of this `JSON` object in each request, over any others; null removes one"
	engineMetricsUsage = "sample the engine's queue, KV use and cache hits every second"
)

// loadUsage is the help of the flags whose default or reach depends on the command.
type loadUsage struct{ speed, duration, cache string }

func (l *loadFlags) add(cmd *cobra.Command, usage loadUsage) {
	flags, o := cmd.Flags(), &l.options
	l.job.Notef = notef
	l.target.add(cmd)
	choiceVar(cmd, &o.Engine, "engine", "the `kind` of engine: "+strings.Join(dialect.EngineNames(), ", ")+" (default asked of the engine; a gateway is other)", dialect.EngineNames()...)
	flags.StringVar(&o.Endpoint, "endpoint", "", "send the requests of this `path`'s API there; a path of no known API takes all inference requests (default their own paths)")
	flags.StringVar(&l.extraBody, "extra-body", "", extraBodyUsage)
	flags.StringVar(&o.Model, "model", "", "put this `name` in every request (default the recorded one, else the first that the engine lists)")
	flags.Float64Var(&o.Speed, "speed", 1, usage.speed)
	durationVar(flags, &o.Duration, "duration", 0, usage.duration)
	flags.IntVar(&o.MaxConcurrency, "max-concurrency", 0, "keep at most `N` requests in flight; the wait for a slot is in lag, not in TTFT (default no limit)")
	flags.BoolVar(&o.PinOutput, "pin-output", false, "make each reply as long as the recorded one")
	choiceVar(cmd, &o.Cache, "cache", usage.cache, string(replay.KeepCache), string(replay.SaltCache), string(replay.ResetCache))
	flags.BoolVar(&o.EngineMetrics, "engine-metrics", false, engineMetricsUsage)
	flags.StringVar(&l.job.Out, "out", "", "add the runs to the capture in this `folder` or s3:// prefix (default a new folder under ./runs)")
	l.scoring.add(cmd)
	l.output.addGoodput(flags)
	l.output.addFiles(flags)
	l.source.add(cmd)
}

// check completes what does not depend on the sources.
func (l *loadFlags) check(ctx context.Context) (err error) {
	o := &l.options
	switch {
	case !(o.Speed > 0):
		return usageErrorf("--speed must be above 0")
	case o.MaxConcurrency < 0:
		return usageErrorf("--max-concurrency cannot be negative")
	}
	if o.ExtraBody, err = jsonObject("extra-body", l.extraBody); err != nil {
		return err
	}
	if o.Endpoint != "" {
		o.Endpoint = endpointUnder(l.target.baseURL(), o.Endpoint)
	}
	if l.engine, err = l.target.apply(o); err != nil {
		return err
	}
	l.output.selection = l.source.selection.describe()
	if l.limits, err = l.output.parse(); err != nil {
		return err
	}
	return l.scoring.apply(ctx, o, l.engine[0], l.source.options.Tokenizer, o.Model)
}

// open checks the flags, and returns the sources' trace for the caller to close.
func (l *loadFlags) open(ctx context.Context, sources []string) (t *trace.Trace, err error) {
	o := &l.options
	if err := l.check(ctx); err != nil {
		return nil, err
	}
	// Even an open loop needs them: for sessions, shards, and to say which turns left early.
	l.source.keepLinks = true
	if t, err = l.source.open(ctx, sources); err != nil {
		return nil, err
	}
	o.Conversations, o.CountTokens, o.OnProgress = l.source.conversations, t.TokenCounter(), newProgress().show
	o.Sessions, o.Users = l.source.sessions, t.Users()
	if paced := l.source.options; paced.Rate > 0 {
		o.Settings = settings.Settings{Load: settings.Load{RequestRate: paced.Rate, Burstiness: paced.Burstiness}}.Map()
	}
	limitHeapGrowth()
	return t, nil
}
