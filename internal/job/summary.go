package job

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

// A Result is what was measured of a capture.
type Result struct {
	Summary *measure.Summary
	// Damage is the warnings about damaged segments. Summary's warnings begin with them.
	Damage []string
	// LongestSessions reads the capture again, for the sessions that a page draws.
	LongestSessions func() ([]session.Timeline, error)
	// Exchanges reads the measured exchanges again, for as long as their capture lasts.
	Exchanges iter.Seq2[*capture.Exchange, error]
	// Explain is Capture.Explain, for as long as the capture lasts.
	Explain func(xs []*capture.Exchange) ([]why.Split, error)
	// Slowest is nil unless it was asked for.
	Slowest *why.Slowest
	// Tail is nil for a few requests, and unless Summarize made the result.
	Tail *why.Tail
}

// SummaryOptions ask for more than the figures of the whole.
type SummaryOptions struct {
	Goodput measure.Limits
	// By, if set, gives the summary parts by that field.
	By string
	// Slowest is how many requests to list: those with the most of the field Sort,
	// which is e2el_ms if it is empty.
	Slowest int
	Sort    string
}

// Summarize measures what s selects of the locations, and passes it to report.
func Summarize(ctx context.Context, locations []string, s Selection, options SummaryOptions, report func(*Result) error) error {
	field := query.FieldNamed(options.By)
	s.Always = s.Always || field.IsSession()
	c, err := Select(ctx, locations, s)
	if err != nil {
		return err
	}
	defer c.Close()
	o := measure.Options{Goodput: options.Goodput, Query: s.Query}
	if len(s.Where) > 0 {
		o.Keep = c.selection.Where.Keeps
	}
	if options.By != "" {
		if o.By, err = c.group(ctx, field); err != nil {
			return fmt.Errorf("--by: %w", err)
		}
	}
	var tail why.TailFinder
	o.Measured = func(x *capture.Exchange, _ int) { tail.Add(x) }
	var ranking *why.Ranking
	if options.Slowest > 0 {
		if ranking, err = c.rank(ctx, options.Slowest, query.FieldNamed(cmp.Or(options.Sort, why.DefaultSort))); err != nil {
			return fmt.Errorf("--sort: %w", err)
		}
		o.Measured = func(x *capture.Exchange, _ int) {
			tail.Add(x)
			ranking.Add(x)
		}
	}
	result, err := c.summarize(ctx, c.Runs(), o, true)
	if err == nil {
		result.Tail, err = tail.Tail(c.whole(ctx))
	}
	if err == nil && ranking != nil {
		result.Slowest, err = ranking.Slowest(result.Explain)
	}
	if err != nil {
		return err
	}
	return report(result)
}

func (c *Selected) rank(ctx context.Context, n int, field query.Field) (*why.Ranking, error) {
	// A mistyped name reads as a label's. A latency may rightly be missing, if all requests failed.
	if field.Type() == query.TextType {
		if err := query.Check(c.records(ctx), field); err != nil {
			return nil, err
		}
	}
	return why.NewRanking(n, field)
}

func (c *Selected) group(ctx context.Context, field query.Field) (measure.Grouping, error) {
	defer LowerGCPercent()()
	if field.IsSession() {
		return query.By(field, c.WithSessions(ctx))
	}
	if err := query.Check(c.records(ctx), field); err != nil {
		return measure.Grouping{}, err
	}
	return query.By(field, c.Read(ctx))
}

func (c *Selected) summarize(ctx context.Context, runs []capture.Run, o measure.Options, withAnswers bool) (*Result, error) {
	answers := answer.NewTally(runs, len(o.By.Groups))
	if withAnswers {
		also := o.Measured
		o.Measured = func(x *capture.Exchange, part int) {
			if answers.Add(x, part); also != nil {
				also(x, part)
			}
		}
	}
	summary, err := c.measure(ctx, runs, o)
	if err != nil {
		return nil, err
	}
	if withAnswers {
		if err := answers.Judge(c.selection.Query, func(q capture.Query) query.Exchanges { return c.readAhead(ctx, q) }); err != nil {
			return nil, err
		}
		summary.Answers = answers.Whole
		for _, group := range summary.Groups {
			group.Summary.Answers = answers.Parts[group.Index]
		}
	}
	damage := measure.DamageWarnings(c.Damage())
	summary.Warnings = slices.Concat(damage, summary.Warnings, c.SessionWarnings(summary.Sessions.Unknown))
	explain := func(xs []*capture.Exchange) ([]why.Split, error) { return c.Explain(ctx, xs) }
	longest := func() ([]session.Timeline, error) { return c.longestSessions(ctx) }
	return &Result{Summary: summary, Damage: damage, Exchanges: c.Read(ctx), Explain: explain, LongestSessions: longest}, nil
}

// Explain says where the time of each of xs went, in their order.
func (c *Capture) Explain(ctx context.Context, xs []*capture.Exchange) ([]why.Split, error) {
	return c.whole(ctx).Explain(xs)
}

// whole ignores the selection, since any request may have stalled a selected one.
func (c *Capture) whole(ctx context.Context) why.Capture {
	return why.Capture{Runs: c.Runs(), Read: func(q capture.Query) query.Exchanges { return c.ExchangesContext(ctx, q) }}
}

func (c *Selected) measure(ctx context.Context, runs []capture.Run, o measure.Options) (*measure.Summary, error) {
	defer LowerGCPercent()()
	tally := measure.NewTally(runs, o)
	for x, err := range c.found(ctx, c.selection.around()) {
		switch {
		case err != nil:
			return nil, err
		case c.selection.Selects(x.Exchange):
			tally.AddFound(x)
		default:
			tally.Skip(x)
		}
	}
	return tally.Summary(), nil
}

// SummarizeRuns measures the runs that were just added to dir, and no others in
// it. It takes no context, since it must still work after Ctrl-C. It reads no answers.
func SummarizeRuns(dir string, runs []capture.Run, goodput measure.Limits) (*Result, error) {
	return summarizeRuns(dir, runs, goodput, false)
}

func summarizeRuns(dir string, runs []capture.Run, goodput measure.Limits, withAnswers bool) (*Result, error) {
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
	// A replay has stored its sessions, so none need be looked for.
	stored := Selected{Capture: c, selection: Selection{Query: q}}
	result, err := stored.summarize(ctx, runs, measure.Options{Goodput: goodput}, withAnswers)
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
	result.Explain = func(xs []*capture.Exchange) ([]why.Split, error) {
		c, err := Open(ctx, []string{dir}, q)
		if err != nil {
			return nil, err
		}
		defer c.Close()
		return c.Explain(ctx, xs)
	}
	result.LongestSessions = func() ([]session.Timeline, error) {
		c, err := Open(ctx, []string{dir}, q)
		if err != nil {
			return nil, err
		}
		defer c.Close()
		return (&Selected{Capture: c, selection: Selection{Query: q}}).longestSessions(ctx)
	}
	return result, nil
}
