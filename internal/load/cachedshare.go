package load

import (
	"cmp"
	"context"
	"math"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/recent"
	"github.com/tokentape/tokentape/internal/store/spool"
)

// exactBlocks is the number of distinct blocks up to which CachedShare is exact.
const exactBlocks = 1 << 20

// CachedShare runs the prompts through a prefix cache that never evicts.
func (t *Trace) CachedShare(ctx context.Context) (float64, error) {
	if x := t.scaling.Scale; t.originals != nil && x > 2 {
		// Every further copy misses as much as the first does.
		twice, err := t.originals.Scaled(ctx, 2, 0)
		if err != nil {
			return 0, err
		}
		one, err := t.originals.CachedShare(ctx)
		two, twiceErr := twice.CachedShare(ctx)
		return math.Round((one+(x-1)*(2*two-one))/x*1e6) / 1e6, cmp.Or(err, twiceErr)
	}
	type sent struct {
		body   spool.Digest
		target string
	}
	cache, taker := prefix.NewUnbounded(exactBlocks), shape.NewTaker(nil, nil)
	seen := recent.Map[sent, bool]{Limit: spool.RecentPieces}
	err := t.Each(ctx, func(r *Request) error {
		body, err := r.Body.Digest()
		if err != nil || r.Body == nil {
			return err
		}
		if _, again := seen.Get(sent{body, r.Target}); again {
			cache.AddRepeat(r.Input.Tokens)
			return nil
		}
		blocks, err := blocksOf(r, taker)
		if cache.Add(blocks.all, r.Input.Tokens) {
			seen.Put(sent{body, r.Target}, true)
		}
		return err
	})
	return cache.Share(), err
}

// promptBlocks is a request's prompt as a prefix cache sees it.
type promptBlocks struct {
	all []prefix.Block
	// preamble counts the blocks of the tools and the system prompt, and replyEnd
	// those up to the end of the parent's reply, if the prompt holds that.
	preamble, replyEnd int
	// fixed says that the body has no text in which a copy could differ.
	fixed bool
}

// blocksOf returns no blocks for a body that is not of a known API.
func blocksOf(r *Request, taker *shape.Taker) (b promptBlocks, err error) {
	if r.Body == nil {
		return b, nil
	}
	// Where a body names no model, a gateway goes by the beginning of the path.
	gateway, _, _ := strings.Cut(r.Target, dialect.BarePath(r.Target))
	data, err := r.Body.load()
	var s *shape.Shape
	switch {
	case err != nil:
	case r.Body.form == Filled:
		f, err := parseFiller(data)
		if err != nil {
			return b, err
		}
		return promptBlocks{all: prefix.For(cmp.Or(f.Model, gateway), f.blocks()), preamble: f.outline().preamble}, nil
	case r.Body.form == Shaped:
		s, err = shape.Parse(data)
	default:
		s, _ = taker.Take(shape.Source{Request: r.open(data)})
	}
	if s == nil {
		return b, err
	}
	b.all, b.fixed = prefix.For(cmp.Or(s.Model, gateway), prefix.OfShape(s)), r.Body.form == Exact
	end := 0
	for i, turn := range s.Turns {
		inPreamble := b.preamble == end && (turn.Role == "system" || turn.Role == "developer")
		for _, part := range turn.Parts {
			b.fixed = b.fixed && len(part.Blocks) == 0
			if end += len(part.Blocks); part.Hash != 0 {
				end++
			}
		}
		if inPreamble {
			b.preamble = end
		}
		if i > 0 && i == r.ReplyTurn {
			b.replyEnd = end
		}
	}
	return b, nil
}
