package bench

import (
	"context"

	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/skip"
)

// The bounds of vLLM's length filter, in tokens.
const (
	minTokens       = 4
	maxPromptTokens = 1024
	maxTotalTokens  = 2048
)

const tooFewTurns = "fewer than two turns"

func (c *chooser) shareGPT(ctx context.Context) ([]prompt, error) {
	d, err := c.open(ctx, c.Data.Path, "sharegpt")
	if err != nil {
		return nil, err
	}
	defer d.Close()
	ix, err := d.Index()
	if err != nil {
		return nil, err
	}
	rows := c.shuffled(ix, func(row int) bool {
		if ix.Turns(row) < 2 {
			c.skipped[tooFewTurns]++
		}
		return ix.Turns(row) >= 2
	})
	return c.take(ctx, rows, c.wanted(), c.conversation(true))
}

// conversation is the rule that asks the first turn, and caps the reply at the
// length of the second.
func (c *chooser) conversation(filtered bool) rule {
	return func(ctx context.Context, s datasets.Sample) (prompt, error) {
		if len(s.Turns) < 2 {
			return prompt{}, skip.For(tooFewTurns)
		}
		p, err := c.promptOf(ctx, opening(s), c.Data.OutputLen)
		switch {
		case err != nil || !filtered:
			return p, err
		case p.input.Tokens < minTokens:
			return p, skip.For("a prompt under 4 tokens")
		case p.input.Tokens > maxPromptTokens:
			return p, skip.For("a prompt over 1,024 tokens")
		}
		if p.MaxTokens == 0 {
			if p.MaxTokens, err = c.count(ctx, s.Turns[1].Text); err != nil {
				return p, err
			}
			if p.MaxTokens < minTokens {
				return p, skip.For("a reply under 4 tokens")
			}
		}
		if p.input.Tokens+p.MaxTokens > maxTotalTokens {
			return p, skip.For("over 2,048 tokens in all")
		}
		return p, nil
	}
}
