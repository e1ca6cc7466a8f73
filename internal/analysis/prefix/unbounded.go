package prefix

import (
	"maps"
	"math"
	"math/bits"
)

// Unbounded gives the cached share of an LRU with no Size and no replies, in bounded
// memory: a block misses once, when it is first seen. Past its limit it follows only
// a sample of the blocks, chosen by hash.
type Unbounded struct {
	limit int
	// missed holds the tokens of each block whose hash ends in level zero bits.
	missed map[uint64]float32
	level  int
	total  float64
	anyHit bool
}

// NewUnbounded returns a cache that is exact up to so many distinct blocks.
func NewUnbounded(limit int) *Unbounded {
	return &Unbounded{limit: limit, missed: map[uint64]float32{}}
}

// Add takes a prompt of so many tokens, which it spreads over the blocks in their
// own proportions. It reports whether there was anything to take.
func (c *Unbounded) Add(blocks []Block, tokens int) bool {
	size := Tokens(blocks)
	if size == 0 || tokens == 0 {
		return false
	}
	c.total += float64(tokens)
	for _, b := range blocks {
		if bits.TrailingZeros64(b.Hash) < c.level {
			continue
		}
		if _, seen := c.missed[b.Hash]; seen {
			c.anyHit = true
		} else {
			c.missed[b.Hash] = float32(float64(b.Tokens) * float64(tokens) / float64(size))
		}
		for len(c.missed) > c.limit {
			c.level++
			maps.DeleteFunc(c.missed, func(hash uint64, _ float32) bool { return bits.TrailingZeros64(hash) < c.level })
		}
	}
	return true
}

// AddRepeat takes a prompt that is known to have been added before.
func (c *Unbounded) AddRepeat(tokens int) {
	c.total, c.anyHit = c.total+float64(tokens), true
}

// Share is the part of the tokens that hit, or NaN if there were none.
func (c *Unbounded) Share() float64 {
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
