package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/store/s3"
)

const (
	// How many requests are listed without --slowest: by --sort, and by --watch.
	sortSlowest, watchSlowest = 10, 3
	// watchWindow is what --watch shows without --since.
	watchWindow = 5 * time.Minute
)

type reportCommand struct {
	flags     *pflag.FlagSet
	selection selectFlags
	sessions  job.Sessions
	output    outputFlags
	options   job.SummaryOptions
	watch     bool
}

func newReportCommand() *cobra.Command {
	c := new(reportCommand)
	cmd := &cobra.Command{
		Use:   "report CAPTURE...",
		Short: "Print the latency and throughput of captures",
		Long: `Print the figures of what a proxy or a replay recorded, and warn of whatever
makes them misleading.

` + captureHelp,
		Example: `  tokentape report ./capture --html report.html
  tokentape report ./capture --since 1h --goodput ttft:500 tpot:50
  tokentape report ./capture --where tenant=acme --by input_tokens
  tokentape report ./capture --slowest 10 --sort ttft_ms
  tokentape report ./capture --watch --since 15m
  tokentape report s3://bucket/pods --json - | jq .p99_ttft_ms`,
		Args: needsCapture,
		RunE: func(cmd *cobra.Command, locations []string) error { return c.run(cmd.Context(), locations) },
	}
	flags, o := cmd.Flags(), &c.options
	c.flags = flags
	flags.StringVar(&o.By, "by", "", "add the figures for each value of this `field`: a label, a key of export, or hour; numbers go into ranges")
	flags.IntVar(&o.Slowest, "slowest", 0, "list the `N` slowest requests, with their ids and where their time went (default none; 10 with --sort, 3 with --watch)")
	flags.StringVar(&o.Sort, "sort", "", "rank --slowest by this numeric `field`, such as ttft_ms or input_tokens (default e2el_ms)")
	flags.BoolVar(&c.watch, "watch", false, "redraw the last 5 minutes of a live capture, or as long as --since says, until Ctrl-C; --json - then prints a line for each frame")
	c.selection.add(cmd)
	addSessionFlags(flags, &c.sessions)
	c.output.addGoodput(flags)
	c.output.addFiles(flags)
	setHelp(cmd, "reference/report.md", common("by slowest sort watch"), selectGroup, resultGroup, sessionGroup)
	return cmd
}

func (c *reportCommand) run(ctx context.Context, locations []string) (err error) {
	o := &c.options
	o.By, o.Sort = strings.TrimSpace(o.By), strings.TrimSpace(o.Sort)
	if err := atLeastOne(c.flags, "slowest"); err != nil {
		return err
	}
	if o.Goodput, err = c.output.parse(); err != nil {
		return err
	}
	if c.watch {
		return c.runWatch(ctx, locations)
	}
	c.output.selection = c.selection.describe()
	if o.Sort != "" {
		o.Slowest = cmp.Or(o.Slowest, sortSlowest)
	}
	return job.Summarize(ctx, locations, c.selection.selection(c.sessions), *o, func(result *job.Result) error {
		return c.output.printResult(strings.Join(locations, " "), result, render.Options{Slowest: result.Slowest, Tail: result.Tail})
	})
}

func (c *reportCommand) runWatch(ctx context.Context, folders []string) error {
	w := job.Watch{Folders: folders, Selection: c.selection.selection(job.Sessions{}), Window: watchWindow, SummaryOptions: c.options}
	w.Slowest = cmp.Or(w.Slowest, watchSlowest)
	if !w.Since.IsZero() {
		w.Window = time.Since(w.Since).Round(time.Second)
	}
	err := refuseWith(c.flags, "watch", "shows only the latest figures; run report without --watch for it", "until", "html", "show-errors", "session-by", "find-sessions")
	switch {
	case err != nil:
		return err
	case c.output.json != "" && c.output.json != toStdout:
		return usageErrorf("with --watch, use --json -, which prints a line for each frame")
	case slices.ContainsFunc(folders, s3.Is):
		return usageErrorf("--watch needs the folder that is recorded in; for s3://, run report --since 5m")
	case w.Window <= 0:
		return usageErrorf("with --watch, --since must be at least 1s ago, such as 15m")
	}
	draw, every := frameWriter(c.output.json == toStdout)
	w.Every = every
	return w.Run(ctx, draw)
}
