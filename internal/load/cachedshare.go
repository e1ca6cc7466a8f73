package load

import (
	"cmp"
	"context"
	"math"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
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
