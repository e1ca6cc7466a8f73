package job

import (
	"context"
	"iter"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Result is what was measured of a capture.
type Result struct {
	Summary *measure.Summary
	// Damage is the warnings about damaged segments. Summary's warnings begin with them.
	Damage []string
	// Exchanges reads the measured exchanges again, for as long as their capture lasts.
	Exchanges iter.Seq2[*capture.Exchange, error]
}

// Summarize measures what q selects of the locations, and passes it to report.
func Summarize(ctx context.Context, locations []string, q capture.Query, goodput measure.Limits, report func(*Result) error) error {
	c, err := Open(ctx, locations, q)
	if err != nil {
		return err
	}
	defer c.Close()
	result, err := c.summarize(ctx, c.Runs(), measure.Options{Goodput: goodput, Query: q})
	if err != nil {
		return err
	}
	return report(result)
}

func (c *Capture) summarize(ctx context.Context, runs []capture.Run, o measure.Options) (*Result, error) {
	defer LowerGCPercent()()
	exchanges := c.Selected(ctx)
	summary, err := measure.Summarize(runs, exchanges, o)
	if err != nil {
		return nil, err
	}
	damage := measure.DamageWarnings(c.Damage())
	summary.Warnings = slices.Concat(damage, summary.Warnings)
	return &Result{summary, damage, exchanges}, nil
}

// SummarizeRuns measures the runs that were just added to dir, and no others in
// it. It takes no context, since it must still work after Ctrl-C.
func SummarizeRuns(dir string, runs []capture.Run, goodput measure.Limits) (*Result, error) {
	ctx, q := context.Background(), capture.Query{}
	runs = slices.Clone(runs)
	for i := range runs {
		// Without its Shard, a run gets no warning that the other shards are missing.
		q.Runs, runs[i].Shard = append(q.Runs, runs[i].ID), nil
	}
	c, err := Open(ctx, []string{dir}, q)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	result, err := c.summarize(ctx, runs, measure.Options{Goodput: goodput})
	if err != nil {
		return nil, err
	}
	// A sweep keeps many results, so none holds its files open.
	result.Exchanges = func(yield func(*capture.Exchange, error) bool) {
		c, err := Open(ctx, []string{dir}, q)
		if err != nil {
			yield(nil, err)
			return
		}
		defer c.Close()
		c.Selected(ctx)(yield)
	}
	return result, nil
}
