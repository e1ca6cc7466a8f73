package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/render/html"
)

type compareFlags struct {
	failIf   []string
	markdown string
	output   outputFlags
	sessions job.Sessions

	showAnswers bool
}

func newCompareCommand() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare BASE NEW",
		Short: "Say whether NEW is worse than BASE, allowing for noise",
		Long: `Compare two captures, or two result files of tokentape or vllm bench serve.

Each figure gets a 95% interval and a verdict: worse, not_worse, inconclusive, or
invalid where something other than the engine would explain the difference. More
failures, malformed answers or answers cut by their cap are worse in themselves.
Make three runs a side (replay --runs 3): one run cannot show how much runs vary.

Answers are paired, and their drift is how often they differ beyond how often the
base differs from itself. That takes runs without --pin-output.

With --fail-if, the exit status is 3 for worse and 4 for inconclusive or invalid.
Without it, each figure may worsen by 10% and the status is 0.`,
		Example: `  tokentape compare runs/old runs/new
  tokentape compare runs/old runs/new --fail-if 'p99_ttft_ms>+10%' --fail-if 'output_throughput<-5%'
  tokentape compare answers/old answers/new --fail-if 'answer_drift>5%' --fail-if 'malformed_share>+1%'
  tokentape compare ./capture runs/new --markdown comment.md --html compare.html
  tokentape compare old.json new.json --json -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name two captures or result files, BASE and NEW; several runs of one side go in one folder")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := f.options()
			if err != nil {
				return err
			}
			return job.Compare(cmd.Context(), args[0], args[1], f.sessions, options, f.report)
		},
	}
	listVar(cmd.Flags(), &f.failIf, "fail-if", `^[\w.]+\s*[<>]`,
		"a `limit` on the change, such as 'p99_ttft_ms>+10%', or on the new value, such as 'p99_ttft_ms>800', in quotes for the shell; repeatable")
	cmd.Flags().BoolVar(&f.showAnswers, "show-answers", false, "show the texts of the answers that changed most, side by side, in the table and on the page")
	addSessionFlags(cmd.Flags(), &f.sessions)
	f.output.addGoodput(cmd.Flags())
	cmd.Flags().StringVar(&f.output.json, "json", "", jsonUsage)
	cmd.Flags().StringVar(&f.output.html, "html", "", htmlUsage)
	cmd.Flags().StringVar(&f.markdown, "markdown", "", "write the comparison as Markdown to `FILE`; - is stdout, in place of the table")
	setHelp(cmd, "reference/compare.md", common("fail-if"), resultGroup, sessionGroup)
	return cmd
}

func (f *compareFlags) options() (o compare.Options, err error) {
	for _, text := range f.failIf {
		limit, err := compare.ParseLimit(text)
		if err != nil {
			return o, usageErrorf("--fail-if: %w", err)
		}
		o.Limits = append(o.Limits, limit)
	}
	if f.markdown != "" && f.markdown == f.output.json {
		return o, usageErrorf("--json and --markdown cannot both go to %s", f.markdown)
	}
	o.Goodput, err = f.output.parse()
	return o, errors.Join(err, checkOutput("--markdown", f.markdown))
}

func (f *compareFlags) report(c *compare.Comparison) (err error) {
	var diffs []render.AnswerDiff
	if f.showAnswers {
		if diffs, err = render.ReadAnswerDiffs(c); err != nil {
			return err
		}
	}
	if err := writePage(f.output.html, func(w io.Writer) error { return html.Comparison(w, c, diffs...) }); err != nil {
		return err
	}
	table := func(w io.Writer) error {
		if f.markdown == toStdout {
			return nil
		}
		return errors.Join(render.ComparisonTable(w, c), render.AnswerDiffTable(w, diffs))
	}
	err = errors.Join(
		f.output.print(table, render.Comparison(c)),
		writeOutput(f.markdown, func(w io.Writer) error { return render.ComparisonMarkdown(w, c) }))
	if err != nil || len(f.failIf) == 0 {
		return err
	}
	switch c.Verdict {
	case compare.NotWorse:
		return nil
	case compare.Worse:
		return &exitError{exitWorse, errors.New("the verdict is worse")}
	default:
		return &exitError{exitUndecided, fmt.Errorf("the verdict is %s, so the limits cannot be judged", c.Verdict)}
	}
}
