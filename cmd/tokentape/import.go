package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job/workload"
)

type importFlags struct {
	source    sourceFlags
	output    outputFlags
	out       string
	anonymize bool
	keyFile   string
}

func newImportCommand() *cobra.Command {
	f := &importFlags{source: sourceFlags{keepLinks: true}}
	cmd := &cobra.Command{
		Use:   "import SOURCE... [-o TRACE]",
		Short: "Build the trace that replay would send, and describe it",
		Long: `Build the trace that replay would send, and describe its load: span, rate,
burstiness, lengths, sessions and what a prefix cache could hit. With -o the trace
is saved as one self-contained file of JSON Lines.

` + sourceHelp,
		Example: `  tokentape import ./capture --busiest 10m -o peak.jsonl.zst
  tokentape import ./capture --anonymize -o shareable.jsonl.zst
  tokentape import ./capture --scale 10 -o tenfold.jsonl.zst
  tokentape import sharegpt.json --conversations --request-rate 5 -o chat.jsonl
  tokentape import conversation_trace.jsonl --json -`,
		Args: needsSource,
		RunE: func(cmd *cobra.Command, sources []string) error { return f.run(cmd.Context(), sources) },
	}
	f.source.add(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.out, "out", "o", "", "save the trace to `FILE`, compressed if it ends in .zst or .gz; - is stdout")
	flags.StringVar(&f.output.json, "json", "", "write the description as JSON to `FILE`; - is stdout, in place of the table")
	flags.StringVar(&f.source.options.Model, "model", "", "the `name` to put in every request (default as recorded; for a dataset, chosen at replay)")
	flags.BoolVar(&f.anonymize, "anonymize", false, "keep only the shape of each request: no text, image or audio")
	addShapeKeyFile(flags, &f.keyFile)
	setHelp(cmd, "reference/traces.md", common("out json anonymize shape-key-file"),
		selectGroup, loadGroup, sessionGroup, requestGroup, datasetGroup, syntheticGroup, speechGroup)
	return cmd
}

func (f *importFlags) run(ctx context.Context, sources []string) (err error) {
	if err := f.check(sources); err != nil {
		return err
	}
	if f.anonymize {
		if f.source.options.ShapeKey, err = shapeKey(f.keyFile); err != nil {
			return err
		}
	}
	t, err := f.source.open(ctx, sources)
	if err != nil {
		return err
	}
	defer t.Close()
	description, err := workload.Describe(ctx, t)
	if err != nil {
		return err
	}
	table := description.Table
	switch f.out {
	case "":
	case toStdout:
		table = func(io.Writer) error { return description.Table(os.Stderr) }
		err = t.Write(ctx, os.Stdout)
	default:
		if err = t.WriteFile(ctx, f.out); err == nil {
			notef("Wrote %s", f.out)
		}
	}
	if err != nil {
		return err
	}
	return f.output.print(table, description.Object())
}

func (f *importFlags) check(sources []string) error {
	switch {
	case f.keyFile != "" && !f.anonymize:
		return usageErrorf("--shape-key-file is for --anonymize")
	case f.out != "" && f.out == f.output.json:
		return usageErrorf("-o and --json cannot both be %s", f.out)
	}
	for _, output := range [][2]string{{"-o", f.out}, {"--json", f.output.json}} {
		if err := checkOutput(output[0], output[1]); err != nil {
			return err
		}
		existing, _ := os.Stat(output[1])
		for _, source := range sources {
			if info, err := os.Stat(source); err == nil && os.SameFile(info, existing) {
				return usageErrorf("%s %s would replace a SOURCE; name another file", output[0], output[1])
			}
		}
	}
	return f.source.checkBurstiness()
}
