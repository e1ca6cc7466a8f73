package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render/export"
)

func newExportCommand() *cobra.Command {
	var (
		selection selectFlags
		sessions  job.Sessions
		noBodies  bool
	)
	format := "jsonl"
	cmd := &cobra.Command{
		Use:   "export CAPTURE...",
		Short: "Print a capture's exchanges as JSON Lines, CSV or Parquet",
		Long: `Print one exchange a line, in order of start, with its figures, chunk times and
bodies: text as text, anything else as base64. The output holds the prompts.

With --format csv or parquet, print one flat row an exchange: a column for each
field of --where and each label, and no bodies.

With --format mooncake, print a trace for other tools and simulators that has no
prompts: times, token counts and an id for each 512-token block of a prompt. It also
carries each request's id, session and LABELS, which may name your customers. Before
you publish it, pipe it through jq -c 'del(.id, .session, .labels)'.

Of a damaged capture it prints what can be read, and exits with status 1.

` + captureHelp,
		Example: `  tokentape export ./capture --since 15m | jq -r .request.body
  tokentape export ./capture --no-bodies --where 'ttft_ms>500' --where tenant=acme
  tokentape export ./capture --format parquet > requests.parquet
  tokentape export s3://tapes/chat --format mooncake > trace.jsonl`,
		Args: needsCapture,
		RunE: func(cmd *cobra.Command, args []string) error {
			if format == "parquet" && term.IsTerminal(int(os.Stdout.Fd())) {
				return usageErrorf("Parquet is not for a terminal; add > FILE.parquet")
			}
			s := selection.selection(sessions)
			s.ReplyBodies = format == "jsonl" && !noBodies
			s.RequestBodies = s.ReplyBodies || format == "mooncake"
			r, err := job.Select(cmd.Context(), args, s)
			if err != nil {
				return err
			}
			defer r.Close()
			defer job.LowerGCPercent()()
			job.CatchSIGPIPE()
			unknown := 0
			exchanges := query.Filter(r.WithSessions(cmd.Context()), func(x *capture.Exchange) bool {
				if x.Session == "" && x.Dialect != "" {
					unknown++
				}
				return true
			})
			var written int
			switch out := cmd.OutOrStdout(); format {
			case "csv":
				written, err = writeTable(export.CSV, out, r.Read(cmd.Context()), exchanges)
			case "parquet":
				written, err = writeTable(export.Parquet, out, r.Read(cmd.Context()), exchanges)
			case "mooncake":
				written, err = writeMooncake(out, exchanges)
			default:
				written, err = export.Lines(out, exchanges)
			}
			if errors.Is(err, syscall.EPIPE) {
				return nil // the reader, such as head, has had enough
			}
			if err != nil {
				return fmt.Errorf("exporting: %w", err)
			}
			if written == 0 {
				notef("No exchange was exported.")
			}
			for _, warning := range r.SessionWarnings(unknown) {
				notef("%s", warning)
			}
			noteMissing(r.Capture, s.Query)
			for _, d := range r.Damage() {
				notef("%s", d)
			}
			return damageError(r.Capture)
		},
	}
	selection.add(cmd)
	addSessionFlags(cmd.Flags(), &sessions)
	choiceVar(cmd, &format, "format", "what to print, as described above", "jsonl", "csv", "parquet", "mooncake")
	cmd.Flags().BoolVar(&noBodies, "no-bodies", false, "leave out the bodies of requests and replies")
	setHelp(cmd, "reference/captures.md", common("format no-bodies"), selectGroup, sessionGroup)
	return cmd
}

// writeTable takes the columns from records, which are the exchanges without their sessions.
func writeTable(write func(io.Writer, []query.Field, query.Exchanges) (int, error), w io.Writer, records, exchanges query.Exchanges) (int, error) {
	columns, err := export.Columns(records)
	if err != nil {
		return 0, err
	}
	estimated := 0
	written, err := write(w, columns, query.Filter(exchanges, func(x *capture.Exchange) bool {
		if x.Usage.Input.Source == capture.Estimated || x.Usage.Output.Source == capture.Estimated {
			estimated++
		}
		return true
	}))
	if estimated > 0 && err == nil {
		notef("With a token count that is an estimate: %d of %d. --format jsonl says which, under token_sources.", estimated, written)
	}
	return written, err
}

func writeMooncake(w io.Writer, exchanges query.Exchanges) (int, error) {
	counts, err := export.Mooncake(w, exchanges)
	if counts.Skipped > 0 {
		notef("Left out for having failed, or having no prompt length or no output: %d.", counts.Skipped)
	}
	if counts.Estimated > 0 {
		notef("With a length that is an estimate: %d of %d.", counts.Estimated, counts.Written)
	}
	if counts.Unshared > 0 {
		notef("Sharing no block because the prompt was not kept: %d of %d.", counts.Unshared, counts.Written)
	}
	return counts.Written, err
}
