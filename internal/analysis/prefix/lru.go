package prefix

import (
	"math"
	"slices"
)

// An LRU is an engine's prefix cache. It evicts the tokens that were used longest
// ago, and of one prompt's the last first, as vLLM and SGLang do. The zero value is
// empty and never evicts. Its cost follows the places where prompts part, and not
// their length.
//
// It is a stack with the latest tokens on top. A cache of any size holds the top of
// the same stack, so a token's depth says at which sizes it hits.
type LRU struct {
	// Size is the most tokens that it holds, or 0. It must not grow once in use.
	Size int

	// stack has the oldest run first, and nil where one was taken out. Nothing is
	// below bottom.
	stack  []*run
	bottom int
	// sums is a Fenwick tree of the lengths of the runs in stack, and total their sum.
	sums  []int
	total int
	// first holds the first run of each key.
	first map[uint64]*run
	path  []stretch
}

// A run is a stretch that was last used as a whole. Next continues it, and is older.
type run struct {
	stretch
	place int
	next  *run
}

// Hit returns how many of a prompt's first tokens are held. That may be all, though
// an engine computes the last one anew. It does not count as a use.
func (c *LRU) Hit(p Prompt) int { return c.HitBeside(p, 0) }

// HitBeside is Hit while so many tokens of the room are taken by others, that were not added.
func (c *LRU) HitBeside(p Prompt, taken int) (tokens int) {
	size := c.Size - taken
	if c.Size == 0 {
		size = math.MaxInt
	}
	c.held(p, func(depth, length int) { tokens += within(size, depth, length) })
	return tokens
}

// within returns how much of a run at that depth a cache of that size holds.
func within(size, depth, length int) int { return min(max(size-depth, 0), length) }

// held visits the runs with which p begins, from the top of the stack down.
func (c *LRU) held(p Prompt, visit func(depth, length int)) {
	c.path = p.path(c.path[:0], p.tokens)
	for _, s := range c.path {
		for r := c.first[s.key]; s.from < s.to; r = r.next {
			if r == nil {
				return
			}
			depth := c.total
			for i := r.place + 1; i > 0; i &= i - 1 {
				depth -= c.sums[i]
			}
			visit(depth, min(r.to, s.to)-s.from)
			s.from = r.to
		}
	}
}

// Add uses a prompt and the first tokens of its reply, which take room whether or
// not a later prompt carries them. So give the reply once, when it has ended. A
// negative reply leaves out so many of the prompt's last tokens.
func (c *LRU) Add(p Prompt, reply int) {
	c.path = p.path(c.path[:0], p.tokens+reply)
	if unnamed := p.tokens + reply - p.end; unnamed > 0 {
		c.push(&run{stretch: stretch{to: unnamed}})
	}
	for _, s := range slices.Backward(c.path) {
		r := c.first[s.key]
		for ; r != nil && r.to <= s.to; r = r.next {
			c.remove(r)
		}
		if r != nil {
			c.resize(r.place, r.from-s.to)
			r.from = s.to
		}
		top := &run{stretch: s, next: r}
		c.push(top)
		c.first[s.key] = top
	}
	if c.Size > 0 {
		c.evict()
	}
}

// evict drops the runs that lie wholly beyond Size.
func (c *LRU) evict() {
	for ; c.bottom < len(c.stack); c.bottom++ {
		r := c.stack[c.bottom]
		if r == nil {
			continue
		}
		if c.total-(r.to-r.from) < c.Size {
			return
		}
		c.remove(r)
		if c.first[r.key] == r {
			delete(c.first, r.key)
		}
		for before := c.first[r.key]; before != nil; before = before.next {
			if before.next == r {
				before.next = nil
			}
		}
	}
}

func (c *LRU) push(r *run) {
	if len(c.stack)+1 >= len(c.sums) {
		c.compact()
	}
	r.place, c.stack = len(c.stack), append(c.stack, r)
	c.resize(r.place, r.to-r.from)
}

func (c *LRU) remove(r *run) {
	c.stack[r.place] = nil
	c.resize(r.place, r.from-r.to)
}

func (c *LRU) resize(place, by int) {
	c.total += by
	for i := place + 1; i < len(c.sums); i += i & -i {
		c.sums[i] += by
	}
}

// compact closes the stack's gaps, and makes room for as many runs again.
func (c *LRU) compact() {
	if c.first == nil {
		c.first = map[uint64]*run{}
	}
	c.stack = slices.DeleteFunc(c.stack, func(r *run) bool { return r == nil })
	c.sums, c.total, c.bottom = make([]int, 2*len(c.stack)+64), 0, 0
	for place, r := range c.stack {
		r.place = place
		c.resize(place, r.to-r.from)
	}
}
