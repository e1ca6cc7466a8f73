package why

import (
	"time"

	"github.com/tokentape/tokentape/capture"
)

const (
	// neighbours is how many exchanges are read before a request, and again after it.
	neighbours = 600
	// farthest is how far away they are looked for.
	farthest = 24 * time.Hour
)

// A window is the part of a capture that is read to explain a request.
type window struct {
	// since and until bound the starts.
	since, until time.Time
	// Before settled, streams that began ahead of the window may still have been running.
	settled time.Time
}

// whole reports whether the window holds all of the engine's work at t.
func (w window) whole(t time.Time) bool { return !t.Before(w.settled) && w.reaches(t) }

func (w window) reaches(t time.Time) bool { return t.Before(w.until) }

// windowAround sizes a window by its exchanges, so that a quiet engine gives enough
// to fit and a busy one takes no longer.
func (c Capture) windowAround(s *subject, runs []string) (w window, err error) {
	end := s.end().Add(1)
	w.since, w.until = s.start.Add(-farthest), end.Add(farthest)
	before, err := c.startsNear(runs, func(d time.Duration) (since, until time.Time) { return s.start.Add(-d), s.start })
	if err != nil {
		return w, err
	}
	if n := len(before); n > neighbours {
		// A request that ran beside a long one may be as long.
		w.since = before[n-neighbours]
		if long := s.start.Add(-s.lasted); long.Before(w.since) {
			w.since = long
		}
		w.settled = w.since.Add(s.start.Sub(w.since) / 2)
	}
	after, err := c.startsNear(runs, func(d time.Duration) (since, until time.Time) { return end, end.Add(d) })
	if len(after) > neighbours {
		w.until = after[neighbours]
	}
	return w, err
}

// startsNear widens a span until more than neighbours start in it. It decodes no exchange.
func (c Capture) startsNear(runs []string, span func(time.Duration) (since, until time.Time)) (starts []time.Time, err error) {
	q := capture.Query{Runs: runs, StartsAt: func(t time.Time) bool {
		starts = append(starts, t)
		return false
	}}
	for d := farthest >> 16; d <= farthest && len(starts) <= neighbours; d *= 4 {
		starts = starts[:0]
		q.Since, q.Until = span(d)
		for _, err := range c.Read(q) {
			if err != nil {
				return nil, err
			}
		}
	}
	return starts, nil
}
