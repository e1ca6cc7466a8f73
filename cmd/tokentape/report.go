package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
)

func newReportCommand() *cobra.Command {
	var selection selectFlags
	var sessions job.Sessions
	var output outputFlags
	var by string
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
  tokentape report s3://bucket/pods --json - | jq .p99_ttft_ms`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, locations []string) error {
			limits, err := output.parse()
			if err != nil {
				return err
			}
			return job.Summarize(cmd.Context(), locations, selection.selection(sessions), strings.TrimSpace(by), limits, func(result *job.Result) error {
				return output.printResult(strings.Join(locations, " "), result, render.Options{})
			})
		},
	}
	selection.add(cmd)
	cmd.Flags().StringVar(&by, "by", "", "add the figures for each value of this `field`: a label, a key of export, or hour; numbers go into ranges")
	addSessionFlags(cmd, &sessions)
	output.addGoodput(cmd.Flags())
	output.addFiles(cmd.Flags())
	return cmd
}
