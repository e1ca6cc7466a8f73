package sweep

import (
	"slices"
	"time"
)

const (
	growthParts = 10
	// A load 5% over capacity adds growthShare of a step's length to the wait by
	// the last part. Less than minGrowth is a machine's noise.
	growthShare = 0.04
	minGrowth   = 100 * time.Millisecond
)

// A queueTrend detects a growing queue, as opposed to bursts. It splits a step into
// parts, and looks for one whose shortest wait is well above the first part's median.
type queueTrend struct {
	planned    int
	threshold  time.Duration
	firstWaits []time.Duration
	// baseline is the median of firstWaits, once the whole first part has ended.
	baseline time.Duration
	parts    []part
}

type part struct {
	ended    int
	shortest time.Duration
}

// newQueueTrend returns nil for a step with too few requests to tell.
func newQueueTrend(planned int, duration time.Duration) *queueTrend {
	parts := min(growthParts, planned/3)
	if parts < 2 {
		return nil
	}
	return &queueTrend{planned: planned, parts: make([]part, parts), threshold: max(minGrowth, time.Duration(growthShare*float64(duration)))}
}

// add takes the wait of the request that was sent as the given number.
func (g *queueTrend) add(number uint64, wait time.Duration) {
	index := min(int(number)*len(g.parts)/g.planned, len(g.parts)-1)
	p := &g.parts[index]
	if p.ended++; p.ended == 1 || wait < p.shortest {
		p.shortest = wait
	}
	if index > 0 {
		return
	}
	if g.firstWaits = append(g.firstWaits, wait); g.complete(*p) {
		slices.Sort(g.firstWaits)
		g.baseline = g.firstWaits[len(g.firstWaits)/2]
	}
}

func (g *queueTrend) complete(p part) bool { return p.ended >= g.planned/len(g.parts) }

func (g *queueTrend) grew() bool {
	return g != nil && g.complete(g.parts[0]) && slices.ContainsFunc(g.parts, func(p part) bool {
		return g.complete(p) && p.shortest-g.baseline > g.threshold
	})
}
