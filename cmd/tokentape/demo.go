package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/job/demo"
	"github.com/tokentape/tokentape/internal/render"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Record, replay and compare against simulated engines",
		Long: `Record chat traffic through the proxy in front of a simulated engine, replay it
against a slower one and compare the two. It takes about 10 seconds, needs no
network, and leaves its captures and a report in a new folder under ./runs.`,
		Example: "  tokentape demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := runDemo(cmd.Context())
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("the demo was interrupted; what it had recorded is under ./runs")
			}
			return err
		},
	}
}

func runDemo(ctx context.Context) error {
	dir, err := newRunFolder(time.Now())
	if err != nil {
		return fmt.Errorf("making a folder for the demo's files: %w", err)
	}
	recorded, replayed, page := filepath.Join(dir, "recorded"), filepath.Join(dir, "replayed"), filepath.Join(dir, "report.html")

	notef("1/3 Recording chat traffic through the proxy, to an engine that takes %v a token", demo.Production.ITL)
	if err := demo.Record(ctx, recorded); err != nil {
		return err
	}
	if err := printCapture(ctx, recorded); err != nil {
		return err
	}

	notef("2/3 Replaying it on time, to an engine that takes %v a token and longer to prefill", demo.Candidate.ITL)
	if err := demo.Replay(ctx, recorded, replayed); err != nil {
		return err
	}
	if err := printCapture(ctx, replayed); err != nil {
		return err
	}

	notef("3/3 Comparing, as this would: tokentape compare %s %s --html %s", recorded, replayed, page)
	c, err := compareLocations(ctx, recorded, replayed, compare.Options{}, htmlFlag(page))
	if err != nil {
		return err
	}
	_, err = fmt.Printf("\nVerdict: %s\n%s\n\nReport: %s\n", c.Verdict, c.Reason, page)
	return err
}

func printCapture(ctx context.Context, dir string) error {
	r, err := capture.Open(dir)
	if err != nil {
		return err
	}
	defer r.Close()
	summary, err := summarizeCapture(ctx, r, capture.Query{}, measure.Limits{})
	if err != nil {
		return err
	}
	defer fmt.Println()
	return render.Table(os.Stdout, summary, render.Options{
		Figures: []measure.Figure{measure.FigureTTFT, measure.FigureTPOT}, Percentiles: []float64{99},
	})
}
