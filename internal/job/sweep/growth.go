package sweep

import (
	"slices"
	"time"
)

const (
	growthParts = 10
	// A load 5% over capacity adds growthShare of a step's length to the wait by
	// the last part. Less than leastGrowth is a machine's noise.
	growthShare = 0.04
	leastGrowth = 100 * time.Millisecond
)

// A growth tells a queue that grows from one that comes and goes: there is a
// part of the step in which even the luckiest request waited much longer than
// the typical one at its beginning.
type growth struct {
	planned   int
	threshold time.Duration
	opening   []time.Duration
	// typical is the median of opening, once the whole first part has ended.
	typical time.Duration
	parts   []part
}

type part struct {
	ended    int
	shortest time.Duration
}

// newGrowth returns nil for a step with too few requests to tell.
func newGrowth(planned int, duration time.Duration) *growth {
	parts := min(growthParts, planned/3)
	if parts < 2 {
		return nil
	}
	return &growth{planned: planned, parts: make([]part, parts), threshold: max(leastGrowth, time.Duration(growthShare*float64(duration)))}
}

// add takes the wait of the request that was sent as the given number.
func (g *growth) add(number uint64, wait time.Duration) {
	index := min(int(number)*len(g.parts)/g.planned, len(g.parts)-1)
	p := &g.parts[index]
	if p.ended++; p.ended == 1 || wait < p.shortest {
		p.shortest = wait
	}
	if index > 0 {
		return
	}
	if g.opening = append(g.opening, wait); g.whole(*p) {
		slices.Sort(g.opening)
		g.typical = g.opening[len(g.opening)/2]
	}
}

func (g *growth) whole(p part) bool { return p.ended >= g.planned/len(g.parts) }

func (g *growth) grew() bool {
	return g != nil && g.whole(g.parts[0]) && slices.ContainsFunc(g.parts, func(p part) bool {
		return g.whole(p) && p.shortest-g.typical > g.threshold
	})
}
