package trace

import (
	"context"
	"maps"
	"math"
	"math/bits"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// exactBlocks is the number of distinct blocks up to which CachedShare is exact.
const exactBlocks = 1 << 20

// CachedShare returns the share of the prompt tokens that a prefix cache would
// hit if it held every earlier prompt. It is NaN if no prompt has a known length.
// Past a million distinct blocks it is estimated from a sample of them.
func (t *Trace) CachedShare(ctx context.Context) (float64, error) {
	c := cache{limit: exactBlocks, missed: map[uint64]float32{}}
	taker := shape.NewTaker(nil, nil)
	var seen recent[bool]
	err := t.each(ctx, func(r *Request) error {
		key, err := r.Body.identify()
		if err != nil || r.Body == nil {
			return err
		}
		if _, again := seen.get(key); again {
			c.addRepeat(r.Input.Tokens)
			return nil
		}
		blocks, err := blocksOf(r, taker)
		if c.add(blocks, r.Input.Tokens) {
			seen.put(key, true)
		}
		return err
	})
	return c.share(), err
}

// A block is a stretch of a prompt. Its hash covers all that comes before it too.
type block struct {
	hash   uint64
	tokens int
}

// blocksOf returns no blocks for a body that is not of a known API.
func blocksOf(r *Request, taker *shape.Taker) ([]block, error) {
	data, err := r.Body.load()
	if err != nil {
		return nil, err
	}
	var s *shape.Shape
	switch r.Body.form {
	case filled:
		f, err := parseFiller(data)
		return f.blocks(), err
	case shaped:
		s, err = shape.Parse(data)
	default:
		s = takeShape(taker, r, data, 0)
	}
	if s == nil {
		return nil, err
	}
	var blocks []block
	var last uint64
	for _, turn := range s.Turns {
		for _, part := range turn.Parts {
			for _, b := range part.Blocks {
				last = b.Hash()
				blocks = append(blocks, block{last, b.Tokens()})
			}
			if part.Kind == dialect.Image || part.Kind == dialect.Audio {
				// Many vision models spend a token on 28 × 28 pixels.
				last = chained(last, part.Hash)
				blocks = append(blocks, block{last, max(1, part.Width*part.Height/(28*28))})
			}
		}
	}
	return blocks, nil
}

// chained mixes two numbers into a hash, with the finalizer of SplitMix64.
func chained(before, next uint64) uint64 {
	x := bits.RotateLeft64(before, 23) + (next+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// A cache never evicts, so a block misses once, when it is first seen. Past its
// limit it follows only a sample of the blocks, chosen by hash.
type cache struct {
	limit int
	// missed holds the tokens of each block whose hash ends in level zero bits.
	missed map[uint64]float32
	level  int
	total  float64
	anyHit bool
}

// add takes a prompt of so many tokens, which it spreads over the blocks in their
// own proportions. It reports whether there was anything to take.
func (c *cache) add(blocks []block, tokens int) bool {
	size := 0
	for _, b := range blocks {
		size += b.tokens
	}
	if size == 0 || tokens == 0 {
		return false
	}
	c.total += float64(tokens)
	for _, b := range blocks {
		if bits.TrailingZeros64(b.hash) < c.level {
			continue
		}
		if _, seen := c.missed[b.hash]; seen {
			c.anyHit = true
		} else {
			c.missed[b.hash] = float32(float64(b.tokens) * float64(tokens) / float64(size))
		}
		for len(c.missed) > c.limit {
			c.level++
			maps.DeleteFunc(c.missed, func(hash uint64, _ float32) bool { return bits.TrailingZeros64(hash) < c.level })
		}
	}
	return true
}

func (c *cache) addRepeat(tokens int) {
	c.total, c.anyHit = c.total+float64(tokens), true
}

func (c *cache) share() float64 {
	switch {
	case c.total == 0:
		return math.NaN()
	case !c.anyHit:
		return 0
	}
	missed := 0.0
	for _, tokens := range c.missed {
		missed += float64(tokens)
	}
	// The digits beyond are the noise of adding in a map's order.
	return math.Round(max(0, 1-math.Ldexp(missed, c.level)/c.total)*1e6) / 1e6
}
