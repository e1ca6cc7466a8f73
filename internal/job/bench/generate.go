package bench

import (
	"cmp"
	"context"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/load"
)

// generate makes the prompts of the datasets that read no file.
func (c *chooser) generate(ctx context.Context) ([]prompt, error) {
	d := c.Data
	source, shape := string(Random), datasets.Synthetic{
		Count: c.NumPrompts, Seed: uint64(c.Seed),
		InputLen: d.InputLen, OutputLen: d.OutputLen, PrefixLen: d.PrefixLen, Prefixes: d.Prefixes,
		InputRange: d.InputRange, OutputRange: d.OutputRange,
	}
	reranks := d.Dataset != PrefixRepetition && c.Backend == dialect.RerankBackend
	c.batching = reranks || d.BatchSize > 1
	switch {
	case d.Dataset == PrefixRepetition:
		source = string(PrefixRepetition)
	case reranks:
		// A query and a document share the input length. The first text is the query.
		shape.Count, shape.InputLen = shape.Count+1, max(shape.InputLen/2, 1)
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	shape.Tokenizer = c.vocabulary(ctx, fail)
	texts, err := c.generateTexts(ctx, source, shape)
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	switch {
	case reranks:
		return c.batches(texts[0], texts[1:])
	case c.batching:
		return c.batches(prompt{}, texts)
	}
	return texts, nil
}

// vocabulary returns nil if prompts have to be made of common words.
func (c *chooser) vocabulary(ctx context.Context, fail context.CancelCauseFunc) datasets.Tokenizer {
	if c.local != nil {
		return c.local
	}
	if c.route == nil {
		return nil
	}
	v, err := newRouteVocabulary(ctx, c.route, fail)
	if err != nil {
		c.warnf("The prompts' lengths are estimates, as %v. Name a tokenizer with --tokenizer.", err)
		return nil
	}
	return v
}

func (c *chooser) generateTexts(ctx context.Context, source string, shape datasets.Synthetic) ([]prompt, error) {
	d, err := datasets.Open(ctx, source, datasets.Options{Synthetic: shape})
	if err != nil {
		return nil, err
	}
	defer d.Close()
	ix, err := d.Index()
	if err != nil {
		return nil, err
	}
	rows := func(yield func(candidate) bool) {
		for row := 0; row < ix.Len() && yield(indexed(ix, row)); row++ {
		}
	}
	counted := capture.FromTokenizer
	if shape.Tokenizer == nil {
		counted = capture.Estimated
	}
	return c.take(ctx, rows, ix.Len(), func(_ context.Context, s datasets.Sample) (prompt, error) {
		return prompt{Prompt: load.Prompt{Turns: s.Turns, MaxTokens: s.OutputTokens}, input: capture.Count{Tokens: s.InputTokens, Source: counted}}, nil
	})
}

// batches groups texts into requests. Each text is read after query, if any.
func (c *chooser) batches(query prompt, texts []prompt) (prompts []prompt, err error) {
	for group := range slices.Chunk(texts, max(c.Data.BatchSize, 1)) {
		p := prompt{Prompt: load.Prompt{Turns: query.Turns}, input: capture.Count{Source: group[0].input.Source}}
		for _, text := range group {
			p.Batch = append(p.Batch, text.Turns[0].Text)
			p.input.Tokens += query.input.Tokens + text.input.Tokens
		}
		if p, err = c.spoolPrompt(p); err != nil {
			return nil, err
		}
		prompts = append(prompts, p)
	}
	return prompts, nil
}
