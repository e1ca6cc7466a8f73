package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
)

// defaultSlowest is how many requests --sort lists without --slowest.
const defaultSlowest = 10

func newReportCommand() *cobra.Command {
	var selection selectFlags
	var sessions job.Sessions
	var output outputFlags
	var options job.SummaryOptions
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
  tokentape report ./capture --where tenant=acme --by input_tokens
  tokentape report ./capture --slowest 10 --sort ttft_ms
  tokentape report s3://bucket/pods --json - | jq .p99_ttft_ms`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, locations []string) error {
			limits, err := output.parse()
			if err != nil {
				return err
			}
			options.Goodput, options.By, options.Sort = limits, strings.TrimSpace(options.By), strings.TrimSpace(options.Sort)
			if cmd.Flags().Changed("slowest") && options.Slowest < 1 {
				return usageErrorf("--slowest must be at least 1")
			}
			if options.Sort != "" {
				options.Slowest = cmp.Or(options.Slowest, defaultSlowest)
			}
			return job.Summarize(cmd.Context(), locations, selection.selection(sessions), options, func(result *job.Result) error {
				return output.printResult(strings.Join(locations, " "), result, render.Options{Slowest: result.Slowest, Tail: result.Tail})
			})
		},
	}
	selection.add(cmd)
	cmd.Flags().StringVar(&options.By, "by", "", "add the figures for each value of this `field`: a label, a key of export, or hour; numbers go into ranges")
	cmd.Flags().IntVar(&options.Slowest, "slowest", 0, "list the `N` slowest requests, with their ids and where their time went")
	cmd.Flags().StringVar(&options.Sort, "sort", "", "rank --slowest by this numeric `field`, such as ttft_ms or input_tokens (default e2el_ms)")
	addSessionFlags(cmd, &sessions)
	output.addGoodput(cmd.Flags())
	output.addFiles(cmd.Flags())
	return cmd
}
