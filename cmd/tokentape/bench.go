package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job/bench"
)

func newBenchCommand() *cobra.Command {
	var flags benchFlags
	cmd := &cobra.Command{
		Use:   "bench [serve]",
		Short: "Benchmark an engine on a dataset, with the flags of vllm bench serve",
		Long: `Bench takes the flags of "vllm bench serve", and the audio flags of
"fib benchmark". It sends the same requests, prints the same table and writes
the same result file, but measures by tokentape's definitions. docs/bench.md
lists each difference.

The engine's key comes from OPENAI_API_KEY or --header, and the Hub's from
HF_TOKEN. A capture of the run is kept only with --out.`,
		Example: `  tokentape bench --num-prompts 200 --request-rate 10
  tokentape bench --model Qwen/Qwen3-8B --dataset-name sharegpt --dataset-path ShareGPT.json --save-result
  tokentape bench --backend openai-audio --audio-dataset-name edinburghcstr/ami \
    --audio-dataset-config ihm --audio-dataset-split test --num-of-req 500`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && args[0] == "serve" {
				args = args[1:]
			}
			if len(args) > 0 {
				return fmt.Errorf("unexpected %q: bench takes only flags, and stands in for `vllm bench serve` alone", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return runBench(cmd.Context(), &flags) },
	}
	flags.add(cmd)
	return cmd
}

func runBench(ctx context.Context, f *benchFlags) (err error) {
	options, err := f.options()
	if err != nil {
		return err
	}
	report, err := f.report.options(&options)
	if err != nil {
		return err
	}
	client, err := f.target.engine()
	if err != nil {
		return err
	}
	dir, finish, err := openBenchOut(ctx, f.out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, finish()) }()
	options.Replay.Out, options.Figures = dir, report.table.Figures

	b, err := bench.Prepare(ctx, client, options)
	if err != nil {
		return beforeMeasuring(ctx, err)
	}
	defer func() { err = errors.Join(err, b.Close(ctx)) }()
	if err := b.Warm(ctx); err != nil {
		return beforeMeasuring(ctx, err)
	}
	if f.report.output.json != toStdout {
		fmt.Print(b.Heading())
	}
	runs, sendErr := b.Send(ctx)
	if len(runs) == 0 {
		return beforeMeasuring(ctx, sendErr)
	}
	summary, err := summarizeRuns(dir, runs, report.limits)
	if err != nil {
		return errors.Join(sendErr, err)
	}
	if errors.Is(sendErr, context.Canceled) {
		// An empty result must not take the place of an earlier one.
		if summary.Exchanges() == 0 {
			return beforeMeasuring(ctx, sendErr)
		}
		sendErr = nil
	}
	b.Complete(summary)
	return errors.Join(sendErr, f.report.write(b, runs[0], summary, report.table), replayStatus(summary))
}

// beforeMeasuring puts Ctrl-C in the place of the error that it caused.
func beforeMeasuring(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("interrupted before anything was measured")
	}
	return err
}

// openBenchOut is openOut, but for a capture that no one asked to keep.
func openBenchOut(ctx context.Context, location string) (dir string, finish func() error, err error) {
	if location == "" {
		dir, err := os.MkdirTemp("", "tokentape-bench-")
		return dir, func() error { return os.RemoveAll(dir) }, err
	}
	out, err := openOut(ctx, location)
	if err != nil {
		return "", nil, err
	}
	return out.dir, func() error { return out.finish(ctx) }, nil
}
