package prefix

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// A listCache is an LRU of single tokens, done the slow and plain way. Each is the
// hash of its prompt so far, and the latest come first.
type listCache struct {
	size   int
	tokens []uint64
}

func (c *listCache) hit(prompt []uint64) (n int) {
	for n < len(prompt) && slices.Contains(c.tokens, prompt[n]) {
		n++
	}
	return n
}

func (c *listCache) add(used []uint64) {
	c.tokens = append(slices.Clone(used), slices.DeleteFunc(c.tokens, func(token uint64) bool { return slices.Contains(used, token) })...)
	c.tokens = c.tokens[:min(len(c.tokens), c.size)]
}

// extended returns blocks with n new ones, each of so many tokens.
func extended(dice *rand.Rand, blocks []Block, n, tokens int) []Block {
	blocks = slices.Clone(blocks)
	for range n {
		blocks = append(blocks, Block{dice.Uint64(), tokens})
	}
	return blocks
}

func TestTheLRUAndTheCurveAgreeWithAListOfTokens(t *testing.T) {
	sizes := []int{1, 7, 40, 150, 400, Unlimited}
	for seed := range uint64(8) {
		dice := rand.New(rand.NewPCG(seed, 0))
		var index Index
		all, prompts := [][]Block{nil}, []Prompt{{}}
		for range 120 {
			// A new prompt is an old one, a part of it, or either with more.
			base := all[dice.IntN(len(all))]
			if dice.IntN(2) == 0 {
				base = base[:dice.IntN(len(base)+1)]
			}
			blocks := extended(dice, base, dice.IntN(5), 1+dice.IntN(4))
			all, prompts = append(all, blocks), append(prompts, index.Add(blocks, Tokens(blocks), dice.IntN(3), 0))
		}
		curve, unbounded := NewCurve(sizes, 1), NewUnbounded(1<<20)
		lists, indexed, plain := make([]listCache, len(sizes)), make([]LRU, len(sizes)), make([]LRU, len(sizes))
		hits, total := make([]int, len(sizes)), 0
		for n, p := range prompts {
			var tokens []uint64
			for _, b := range all[n] {
				for i := range b.Tokens {
					tokens = append(tokens, Chain(b.Hash, uint64(i)))
				}
			}
			used, reply := slices.Clone(tokens), dice.IntN(4)
			for range reply {
				used = append(used, dice.Uint64())
			}
			for i, size := range sizes {
				lists[i].size, indexed[i].Size, plain[i].Size = size, size, size
				want := lists[i].hit(tokens)
				if a, b := indexed[i].Hit(p), plain[i].Hit(OfBlocks(all[n])); a != want || b != want {
					t.Fatalf("seed %d, size %d, prompt %d: hit %d by the index and %d by blocks, want %d", seed, size, n, a, b, want)
				}
				hits[i] += want
				lists[i].add(used)
				indexed[i].Add(p, reply)
				plain[i].Add(OfBlocks(all[n]), reply)
			}
			curve.Add(0, p, reply)
			unbounded.Add(all[n], len(tokens))
			total += len(tokens)
		}
		for i, got := range curve.Shares() {
			if want := float64(hits[i]) / float64(total); got != want {
				t.Errorf("seed %d: the curve has %v at %d, want %v", seed, got, sizes[i], want)
			}
		}
		if got, want := unbounded.Share(), curve.Shares()[len(sizes)-1]; math.Abs(got-want) > 1e-5 {
			t.Errorf("seed %d: Unbounded has %v, and the curve %v", seed, got, want)
		}
	}
}

func TestAnLRUHoldsNoMoreRunsThanFit(t *testing.T) {
	dice, c := rand.New(rand.NewPCG(1, 0)), LRU{Size: 160}
	for range 5000 {
		c.Add(OfBlocks(extended(dice, nil, 3, 16)), 5)
	}
	if len(c.first) > 12 || len(c.stack) > 100 {
		t.Errorf("it has %d keys and a stack of %d", len(c.first), len(c.stack))
	}
}

func TestAnIndexGoesByTrueCounts(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 0))
	var index Index
	var c LRU
	// The estimates are half of the truth in the first turn, and right in the second.
	first := extended(dice, nil, 10, 10)
	second := extended(dice, first, 10, 10)
	index.Add(first, 200, 0, 0)
	c.Add(index.Add(second, 300, 0, 0), 0)
	for blocks, want := range map[int]int{5: 100, 10: 200, 15: 250} {
		if got := c.Hit(index.Add(extended(dice, second[:blocks], 1, 10), 400, 1, 0)); got != want {
			t.Errorf("%d blocks in common hit %d tokens, want %d", blocks, got, want)
		}
	}
}

func TestUnlikePromptsShareATemplate(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 0))
	var index Index
	var c LRU
	a := index.Add(extended(dice, nil, 5, 10), 50, 0, 0).WithTemplate(12)
	b := index.Add(extended(dice, nil, 5, 10), 50, 1, 0).WithTemplate(12)
	c.Add(a, 0)
	if got := []int{c.Hit(a), c.Hit(a.Copy(1)), c.Hit(b)}; !slices.Equal(got, []int{50, 12, 12}) {
		t.Errorf("got %v", got)
	}
}

// sized returns what a Sizer makes of 30 users who take turns at random, on an engine
// whose count of a prompt's cached tokens is given by report.
func sized(size int, report func(hit int) int) Sizing {
	dice, sizer, engine := rand.New(rand.NewPCG(1, 0)), NewSizer(), listCache{size: size / 64}
	var index Index
	users := make([][]Block, 30)
	for range 400 {
		user := dice.IntN(len(users))
		users[user] = extended(dice, users[user], 1, 64)
		var blocks []uint64
		for _, b := range users[user] {
			blocks = append(blocks, b.Hash)
		}
		input := Tokens(users[user])
		sizer.Add("", index.Add(users[user], input, user, 0), input, 0, report(64*engine.hit(blocks)))
		engine.add(blocks)
	}
	return sizer.Sizing()
}

func TestASizerFindsOnlyASizeThatEvictionsShow(t *testing.T) {
	truly := func(hit int) int { return hit }
	for _, size := range []int{3200, 12800} {
		if s := sized(size, truly); math.Abs(float64(s.Size)/float64(size)-1) > 0.03 || math.Abs(s.Modelled-s.Real) > 0.01 {
			t.Errorf("a cache of %d gives %+v", size, s)
		}
	}
	if s := sized(1<<20, truly); s.Size != 0 || s.Modelled != s.Real || s.Real < 0.8 {
		t.Errorf("a cache that never filled gives %+v", s)
	}
	if s := sized(1<<20, func(int) int { return 0 }); s.Size != 0 || s.Real != 0 || s.Modelled < 0.8 {
		t.Errorf("a cache that is off gives %+v", s)
	}
	dice := rand.New(rand.NewPCG(2, 0))
	if s := sized(1<<20, func(hit int) int { return hit * min(dice.IntN(3), 1) }); s.Size != 0 || s.Off < 0.2 {
		t.Errorf("a cache that misses at random gives %+v", s)
	}
	if s := sized(1<<20, func(hit int) int { return max(hit, 40) }); s.Template != 40 || s.Off != 0 || s.Modelled != s.Real {
		t.Errorf("a template of 40 tokens gives %+v", s)
	}
	if s := sized(3200, func(int) int { return -1 }); s != (Sizing{}) {
		t.Errorf("no counts give %+v", s)
	}
}
