package sim

import (
	"encoding/binary"
	"hash/fnv"
	"io"
	"slices"
	"sync"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
)

const blockTokens = 16

// A prefixCache is the engine's cache of whole blocks, with its metrics.
type prefixCache struct {
	mu            sync.Mutex
	blocks        prefix.LRU
	hits, queries int
}

// lookup returns how many of the first tokens are cached.
func (c *prefixCache) lookup(tokens []string) int {
	blocks := blocksOf(tokens)
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.blocks.Hit(prefix.OfBlocks(blocks))
	c.hits += cached
	c.queries += len(tokens)
	return cached
}

func (c *prefixCache) add(tokens []string) {
	blocks := blocksOf(tokens)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blocks.Size = maxCacheTokens
	c.blocks.Add(prefix.OfBlocks(blocks), 0)
}

func (c *prefixCache) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blocks = prefix.LRU{}
}

func blocksOf(tokens []string) (blocks []prefix.Block) {
	var hash uint64
	for block := range slices.Chunk(tokens[:len(tokens)/blockTokens*blockTokens], blockTokens) {
		hash = hashTokens(hash, block)
		blocks = append(blocks, prefix.Block{Hash: hash, Tokens: blockTokens})
	}
	return blocks
}

func (c *prefixCache) counts() (hits, queries int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hits, c.queries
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
