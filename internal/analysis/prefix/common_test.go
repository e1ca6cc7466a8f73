package prefix

import (
	"math/rand/v2"
	"testing"
)

func TestCommonIsWhatACacheOfOnePromptHits(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var index Index
		var indexed, plain []Prompt
		for range 25 {
			var blocks []Block
			var hash uint64
			for range 1 + random.IntN(8) {
				hash = Chain(hash, random.Uint64N(5)/4)
				blocks = append(blocks, Block{hash, 3})
			}
			indexed = append(indexed, index.Add(blocks, Tokens(blocks), random.IntN(2), 0).Copy(1000*random.Uint64N(3)).WithTemplate(int(seed%5)))
			plain = append(plain, OfBlocks(blocks))
		}
		for _, prompts := range [][]Prompt{append(indexed, Prompt{}), plain} {
			for i, a := range prompts {
				var cache LRU
				cache.Add(a, 0)
				for j, b := range prompts {
					if got, want := a.Common(b), cache.Hit(b); got != want {
						t.Fatalf("seed %d: prompts %d and %d have %d tokens in common, want %d", seed, i, j, got, want)
					}
				}
			}
		}
	}
}
