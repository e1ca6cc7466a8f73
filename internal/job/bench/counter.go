package bench

import (
	"cmp"
	"context"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
)

// A counter counts a dataset's tokens by the best means at hand: a tokenizer,
// else the engine's route, else an estimate.
type counter struct {
	local *tokenizer.Tokenizer
	route *engine.Tokenizer
}

func (b *Benchmark) findCounter(ctx context.Context) (c counter, err error) {
	asked := b.Tokenizer != ""
	if !b.SkipTokenizer {
		name := cmp.Or(b.Tokenizer, b.Model)
		if c.local, err = b.loadTokenizer(ctx, name); err == nil {
			b.Tokenizer, b.Replay.CountTokens = name, c.local.Count
			return c, nil
		}
		if asked || ctx.Err() != nil {
			return c, err
		}
		b.Notef("Going on without the %v", err)
	}
	if b.Backend == dialect.AudioBackend {
		return c, nil // a clip has no text to count
	}
	if c.route, err = b.engine.Tokenizer(ctx, b.ServedModel); err == nil {
		b.Notef("Counting tokens by the engine's tokenize route")
		return c, nil
	}
	b.Notef("Estimating token counts: %v", err)
	b.warnf("There was no tokenizer, so the lengths that chose and capped the requests are estimates. Name one with --tokenizer.")
	return c, ctx.Err()
}

// loadTokenizer says what it waits for, as behind a firewall that drops the
// requests for the Hub.
func (b *Benchmark) loadTokenizer(ctx context.Context, name string) (*tokenizer.Tokenizer, error) {
	noted := make(chan struct{})
	slow := time.AfterFunc(2*time.Second, func() {
		defer close(noted)
		b.Notef("Still loading the tokenizer of %s; --skip-tokenizer-init does without one", name)
	})
	t, err := tokenizer.Load(ctx, name)
	if !slow.Stop() {
		<-noted
	}
	return t, err
}

func (c counter) source() capture.CountSource {
	if c.local == nil && c.route == nil {
		return capture.Estimated
	}
	return capture.FromTokenizer
}

// count includes special tokens such as BOS where they are known, as vLLM's
// counts of prompts and of replies both do.
func (c counter) count(ctx context.Context, text string) (int, error) {
	switch {
	case c.local != nil:
		return c.local.Count(text) + c.local.SpecialCount(), nil
	case c.route == nil:
		return content.Estimate(text), nil
	case text == "":
		return 0, nil // which some engines refuse to tokenize
	}
	ids, err := c.route.Encode(ctx, text)
	if err != nil {
		return 0, routeError(err)
	}
	return len(ids), nil
}
