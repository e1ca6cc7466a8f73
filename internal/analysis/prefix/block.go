// Package prefix is the one model of a prefix cache: prompts as chains of blocks,
// and what a cache of such blocks would hit.
//
// An Index holds the prompts in blocks of about 16 tokens, scaled to the engine's count
// of each prompt. An LRU is the cache. A reply takes room in it, and hits if the next
// turn carries it, which one whose reasoning was dropped does not. A Curve gives the
// cached share at every size in one pass, and a Sizer finds the size that explains an
// engine's own counts. A BreakFinder finds where prompts that are otherwise alike, sharing
// over twice as much as differs, first part. It takes tools to come first in a prompt,
// and tokens to be spread evenly over its bytes.
package prefix

import (
	"hash/fnv"
	"math/bits"

	"github.com/tokentape/tokentape/internal/api/shape"
)

// A Block is a stretch of a prompt. Its hash covers all that comes before it too.
type Block struct {
	Hash   uint64
	Tokens int
}

// Tokens is the length of the blocks together.
func Tokens(blocks []Block) (tokens int) {
	for _, b := range blocks {
		tokens += b.Tokens
	}
	return tokens
}

// Chain mixes two numbers into a hash, with the finalizer of SplitMix64.
func Chain(before, next uint64) uint64 {
	x := bits.RotateLeft64(before, 23) + (next+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// For scopes blocks to a model, in place: one model's cache is of no use to another.
func For(model string, blocks []Block) []Block {
	h := fnv.New64a()
	h.Write([]byte(model))
	for i := range blocks {
		blocks[i].Hash = Chain(h.Sum64(), blocks[i].Hash)
	}
	return blocks
}

// OfShape returns the blocks of a shape's text and media.
func OfShape(s *shape.Shape) []Block {
	var blocks []Block
	var last uint64
	for _, turn := range s.Turns {
		for _, part := range turn.Parts {
			for _, b := range part.Blocks {
				last = b.Hash()
				blocks = append(blocks, Block{last, b.Tokens()})
			}
			if part.Hash != 0 {
				// Many vision models spend a token on 28 × 28 pixels.
				last = Chain(last, part.Hash)
				blocks = append(blocks, Block{last, max(1, part.Width*part.Height/(28*28))})
			}
		}
	}
	return blocks
}

// Regroup cuts a prompt of so many tokens, of which small is not empty, into
// blocks of a far larger size. Only the last may be shorter.
func Regroup(small []Block, tokens, size int) []Block {
	blocks := make([]Block, (tokens+size-1)/size)
	var last uint64
	covered := 0
	for i := range blocks {
		// The small block that holds a block's last token stands for all of the
		// prompt up to there.
		length := min(size, tokens-i*size)
		for len(small) > 1 && (length < size || covered+small[0].Tokens < (i+1)*size) {
			covered, small = covered+small[0].Tokens, small[1:]
		}
		last = Chain(Chain(last, small[0].Hash), uint64(length))
		blocks[i] = Block{last, length}
	}
	return blocks
}
