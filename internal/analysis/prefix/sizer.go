package prefix

import "slices"

// A Sizer finds the size of an engine's cache from the cached tokens that it reported.
type Sizer struct {
	// sizes are 2% apart. At each, hit sums the model's hits, wrong how far they are from
	// the engine's where that is over slack, and over the same with its sign.
	sizes, hit, wrong, over []int
	// unlike holds the engine's count for each prompt that began like none before it.
	unlike         []int
	caches         map[string]*LRU
	requests       int
	tokens, cached int
	// longest is the most tokens of a request and its reply, which the cache must hold.
	longest int
}

const (
	// slack is the error of a hit that comes of whole blocks and of estimated counts.
	slack = 32
	// maxTemplate is the most tokens that a chat template is taken to begin with.
	maxTemplate = 256
)

// NewSizer returns a Sizer that has seen nothing.
func NewSizer() *Sizer {
	s := &Sizer{caches: map[string]*LRU{}}
	for size := 256.0; size < 1<<30; size *= 1.02 {
		s.sizes = append(s.sizes, int(size))
	}
	s.sizes = append(s.sizes, Unlimited)
	s.hit, s.wrong, s.over = make([]int, len(s.sizes)), make([]int, len(s.sizes)), make([]int, len(s.sizes))
	return s
}

// Add takes the next request of one of several like engines, with its counts. Cached
// is negative if the engine gave none.
func (s *Sizer) Add(engine string, p Prompt, input, output, cached int) {
	c := s.caches[engine]
	if c == nil {
		c = new(LRU)
		s.caches[engine] = c
	}
	if p.Known() && cached >= 0 {
		s.requests, s.tokens, s.cached = s.requests+1, s.tokens+input, s.cached+cached
		s.compare(c, p, cached)
	}
	s.longest = max(s.longest, input+output)
	c.Add(p, input+output-p.tokens)
}

func (s *Sizer) compare(c *LRU, p Prompt, cached int) {
	if c.Hit(p) == 0 {
		s.unlike = append(s.unlike, cached)
		return
	}
	c.hits(p, s.sizes, func(i, tokens int) {
		s.hit[i] += tokens
		if off := tokens - cached; max(off, -off) > slack {
			s.wrong[i], s.over[i] = s.wrong[i]+max(off, -off), s.over[i]+off
		}
	})
}

// template returns the tokens that hit in most prompts that began like no other.
func (s *Sizer) template() int {
	if len(s.unlike) < 8 {
		return 0
	}
	slices.Sort(s.unlike)
	if tokens := s.unlike[len(s.unlike)/4]; tokens <= maxTemplate {
		return tokens
	}
	return 0
}

// A Sizing is what an engine's counts say of its cache.
type Sizing struct {
	// Requests counts those with a known prompt and a cached count. The rest is of those.
	Requests int
	// Size is 0 unless evictions show it.
	Size int
	// Template is the length to give Prompt.WithTemplate.
	Template int
	// Real is the engine's cached share, and Modelled that of an LRU of Size. Off is the
	// second less the first, apart from errors of a block or two in a request.
	Real, Modelled, Off float64
}

// Sizing gives a size only if it explains most of what a cache without a limit gets
// wrong, and if sizes far from it do worse.
func (s *Sizer) Sizing() Sizing {
	if s.requests == 0 {
		return Sizing{}
	}
	found, at := Sizing{Requests: s.requests, Template: s.template(), Real: float64(s.cached) / float64(s.tokens)}, len(s.sizes)-1
	least := slices.Min(s.wrong)
	gain := s.wrong[at] - least
	good := func(wrong int) bool { return wrong <= least+gain/100 }
	low, high := slices.IndexFunc(s.wrong, good), at
	for !good(s.wrong[high]) {
		high--
	}
	middle := (low + high) / 2
	// The misses of a few requests may have another cause, such as a restart.
	evicted := gain > least && gain > 3*s.tokens/s.requests
	if evicted && low > 0 && s.sizes[high] <= 2*s.sizes[low] && s.sizes[middle] >= s.longest {
		found.Size, at = s.sizes[middle], middle
	}
	over := s.over[at]
	for _, cached := range s.unlike {
		if off := found.Template - cached; max(off, -off) > slack {
			over += off
		}
	}
	found.Modelled = float64(s.hit[at]+found.Template*len(s.unlike)) / float64(s.tokens)
	found.Off = float64(over) / float64(s.tokens)
	return found
}
