package main

import (
	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job"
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
		RunE: func(cmd *cobra.Command, locations []string) error {
			return job.Verify(cmd.Context(), cmd.OutOrStdout(), locations, notef)
		},
	}
	setHelp(cmd, "reference/captures.md")
	return cmd
}
