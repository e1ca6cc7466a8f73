package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/job/bench"
	"github.com/tokentape/tokentape/internal/render"
)

// anyWord is the pattern of bench's list flags. Bench has no positional arguments
// to tell their values from.
const anyWord = "."

const benchFigures = "ttft, tpot, itl, e2el, ttfc, ttfa, ttfs, underrun, lag, client_queue_time, e2el_including_client_queue"

// benchReportFlags say what bench prints and saves.
type benchReportFlags struct {
	output               outputFlags
	metrics, percentiles string
	file                 bench.ResultFile
	save, detailed       bool
}

func (f *benchReportFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.metrics, "percentile-metrics", "", "the `list` of figures to show, joined by commas, of "+benchFigures+" (default ttft,tpot,itl; e2el for embeddings and rerank)")
	flags.StringVar(&f.percentiles, "metric-percentiles", "99", "the `list` of percentiles to show, such as 50,99,99.9")
	f.output.addGoodput(flags)
	flags.BoolVar(&f.save, "save-result", false, "write vLLM's result file")
	flags.BoolVar(&f.detailed, "save-detailed", false, "put each request's lengths, times and text in the result")
	flags.BoolVar(&f.file.Append, "append-result", false, "add the result to the file as a line of its own")
	flags.StringVar(&f.file.Dir, "result-dir", "", "the `folder` of the result file (default the current one)")
	flags.StringVar(&f.file.Name, "result-filename", "", "the `name` of the result file (default LABEL-RATEqps-MODEL-DATE.json)")
	flags.StringVar(&f.file.Label, "label", "", "the `text` that opens the file's name (default the backend)")
	listVar(flags, &f.file.Metadata, "metadata", anyWord, "put these `KEY=VALUE` pairs in the result")
	f.output.addFiles(flags)
}

func (f *benchReportFlags) saves() bool { return f.save || f.file.Append }

// options checks the flags before the run, so that a bad one cannot lose its figures.
func (f *benchReportFlags) options(o *bench.Options) (r bench.Output, err error) {
	table := render.Options{
		Pooling: o.Pooling(), MaxConcurrency: o.Replay.MaxConcurrency, RequestRate: o.RequestRate(), ShowErrors: f.output.showErrors,
	}
	if table.Figures, err = f.figures(o.Pooling()); err != nil {
		return r, err
	}
	for word := range strings.SplitSeq(f.percentiles, ",") {
		p, err := strconv.ParseFloat(strings.TrimSpace(word), 64)
		if err != nil || !(p >= 0 && p <= 100) {
			return r, usageErrorf("--metric-percentiles wants numbers from 0 to 100, such as 50,99.9; got %q", word)
		}
		table.Percentiles = append(table.Percentiles, p)
	}
	for _, pair := range f.file.Metadata {
		if strings.Index(pair, "=") < 1 {
			return r, usageErrorf("--metadata wants KEY=VALUE; got %q", pair)
		}
	}
	if r.Goodput, err = f.output.parse(); err != nil {
		return r, err
	}
	o.Figures, r.Heading = table.Figures, os.Stdout
	if f.output.json == toStdout {
		r.Heading = io.Discard
	}
	r.Report = func(b *bench.Benchmark, measured *job.Result) error { return f.write(b, measured, table) }
	if f.saves() {
		return r, f.file.Prepare()
	}
	if f.file.Dir != "" || f.file.Name != "" || f.detailed && f.output.json == "" {
		notef("No result file is written without --save-result")
	}
	return r, nil
}

func (f *benchReportFlags) figures(pooling bool) ([]measure.Figure, error) {
	if f.metrics == "" && pooling {
		return []measure.Figure{measure.FigureE2EL}, nil
	} else if f.metrics == "" {
		return []measure.Figure{measure.FigureTTFT, measure.FigureTPOT, measure.FigureITL}, nil
	}
	var figures []measure.Figure
	for word := range strings.SplitSeq(f.metrics, ",") {
		figure := measure.Figure(strings.ToLower(strings.TrimSpace(word)))
		if !slices.Contains(slices.Concat(measure.Figures, measure.SoundFigures, measure.QueueFigures), figure) {
			return nil, usageErrorf("--percentile-metrics wants some of %s; got %q", benchFigures, word)
		}
		figures = append(figures, figure)
	}
	return figures, nil
}

func (f *benchReportFlags) write(b *bench.Benchmark, measured *job.Result, table render.Options) error {
	s, run := measured.Summary, measured.Summary.Runs[0]
	var details []render.Field
	var detailsErr, saveErr error
	if f.detailed {
		details, detailsErr = b.Details(run, f.output.showErrors)
	}
	result := func(o render.Options) render.Object {
		figures := render.Summary(s, o)
		figures.InsertAfter("total_token_throughput", details...)
		return b.Result(f.file, run, figures)
	}
	// The file comes first: a closed pipe on stdout must not lose it.
	var saved string
	if f.saves() {
		saved, saveErr = b.Save(f.file, run, result(table))
	}
	// Unlike vLLM's file, --json always has every key.
	everything := table
	everything.Figures, everything.Pooling = nil, false
	printErr := f.output.print(func(w io.Writer) error { return render.Table(w, s, table) }, result(everything))
	if saved != "" {
		notef("Saved the result in %s", saved)
	}
	pageErr := f.output.writeReport(fmt.Sprintf("%s on %s", b.Model, b.Data.Dataset), measured)
	return errors.Join(detailsErr, saveErr, printErr, pageErr)
}
