package bench

import (
	"cmp"
	"context"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/backend"
)

// generate makes the prompts of the datasets that read no file.
func (c *chooser) generate(ctx context.Context) ([]prompt, error) {
	d := c.Data
	source, shape := string(Random), datasets.Synthetic{
		Count: c.NumPrompts, Seed: uint64(c.Seed),
		InputLen: d.InputLen, OutputLen: d.OutputLen, PrefixLen: d.PrefixLen, Prefixes: d.Prefixes,
		InputRange: d.InputRange, OutputRange: d.OutputRange,
	}
	switch {
	case d.Dataset == PrefixRepetition:
		source = string(PrefixRepetition)
	case c.Backend == backend.Rerank:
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
	case d.Dataset != PrefixRepetition && c.Backend == backend.Rerank:
		return batches(texts[0], texts[1:], d.BatchSize), nil
	case d.BatchSize > 1:
		return batches(prompt{}, texts, d.BatchSize), nil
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
		return prompt{Prompt: backend.Prompt{Turns: s.Turns, MaxTokens: s.OutputTokens}, input: capture.Count{Tokens: s.InputTokens, Source: counted}}, nil
	})
}

// batches groups texts into requests. Each text is read after query, if any.
func batches(query prompt, texts []prompt, size int) []prompt {
	var prompts []prompt
	for group := range slices.Chunk(texts, max(size, 1)) {
		p := prompt{Prompt: backend.Prompt{Turns: query.Turns}, input: capture.Count{Source: group[0].input.Source}}
		for _, text := range group {
			p.Batch = append(p.Batch, text.Turns[0].Text)
			p.input.Tokens += query.input.Tokens + text.input.Tokens
		}
		prompts = append(prompts, p)
	}
	return prompts
}
