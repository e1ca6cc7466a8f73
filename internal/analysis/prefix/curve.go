package prefix

import "math"

// hits visits, for each of some ascending sizes, how many of p's first tokens a cache
// of that size would hold. c must have no Size.
func (c *LRU) hits(p Prompt, sizes []int, visit func(i, tokens int)) {
	i, whole := 0, 0
	c.held(p, func(depth, length int) {
		for ; i < len(sizes) && sizes[i] < depth+length; i++ {
			visit(i, whole+within(sizes[i], depth, length))
		}
		whole += length
	})
	for ; i < len(sizes); i++ {
		visit(i, whole)
	}
}

// Unlimited is the size of a cache that never evicts.
const Unlimited = math.MaxInt

// A Curve finds the cached share at many sizes in one pass.
type Curve struct {
	sizes, hit []int
	replicas   []LRU
	tokens     int
}

// NewCurve takes the sizes of each replica's cache, in ascending order.
func NewCurve(sizes []int, replicas int) *Curve {
	return &Curve{sizes: sizes, hit: make([]int, len(sizes)), replicas: make([]LRU, replicas)}
}

// Add takes the next request, and the length of its reply.
func (c *Curve) Add(replica int, p Prompt, reply int) {
	c.tokens += p.tokens
	c.replicas[replica].hits(p, c.sizes, func(i, tokens int) { c.hit[i] += tokens })
	c.replicas[replica].Add(p, reply)
}

// Shares returns the part of the known prompts' tokens that hit at each size.
func (c *Curve) Shares() []float64 {
	shares := make([]float64, len(c.hit))
	for i, hit := range c.hit {
		shares[i] = float64(hit) / float64(c.tokens)
	}
	return shares
}
