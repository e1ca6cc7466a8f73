package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/job/bench"
)

func newBenchCommand() *cobra.Command {
	var flags benchFlags
	cmd := &cobra.Command{
		Use:     "bench [serve]",
		Aliases: []string{"benchmark"}, // as fib spells it
		Short:   "Benchmark an engine on a dataset, with the flags of vllm bench serve",
		Long: `Bench takes the flags of "vllm bench serve", and the audio flags of
"fib benchmark". It sends the same requests, prints the same table and writes
the same result file, but measures by tokentape's definitions. "bench serve" and
"benchmark" are the same command, and a flag's name may have underscores for hyphens.

The engine's key comes from OPENAI_API_KEY or --header, and the Hub's from
HF_TOKEN. A capture of the run is kept only with --out.`,
		Example: `  tokentape bench --num-prompts 200 --request-rate 10
  tokentape bench --model Qwen/Qwen3-8B --dataset-name sharegpt --dataset-path ShareGPT.json --save-result
  tokentape bench --backend openai-audio --audio-dataset-name edinburghcstr/ami --audio-dataset-config ihm --audio-dataset-split test --num-of-req 500`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && args[0] == "serve" {
				args = args[1:]
			}
			if len(args) > 0 {
				return fmt.Errorf("unexpected %q: bench takes only flags, and stands in for `vllm bench serve` alone", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd.Context()) },
	}
	flags.add(cmd)
	setHelp(cmd, "reference/bench.md", common("base-url backend model dataset-name dataset-path num-prompts request-rate max-concurrency"),
		loadGroup, flagGroup{"Before the run", "ready-check-timeout-sec num-warmups profile"},
		requestGroup, flagGroup{"Sampling", strings.Join(samplingFlags, " ")}, engineGroup, datasetGroup, syntheticGroup, speechGroup, resultGroup,
		flagGroup{"vLLM's result file", "save-* append-result result-* label metadata"})
	return cmd
}

func (f *benchFlags) run(ctx context.Context) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	output, err := f.report.options(&options)
	if err != nil {
		return err
	}
	if err := f.scoring.apply(ctx, &options.Replay, f.engine[0], options.Tokenizer, options.Model); err != nil {
		return err
	}
	output.Capture = f.out
	return bench.Run(ctx, f.engine[0], options, output)
}
