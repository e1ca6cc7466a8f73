package sim

import (
	"encoding/binary"
	"hash/fnv"
	"io"
	"slices"
	"sync"
)

const (
	blockTokens = 16
	// generationBlocks bounds the cache at twice this many blocks, 16M tokens.
	generationBlocks = 1 << 19
)

// A prefixCache remembers whole blocks of tokens by the hash of all that leads
// up to their end. When the young generation is full, the old one is forgotten.
type prefixCache struct {
	mu            sync.Mutex
	young, old    map[uint64]bool
	hits, queries int
}

// lookup returns how many of the first tokens are cached.
func (c *prefixCache) lookup(tokens []string) int {
	chain := blockChain(tokens)
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := 0
	for _, hash := range chain {
		if !c.young[hash] && !c.old[hash] {
			break
		}
		cached += blockTokens
	}
	c.hits += cached
	c.queries += len(tokens)
	return cached
}

func (c *prefixCache) add(tokens []string) {
	chain := blockChain(tokens)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || len(c.young) >= generationBlocks {
		c.young, c.old = map[uint64]bool{}, c.young
	}
	for _, hash := range chain {
		c.young[hash] = true
	}
}

func (c *prefixCache) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.young, c.old = nil, nil
}

func (c *prefixCache) counts() (hits, queries int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hits, c.queries
}

func blockChain(tokens []string) []uint64 {
	var chain []uint64
	var hash uint64
	for block := range slices.Chunk(tokens[:len(tokens)/blockTokens*blockTokens], blockTokens) {
		hash = hashTokens(hash, block)
		chain = append(chain, hash)
	}
	return chain
}

func hashTokens(seed uint64, tokens []string) uint64 {
	h := fnv.New64a()
	h.Write(binary.LittleEndian.AppendUint64(nil, seed))
	for _, token := range tokens {
		_, _ = io.WriteString(h, token)
		h.Write([]byte{' '})
	}
	return h.Sum64()
}
