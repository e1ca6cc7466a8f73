package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
)

func newReportCommand() *cobra.Command {
	var selection selectFlags
	var output outputFlags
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
			limits, err := output.parse()
			if err != nil {
				return err
			}
			return job.Summarize(cmd.Context(), locations, selection.query(), limits, func(result *job.Result) error {
				return output.printResult(strings.Join(locations, " "), result, render.Options{})
			})
		},
	}
	selection.add(cmd)
	output.addGoodput(cmd.Flags())
	output.addFiles(cmd.Flags())
	return cmd
}
