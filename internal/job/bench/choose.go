package bench

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/skip"
)

// A prompt is what one request asks, and its length where that is known.
type prompt struct {
	load.Prompt
	input capture.Count
	// requests has one for each model once the prompt is spooled. Prompt is then empty.
	requests []*load.Request
}

// A rule makes a prompt of a sample, or returns a skip.Error. It is called from
// several goroutines.
type rule func(context.Context, datasets.Sample) (prompt, error)

// A candidate reads one row, from any goroutine.
type candidate func() (datasets.Sample, error)

// A chooser picks the prompts of one benchmark.
type chooser struct {
	*Benchmark
	counter
	skipped skip.Counts
	// templated says that the prompts went through a chat template here.
	templated bool
	// batching says that the rows are parts of prompts, and are not spooled themselves.
	batching bool
}

// choosePrompts returns at least one prompt and no repeats.
func (b *Benchmark) choosePrompts(ctx context.Context, tokens counter) (prompts []prompt, err error) {
	c := &chooser{Benchmark: b, counter: tokens, skipped: skip.Counts{}}
	switch b.Data.Dataset {
	case Random, RandomRerank, PrefixRepetition:
		prompts, err = c.generate(ctx)
	case ShareGPT:
		prompts, err = c.shareGPT(ctx)
	case Custom, CustomMM:
		prompts, err = c.custom(ctx)
	case HF, Speech:
		prompts, err = c.streamed(ctx)
	}
	if err != nil {
		return nil, err
	}
	if b.Data.TemplateVariables != nil && !b.Backend.Chats() && !c.templated {
		b.Notef("--chat-template-kwargs has no effect, as no chat template is applied to these prompts")
	}
	if len(prompts) == 0 {
		return nil, fmt.Errorf("%s has no row that makes a request (%s)", b.Data.Path, c.skipped)
	}
	if len(c.skipped) > 0 {
		b.Notef("Skipped rows (%s)", c.skipped)
	}
	return prompts, nil
}

func (c *chooser) open(ctx context.Context, source, format string) (*datasets.Dataset, error) {
	d := c.Data
	options := datasets.Options{Format: format, PromptField: d.PromptField, Config: d.Subset, Split: d.Split, Progress: c.Progress}
	opened, err := datasets.Open(ctx, source, options)
	if err == nil && opened.Kind() == "request-bodies" {
		opened, err = load.AsPrompts(ctx, opened, source, options)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range opened.Warnings() {
		c.warnf("%s: %s", d.Path, warning)
	}
	return opened, nil
}

// wanted is how many prompts to look for.
func (c *chooser) wanted() int {
	if c.NumPrompts < 1 {
		return math.MaxInt
	}
	return c.NumPrompts
}

// take returns the first n prompts that the candidates give. It works on every
// core, in batches no larger than what is missing, so that it reads and counts
// just the rows that a plain loop would.
func (c *chooser) take(ctx context.Context, candidates iter.Seq[candidate], n int, r rule) ([]prompt, error) {
	const largestBatch = 64 // each row may hold a photograph
	var prompts []prompt
	var batch []candidate
	flush := func() error {
		made, errs := c.apply(ctx, batch, r)
		batch = batch[:0]
		for i, err := range errs {
			switch {
			case c.skipped.Add(err):
			case err != nil:
				return err
			default:
				prompts = append(prompts, made[i])
			}
		}
		return nil
	}
	for next := range candidates {
		if batch = append(batch, next); len(batch) < min(n-len(prompts), largestBatch) {
			continue
		}
		if err := flush(); err != nil || len(prompts) == n {
			return prompts, err
		}
	}
	err := flush()
	return prompts, err
}

func (c *chooser) apply(ctx context.Context, batch []candidate, r rule) ([]prompt, []error) {
	prompts, errs := make([]prompt, len(batch)), make([]error, len(batch))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(batch)) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(batch); i = int(next.Add(1) - 1) {
				prompts[i], errs[i] = c.applyOne(ctx, batch[i], r)
				// Rows are claimed in order, so all before this one are still finished.
				if errs[i] != nil && !errors.Is(errs[i], skip.Err) {
					next.Store(int64(len(batch)))
				}
			}
		})
	}
	workers.Wait()
	return prompts, errs
}

func (c *chooser) applyOne(ctx context.Context, read candidate, r rule) (prompt, error) {
	if err := ctx.Err(); err != nil {
		return prompt{}, err
	}
	s, err := read()
	if err != nil {
		return prompt{}, err
	}
	if spokenTurn(s) >= 0 {
		r = c.spoken
	}
	p, err := r(ctx, s)
	if err == nil {
		err = p.Check(c.Backend)
	}
	if err == nil && !c.batching {
		p, err = c.spoolPrompt(p)
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%s: row %d: %w", c.Data.Path, s.Row+1, err)
	}
	return p, err
}

// shuffled yields the rows of an index for which keep is true, in the order
// that Python's shuffle gives them.
func (c *chooser) shuffled(ix *datasets.Index, keep func(row int) bool) iter.Seq[candidate] {
	var rows []int
	for row := range ix.Len() {
		if keep(row) {
			rows = append(rows, row)
		}
	}
	if !c.NoShuffle {
		shuffle(rows, c.selectionSeed())
	}
	return func(yield func(candidate) bool) {
		for _, row := range rows {
			if !yield(indexed(ix, row)) {
				return
			}
		}
	}
}

func indexed(ix *datasets.Index, row int) candidate {
	return func() (datasets.Sample, error) { return ix.Sample(row) }
}

// inOrder yields the usable rows that come before row number end.
func inOrder(d *datasets.Dataset, end int) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		for s, err := range d.Samples() {
			if s.Row >= end || !yield(func() (datasets.Sample, error) { return s, err }) || s.Row == end-1 {
				return
			}
		}
	}
}

// selectionSeed is 0 for custom data whatever --seed says, as in vLLM.
func (o *Options) selectionSeed() uint32 {
	if o.Data.Dataset == Custom || o.Data.Dataset == CustomMM {
		return 0
	}
	return o.Seed
}

// promptOf returns the prompt of some turns, with their length.
func (c *chooser) promptOf(ctx context.Context, turns []datasets.Turn, maxTokens int) (prompt, error) {
	p := prompt{Prompt: load.Prompt{Turns: turns, MaxTokens: maxTokens}, input: capture.Count{Source: c.source()}}
	for _, turn := range turns {
		n, err := c.count(ctx, turn.Text)
		if err != nil {
			return p, err
		}
		if p.input.Tokens += n; turn.HasMedia() {
			p.input.Source = capture.Estimated // only the engine knows what an image or a clip costs
		}
	}
	return p, nil
}

// opening is a conversation's first turn as the user's, whoever spoke it, with
// its first image. vLLM sends no more than that.
func opening(s datasets.Sample) []datasets.Turn {
	first := s.Turns[0]
	return load.Text(first.Text, slices.Clone(first.Images[:min(1, len(first.Images))])...).Turns
}
