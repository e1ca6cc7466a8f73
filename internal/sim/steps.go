package sim

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/timeheap"
)

// A stepper runs a profile's scheduler in real time. It keeps the schedule on a clock
// of its own, which a timer follows, so that late timers do not add up.
type stepper struct {
	profile steps.Profile
	origin  time.Time

	mu        sync.Mutex
	scheduler *steps.Scheduler[*stepped]
	cache     stepCache
	// arriving holds the requests that the scheduler has yet to see.
	arriving timeheap.Heap[*stepped]
	arrivals int
	// due is when the step ends, or when the last one did. It counts from origin.
	due      time.Duration
	stepping bool
	timer    *time.Timer
}

// A stepped is a request in a stepper, whose mutex guards it.
type stepped struct {
	sequence steps.Sequence[*stepped]
	// blocks are of the prompt and then of the reply.
	blocks        []prefix.Block
	promptBlocks  int
	arrived, left bool
	// counted says that it is in the cache's metrics.
	counted bool
	// frames holds the length of the reply after each step that has not been sent.
	frames []int
	wake   chan struct{}
}

// maxCacheTokens bounds the prefix cache of a profile that has no size for it.
const maxCacheTokens = 1 << 24

func newStepper(p steps.Profile) *stepper {
	s := &stepper{profile: p, origin: time.Now()}
	s.cache.lru.Size = cmp.Or(p.CacheTokens.Value, maxCacheTokens)
	s.scheduler = steps.NewScheduler(p, &s.cache)
	return s
}

// submit queues a request, for which the caller must call leave.
func (s *stepper) submit(input, output, choices int, blocks []prefix.Block) *stepped {
	r := &stepped{blocks: blocks, promptBlocks: min(input/blockTokens, len(blocks)), wake: make(chan struct{}, 1)}
	r.sequence = steps.Sequence[*stepped]{Request: r, Input: input, Output: output, Choices: choices}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrivals++
	s.arriving.Add(time.Since(s.origin)+s.profile.Costs.Delay(input), s.arrivals, r)
	s.catchUp()
	return r
}

func (s *stepper) leave(r *stepped) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.left = true; r.arrived {
		s.scheduler.Remove(&r.sequence)
	}
}

// next waits for r's next frame. It returns the length of the reply with that frame and
// the cached tokens, or false if ctx ends first.
func (s *stepper) next(ctx context.Context, r *stepped) (length, cached int, ok bool) {
	for {
		s.mu.Lock()
		if ok = len(r.frames) > 0; ok {
			length, cached, r.frames = r.frames[0], r.sequence.Cached, r.frames[1:]
		}
		s.mu.Unlock()
		if ok {
			return length, cached, true
		}
		select {
		case <-r.wake:
		case <-ctx.Done():
			return 0, 0, false
		}
	}
}

// catchUp runs the steps that are due, and sets the timer for whatever comes next.
func (s *stepper) catchUp() {
	for now := time.Since(s.origin); s.stepping || len(s.arriving) > 0; {
		at := s.due
		if !s.stepping {
			at = max(at, s.arriving[0].At)
		}
		if at > now {
			s.wakeAt(at)
			return
		}
		s.step(at)
	}
}

func (s *stepper) wakeAt(at time.Duration) {
	wait := at - time.Since(s.origin)
	if s.timer != nil {
		s.timer.Reset(wait)
		return
	}
	s.timer = time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.catchUp()
	})
}

// step ends the current step, if there is one, and begins the next.
func (s *stepper) step(at time.Duration) {
	if s.stepping {
		for _, q := range s.scheduler.End() {
			r := q.Request
			r.frames = append(r.frames, q.Produced)
			select {
			case r.wake <- struct{}{}:
			default:
			}
		}
	}
	for len(s.arriving) > 0 && s.arriving[0].At <= at {
		if r := s.arriving.Next().Value; !r.left {
			r.arrived = true
			s.scheduler.Add(&r.sequence)
		}
	}
	batch, working := s.scheduler.Begin()
	if s.due, s.stepping = at, working; working {
		s.due += s.profile.Costs.Time(batch)
	}
}

func (s *stepper) resetCache() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.lru = prefix.LRU{Size: s.cache.lru.Size}
}

func (s *stepper) gauges() gauges {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := gauges{hits: s.cache.hits, queries: s.cache.queries}
	g.running, g.waiting, g.preemptions = s.scheduler.Counts()
	if g.used, g.size = g.running, s.profile.Slots.Value; s.profile.CacheTokens.Value > 0 {
		g.used, g.size = s.scheduler.MemoryUsed(), s.profile.CacheTokens.Value
	}
	return g
}

// A stepCache is the scheduler's view of a cache of whole blocks.
type stepCache struct {
	lru           prefix.LRU
	hits, queries int
}

func (r *stepped) prompt() prefix.Prompt { return prefix.OfBlocks(r.blocks[:r.promptBlocks]) }

func (c *stepCache) Hit(r *stepped, replies int) int {
	return c.lru.HitBeside(r.prompt(), replies) / blockTokens * blockTokens
}

func (c *stepCache) Common(a, b *stepped) int { return a.prompt().Common(b.prompt()) }

func (c *stepCache) Add(r *stepped, tokens int) {
	if !r.counted {
		r.counted = true
		c.hits, c.queries = c.hits+r.sequence.Cached, c.queries+r.sequence.Input
	}
	c.lru.Add(prefix.OfBlocks(r.blocks[:min(tokens/blockTokens, len(r.blocks))]), 0)
}

func (c *stepCache) AddLast(r *stepped, tokens int) { c.Add(r, tokens) }
