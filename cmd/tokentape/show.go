package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job"
)

func newShowCommand() *cobra.Command {
	var options job.ShowOptions
	var output outputFlags
	var full bool
	cmd := &cobra.Command{
		Use:   "show CAPTURE... ID",
		Short: "Print one request or session of a capture",
		Long: `Print a request's labels, prompt, answer and timeline, and where its time went.
For a session, print its tree of turns and sub-agents, with the gap before each.
The output holds prompts and answers.

ID is an exchange's RUN/NUMBER or a unique ending of it, an id that its client or
engine gave it, an id that compare prints, or a session's name or id.

` + captureHelp,
		Example: `  tokentape show ./capture 20260301T120000Z-k3v7q2m4xa/4711
  tokentape show ./capture /4711 --tree
  tokentape show ./capture chatcmpl-8f3a --json - | jq .why`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 || strings.TrimSpace(args[len(args)-1]) == "" {
				return usageErrorf("name a capture and then an id; `tokentape report CAPTURE --slowest 10` prints some")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := output.parse(); err != nil {
				return err
			}
			last := len(args) - 1
			shown, err := job.Show(cmd.Context(), args[:last], strings.TrimSpace(args[last]), options)
			if err != nil {
				return err
			}
			return output.print(func(w io.Writer) error { return shown.Text(w, full) }, shown.Object())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Tree, "tree", false, "print the session that the request is part of")
	flags.BoolVar(&full, "full", false, "print long prompts and answers whole, and the tools on offer")
	addSessionBy(flags, &options.SessionBy)
	flags.StringVar(&output.json, "json", "", "write it all as JSON to `FILE`; - is stdout, in place of the text")
	setHelp(cmd, "reference/report.md")
	return cmd
}
