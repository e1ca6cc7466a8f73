package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay/trace"
)

// followFlags make replay send a capture as it is recorded.
type followFlags struct {
	on    bool
	delay time.Duration
	flags *pflag.FlagSet
}

// notWithFollow lists the flags that --follow refuses, by the reason.
var notWithFollow = []struct {
	reason string
	flags  []string
}{
	{"sends each request at its own time", []string{"speed", "request-rate", "burstiness", "max-gap", "sessions", "conversations"}},
	{"sends each request once", []string{"runs", "scale", "users", "no-oversample", "seed"}},
	{"takes the traffic from now until Ctrl-C or --duration", []string{"since", "until", "busiest", "num-prompts"}},
	{"runs as one process, and --where can split the traffic among several", []string{"shard", "shards", "run-id", "shard-timeout"}},
	{"reads a capture and no dataset", []string{
		"format", "backend", "output-len", "audio-language", "prompt-field", "hf-subset", "hf-split", "input-len",
		"random-range-ratio", "random-prefix-len", "prefix-repetition-prefix-len", "prefix-repetition-num-prefixes",
	}},
}

func (f *followFlags) add(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.flags.BoolVar(&f.on, "follow", false, "send the requests that a proxy is recording in the SOURCE folder, until Ctrl-C or --duration; --max-concurrency is then 4096 by default")
	durationVar(f.flags, &f.delay, "delay", 30*time.Second, "with --follow, send each request this long after its recorded time; make it a second longer than your longest replies")
}

func (f *followFlags) check(sources []string, out string) error {
	if !f.on {
		if f.flags.Changed("delay") {
			return usageErrorf("--delay needs --follow")
		}
		return nil
	}
	for _, refused := range notWithFollow {
		if err := refuseWith(f.flags, "follow", refused.reason, refused.flags...); err != nil {
			return err
		}
	}
	if len(sources) > 1 {
		return usageErrorf("--follow takes one folder; several proxies may record in it, or in folders below it")
	}
	if err := load.CheckFollowed(sources[0], cmp.Or(out, "runs")); err != nil {
		return &exitError{exitUsage, err}
	}
	return nil
}

func (c *replayCommand) runFollow(ctx context.Context, dir string) error {
	if err := cmp.Or(c.source.check([]string{dir}), c.check(ctx)); err != nil {
		return err
	}
	source, o, progress := c.source.options, c.options, newProgress()
	source.Select, source.Where = c.source.selection.query(), c.source.selection.where.texts
	progress.endless, o.OnProgress = o.Duration == 0, progress.show
	limitHeapGrowth()
	err := c.job.Follow(ctx, dir, c.follow.delay, source, o, c.limits, func(result *job.Result) error {
		return c.output.printResult(engineHost(o.BaseURL), result, render.Options{MaxConcurrency: o.MaxConcurrency})
	})
	if errors.Is(err, trace.ErrUnusedOption) {
		return &exitError{exitUsage, err}
	}
	return err
}
