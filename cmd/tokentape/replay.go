package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
)

type replayCommand struct {
	loadFlags
	shard  shardFlags
	follow followFlags
}

func newReplayCommand() *cobra.Command {
	c := new(replayCommand)
	cmd := &cobra.Command{
		Use:   "replay SOURCE... --base-url URL",
		Short: "Send recorded traffic or a dataset to an engine, and measure it",
		Long: `Send each request of the sources at its time, whether or not the engine keeps up,
keep the replies as a capture and print their figures. Bodies go byte for byte
unless a flag edits them. Ctrl-C stops sending and reports what was measured.

` + sourceHelp,
		Example: `  tokentape replay ./capture --base-url http://127.0.0.1:8000
  tokentape replay ./capture --base-url http://127.0.0.1:8000 --pin-output --runs 3 --out ./base
  tokentape replay ./capture --base-url http://127.0.0.1:8000 --pin-output --users 200 --duration 10m
  tokentape replay sharegpt.json --base-url http://127.0.0.1:8000 --conversations --request-rate 2 --duration 5m
  tokentape replay ./capture --base-url http://127.0.0.1:8001 --follow --delay 30s --out ./candidate
  srun -n 8 tokentape replay trace.jsonl.zst --base-url http://gpu1:8000 --shard auto --out /shared/run`,
		Args: needsSource,
		RunE: func(cmd *cobra.Command, sources []string) error { return c.run(cmd.Context(), sources) },
	}
	c.add(cmd, loadUsage{
		speed:    "divide the trace's times and pauses by `X`",
		duration: "loop or cut the trace to send for this long, and then wait for the replies (default the trace once)",
		cache:    "leave the engine's prefix cache, make each run cold with a salt, or call its reset route (default keep; salt with several runs, unless --greedy)",
	})
	cmd.Flags().IntVar(&c.options.Runs, "runs", 1, "send the trace `N` times, so that compare can see the noise between runs")
	cmd.Flags().BoolVar(&c.options.Greedy, "greedy", false, "ask for temperature 0 and a fixed seed, so that compare can match answers word for word")
	c.follow.add(cmd)
	c.shard.add(cmd)
	setHelp(cmd, "reference/replay.md", common("base-url pin-output runs out html"),
		loadGroup, sessionGroup, requestGroup, engineGroup, resultGroup, selectGroup, datasetGroup, syntheticGroup, speechGroup,
		flagGroup{"Live traffic", "follow delay"}, flagGroup{"Several processes", "shard shards run-id shard-timeout"})
	return cmd
}

func (c *replayCommand) run(ctx context.Context, sources []string) (err error) {
	if err := c.follow.check(sources, c.job.Out); err != nil {
		return err
	}
	if c.follow.on {
		return c.runFollow(ctx, sources[0])
	}
	if err := cmp.Or(atLeastOne(c.source.flags, "runs"), c.source.checkBurstiness()); err != nil {
		return err
	}
	if c.options.Shard, err = c.shard.resolve(c.job.Out, os.Getenv); err != nil {
		return err
	}
	t, err := c.open(ctx, sources)
	if err != nil {
		return err
	}
	defer t.Close()
	o := c.options
	if err := o.Check(t); err != nil {
		return &exitError{exitUsage, err}
	}
	if o.Users > 0 && c.source.options.Rate != 0 {
		return usageErrorf("--users sets the load by itself, so it does not go with --request-rate")
	}
	if o.Speed != 1 && t.Span() == 0 && !o.Conversations && !o.Sessions {
		return usageErrorf("every request of the trace is due at once, so --speed has no times to divide; pace it with --request-rate")
	}
	return c.job.Replay(ctx, t, o, c.limits, func(result *job.Result) error {
		shown := render.Options{MaxConcurrency: o.MaxConcurrency, RequestRate: c.source.options.Rate * o.Speed}
		return c.output.printResult(engineHost(o.BaseURL), result, shown)
	})
}
