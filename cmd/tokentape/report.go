package main

import (
	"context"
	"errors"
	"iter"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
)

func newReportCommand() *cobra.Command {
	var (
		selection selectFlags
		goodput   goodputFlag
		output    outputFlags
		page      htmlFlag
	)
	cmd := &cobra.Command{
		Use:   "report CAPTURE...",
		Short: "Print the latency and throughput of captures",
		Long: `Print the figures of what a proxy or a replay recorded, and warn of whatever
makes them misleading.

A CAPTURE is a folder, a segment file or an s3:// prefix, and may still be being
written. Several are read as one, so the figures of many pods or shards come from
their exchanges together.`,
		Example: `  tokentape report ./capture --html report.html
  tokentape report ./capture --since 1h --goodput ttft:500 tpot:50
  tokentape report s3://bucket/pods --json - | jq .p99_ttft_ms`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, locations []string) error {
			limits, err := goodput.limits()
			if err != nil {
				return err
			}
			if err := errors.Join(output.check(), page.check()); err != nil {
				return err
			}
			query := selection.query()
			reader, cleanup, err := openCapture(cmd.Context(), locations, query)
			if err != nil {
				return err
			}
			defer cleanup()
			summary, err := summarizeCapture(cmd.Context(), reader, query, limits)
			if err != nil {
				return err
			}
			if err := output.printSummary(summary, render.Options{}); err != nil {
				return err
			}
			return page.report(cmd.Context(), strings.Join(locations, " "), summary, reader, query, output.showErrors)
		},
	}
	selection.add(cmd)
	goodput.add(cmd.Flags())
	output.add(cmd)
	page.add(cmd)
	return cmd
}

// summarizeCapture measures what the query selects, and warns of damage. A
// command that reports after Ctrl-C passes a context without its cancellation.
func summarizeCapture(ctx context.Context, r *capture.Reader, q capture.Query, goodput measure.Limits) (*measure.Summary, error) {
	defer collectEarly()()
	summary, err := measure.Summarize(r.Runs(), readExchanges(ctx, r, q), measure.Options{Goodput: goodput, Query: q})
	if err != nil {
		return nil, err
	}
	summary.Warnings = append(measure.DamageWarnings(r.Damage()), summary.Warnings...)
	return summary, nil
}

// collectEarly keeps the heap near what is live until restore is called. Most of it
// is arrays of numbers, which cost the collector nothing to scan.
func collectEarly() (restore func()) {
	before := debug.SetGCPercent(30)
	return func() { debug.SetGCPercent(before) }
}

// readExchanges is r.Exchanges, read ahead on another core and ended by Ctrl-C.
func readExchanges(ctx context.Context, r *capture.Reader, q capture.Query) iter.Seq2[*capture.Exchange, error] {
	return measure.Ahead(ctx, r.Exchanges(q))
}
