package main

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"syscall"

	"github.com/spf13/cobra"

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
		Short: "Print a capture's exchanges as JSON Lines",
		Long: `Print one exchange a line, in order of start, with its figures, chunk times and
bodies: text as text, anything else as base64. The output holds the prompts.

With --format mooncake, print a trace for other tools and simulators that has no
text: times, token counts and an id for each 512-token block of a prompt.

Of a damaged capture it prints what can be read, and exits with status 1.`,
		Example: `  tokentape export ./capture --since 15m | jq -r .request.body
  tokentape export ./capture --no-bodies --where 'ttft_ms>500' --where tenant=acme
  tokentape export s3://tapes/chat --format mooncake > trace.jsonl`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			mooncake := format == "mooncake"
			s := selection.selection(sessions)
			s.RequestBodies, s.ReplyBodies = mooncake || !noBodies, !mooncake && !noBodies
			r, err := job.Select(cmd.Context(), args, s)
			if err != nil {
				return err
			}
			defer r.Close()
			defer job.LowerGCPercent()()
			job.CatchSIGPIPE()
			unknown := 0
			write, exchanges := export.Lines, query.Filter(r.WithSessions(cmd.Context()), func(x *capture.Exchange) bool {
				if x.Session == "" && x.Dialect != "" {
					unknown++
				}
				return true
			})
			if mooncake {
				write, exchanges = writeMooncake, r.Read(cmd.Context())
			}
			written, err := write(cmd.OutOrStdout(), exchanges)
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
	addSessionFlags(cmd, &sessions)
	choiceVar(cmd, &format, "format", "what to print", "jsonl", "mooncake")
	cmd.Flags().BoolVar(&noBodies, "no-bodies", false, "leave out the bodies of requests and replies")
	return cmd
}

func writeMooncake(w io.Writer, exchanges iter.Seq2[*capture.Exchange, error]) (int, error) {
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
