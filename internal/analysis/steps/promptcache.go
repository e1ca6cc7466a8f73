package steps

import "github.com/tokentape/tokentape/internal/analysis/prefix"

// A promptCache is a replica's Cache.
type promptCache struct{ lru prefix.LRU }

func (c *promptCache) Hit(f *flight, replies int) int {
	if !f.Prompt.Known() {
		return f.Cached
	}
	return c.lru.HitBeside(f.Prompt, replies)
}

func (c *promptCache) Add(f *flight, tokens int) {
	if f.Prompt.Known() {
		c.lru.Add(f.Prompt, min(tokens-f.Prompt.Tokens(), 0))
	}
}

// AddLast gives room to an unknown prompt too, where there is a limit to that.
func (c *promptCache) AddLast(f *flight, tokens int) {
	if f.Prompt.Known() || c.lru.Size > 0 {
		c.lru.Add(f.Prompt, tokens-f.Prompt.Tokens())
	}
}

func (c *promptCache) Common(a, b *flight) int { return a.Prompt.Common(b.Prompt) }
