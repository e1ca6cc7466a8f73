package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
)

func newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify CAPTURE...",
		Short: "Check every stored byte of a capture",
		Long: `Read every exchange and body of a capture, and check them and each sealed
segment against their checksums. For each damaged file, print its name and what
was lost, and exit with status 1. The capture may be in use, and is not changed.`,
		Example: `  tokentape verify ./capture
  tokentape verify s3://tapes/chat`,
		Args: cobra.MinimumNArgs(1),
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
			verdict := "intact"
			for _, d := range r.Damage() {
				verdict = "readable"
				fmt.Fprintln(cmd.OutOrStdout(), render.Printable(d.String()))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s of %s in %s\n", verdict,
				english.Plural(exchanges, "exchange", ""), english.Plural(len(r.Runs()), "run", ""), english.Plural(segments, "segment", ""))
			return damageError(r)
		},
	}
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
	}
}

func damageError(r *job.Capture) error {
	if n := len(r.Damage()); n > 0 {
		return fmt.Errorf("found damage in %s", english.Plural(n, "file", ""))
	}
	return nil
}
