package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job/demo"
)

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Record, replay, compare and plan against simulated engines",
		Long: `Record chat traffic through the proxy in front of a simulated engine, replay it
against a slower one, compare the two, and plan for three times the traffic. It
takes 10 to 15 seconds, needs no network, and leaves its captures and a report in
a new folder under ./runs.`,
		Example: "  tokentape demo",
		Args:    noArguments("takes no arguments"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := demo.Run(cmd.Context(), os.Stdout, notef, writeComparison)
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("the demo was interrupted; what it had recorded is under ./runs")
			}
			return err
		},
	}
	setHelp(cmd, "guides")
	return cmd
}
