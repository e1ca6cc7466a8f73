package main

import (
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tokentape/tokentape/internal/job"
)

func newExportCommand() *cobra.Command {
	var selection selectFlags
	export := job.Export{Format: job.JSONLines, Notef: notef}
	cmd := &cobra.Command{
		Use:   "export CAPTURE...",
		Short: "Print a capture's exchanges as JSON Lines, CSV or Parquet",
		Long: `Print one exchange a line, in order of start, with its figures, chunk times and
bodies: text as text, anything else as base64. The output holds the prompts.

With --format csv or parquet, print one flat row an exchange: a column for each
field of --where and each label, and no bodies.

With --format mooncake, print a trace for other tools and simulators that has no
prompts: times, token counts and an id for each 512-token block of a prompt. It also
carries each request's id, session and labels, which may name your customers. The last
example removes those, for a trace that you publish.

Of a damaged capture it prints what can be read, and exits with status 1.

` + captureHelp,
		Example: `  tokentape export ./capture --since 15m | jq -r .request.body
  tokentape export ./capture --no-bodies --where 'ttft_ms>500' --where tenant=acme
  tokentape export ./capture --format parquet > requests.parquet
  tokentape export s3://tapes/chat --format mooncake > trace.jsonl
  tokentape export ./capture --format mooncake | jq -c 'del(.id, .session, .labels)' > public.jsonl`,
		Args: needsCapture,
		RunE: func(cmd *cobra.Command, locations []string) error {
			if export.Format == job.Parquet && term.IsTerminal(int(os.Stdout.Fd())) {
				return usageErrorf("Parquet is not for a terminal; add > FILE.parquet")
			}
			export.Selection = selection.selection(export.Sessions)
			return export.Run(cmd.Context(), cmd.OutOrStdout(), locations)
		},
	}
	selection.add(cmd)
	addSessionFlags(cmd.Flags(), &export.Sessions)
	choiceVar(cmd, &export.Format, "format", "what to print, as described above", string(job.JSONLines), string(job.CSV), string(job.Parquet), string(job.Mooncake))
	cmd.Flags().BoolVar(&export.NoBodies, "no-bodies", false, "leave out the bodies of requests and replies")
	setHelp(cmd, "reference/captures.md", common("format no-bodies"), selectGroup, sessionGroup)
	return cmd
}
