package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

type replayCommand struct {
	loadFlags
	shard shardFlags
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
  tokentape replay sharegpt.json --base-url http://127.0.0.1:8000 --conversations --request-rate 2 --duration 5m
  srun -n 8 tokentape replay trace.jsonl.zst --base-url http://gpu1:8000 --shard auto --out /shared/run`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, sources []string) error { return c.run(cmd.Context(), sources) },
	}
	c.add(cmd, loadUsage{
		speed:    "divide the trace's times by `X`",
		duration: "loop or cut the trace to send for this long",
		cache:    "leave the engine's prefix cache, make each run cold with a tag in the prompts, or call its reset route (default keep; salt with several runs)",
	})
	cmd.Flags().IntVar(&c.options.Runs, "runs", 1, "send the trace `N` times, so that compare can see the noise between runs")
	c.shard.add(cmd)
	return cmd
}

func (c *replayCommand) run(ctx context.Context, sources []string) (err error) {
	if c.options.Runs < 1 {
		return usageErrorf("--runs must be at least 1")
	}
	if err := c.source.checkBurstiness(); err != nil {
		return err
	}
	if c.options.Shard, err = c.shard.resolve(c.out, os.Getenv); err != nil {
		return err
	}
	c.source.keepLinks = c.options.Shard != nil
	return c.withLoad(ctx, sources, func(t *trace.Trace, o replay.Options, limits measure.Limits, to *out) (kept bool, err error) {
		if err := o.Check(t); err != nil {
			return false, &exitError{exitUsage, err}
		}
		if o.Speed != 1 && t.Span() == 0 && !o.Conversations {
			return false, usageErrorf("every request of the trace is due at once, so --speed has no times to divide; pace it with --request-rate")
		}
		if s := o.Shard; s != nil {
			if to.Prefix != nil {
				s.Meeting = to.Prefix
			}
			notef("Shard %d of %d: waiting for the others as %s in %s", s.Index, s.Count, s.RunID, to.location)
		}
		notef("Sending %s to %s", describeLoad(t, o), o.BaseURL)
		runs, err := replay.Run(ctx, t, o)
		if len(runs) == 0 {
			return false, err
		}
		if o.Shard != nil {
			notef("These figures are of this shard alone. For all of them: tokentape report %s", to.location)
		}
		summary, readErr := summarizeRuns(to.dir, runs, limits)
		if readErr != nil {
			return true, errors.Join(err, readErr)
		}
		if errors.Is(err, context.Canceled) {
			if summary.Exchanges() == 0 {
				return false, err
			}
			notef("Interrupted; these are the figures so far")
			err = nil
		}
		shown := render.Options{MaxConcurrency: o.MaxConcurrency, RequestRate: c.source.options.Rate * o.Speed}
		return true, errors.Join(err, c.output.printSummary(summary, shown),
			c.page.runs(engineHost(o.BaseURL), summary, to.dir, c.output.showErrors), replayStatus(summary))
	})
}

func describeLoad(t *trace.Trace, o replay.Options) string {
	text := strconv.Itoa(t.Len()) + " requests"
	switch seconds := t.Span().Seconds() / o.Speed; {
	case o.Duration > 0:
		text += ", looped or cut to " + o.Duration.String() + ","
	case seconds > 0:
		text += fmt.Sprintf(" over %.1f s", seconds)
	case o.MaxConcurrency == 0:
		text += " at once"
	}
	if o.MaxConcurrency > 0 {
		text += fmt.Sprintf(" (at most %d at a time)", o.MaxConcurrency)
	}
	return text
}

// summarizeRuns measures the runs that a command has just added to a folder,
// and nothing else that is in it.
func summarizeRuns(dir string, runs []capture.Run, goodput measure.Limits) (*measure.Summary, error) {
	r, err := capture.Open(dir)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var q capture.Query
	runs = slices.Clone(runs)
	for i := range runs {
		// The other shards are not missing, only not asked for.
		q.Runs, runs[i].Shard = append(q.Runs, runs[i].ID), nil
	}
	return measure.Summarize(runs, r.Exchanges(q), measure.Options{Goodput: goodput})
}

// replayStatus returns an error if requests were sent and none succeeded.
func replayStatus(s *measure.Summary) error {
	if s.Exchanges() > 0 && s.Completed == 0 {
		return fmt.Errorf("none of the %d requests succeeded", s.Exchanges())
	}
	return nil
}
