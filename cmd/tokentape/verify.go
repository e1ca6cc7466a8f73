package main

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify CAPTURE...",
		Short: "Check every stored byte of a capture",
		Long: `Read every exchange and body of a capture, and check them and each sealed
segment against their checksums. For each damaged file, print its name and what
was lost, and exit with status 1. A capture that lost bodies, times or exchanges
while it was recorded is called incomplete, and the status is 0. The capture is
not changed.

` + captureHelp,
		Example: `  tokentape verify ./capture
  tokentape verify s3://tapes/chat`,
		Args: needsCapture,
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := job.Open(cmd.Context(), args, capture.Query{})
			if err != nil {
				return err
			}
			defer r.Close()
			segments, exchanges, err := r.Verify(cmd.Context())
			if err != nil {
				return fmt.Errorf("verifying: %w", err)
			}
			noteMissing(r, capture.Query{})
			lost, err := measure.CountLosses(r.Selected(cmd.Context()))
			if err != nil {
				return fmt.Errorf("verifying: %w", err)
			}
			verdict := "intact"
			if lost != (measure.Losses{}) {
				verdict = "incomplete"
				fmt.Fprintf(cmd.OutOrStdout(), "lost while recording: %s, %s, the later times of %s\n", english.Plural(lost.RequestBodies, "request body", "request bodies"),
					english.Plural(lost.ReplyBodies, "reply body", "reply bodies"), english.Plural(lost.Times, "reply", "replies"))
			}
			if slices.ContainsFunc(r.Runs(), func(run capture.Run) bool { return run.Dropped > 0 }) {
				verdict = "incomplete"
			}
			for _, d := range r.Damage() {
				verdict = "readable"
				fmt.Fprintln(cmd.OutOrStdout(), render.Printable(d.String()))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s of %s in %s\n", verdict,
				english.Plural(exchanges, "exchange", ""), english.Plural(len(r.Runs()), "run", ""), english.Plural(segments, "segment", ""))
			return damageError(r)
		},
	}
	setHelp(cmd, "reference/captures.md")
	return cmd
}

// noteMissing reports the exchanges that were dropped while recording, or whose
// segments were deleted.
func noteMissing(r *job.Capture, q capture.Query) {
	if missing := measure.Missing(r.Runs(), q); missing > 0 {
		notef("Missing: %s of segments that were deleted, by retention or by hand, or left out.", english.Plural(int(missing), "exchange", ""))
	}
	for _, run := range r.Runs() {
		if run.Dropped > 0 {
			notef("Run %s could not store %s.", run.ID, english.Plural(int(run.Dropped), "exchange", ""))
		}
		if run.WebSockets > 0 {
			notef("Run %s relayed %s, whose traffic is not recorded.", run.ID, english.Plural(int(run.WebSockets), "WebSocket", ""))
		}
	}
}

func damageError(r *job.Capture) error {
	if n := len(r.Damage()); n > 0 {
		return fmt.Errorf("found damage in %s", english.Plural(n, "file", ""))
	}
	return nil
}
