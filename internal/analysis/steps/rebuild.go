package steps

import (
	"container/heap"
	"math"
	"time"

	"github.com/tokentape/tokentape/internal/timeheap"
)

// A cutter merges the frames of the open streams by time and cuts them into steps. It
// holds only the frames that lie ahead of the latest Start.
//
// No fixed gap parts two steps: one engine's take 2 ms, and another spreads the frames
// of a single step over 5 ms. So a step ends where a stream has its next frame, or at a
// gap that is long against the pace of the streams on both sides of it.
type cutter struct {
	streams timeheap.Heap[*stream]
	// group has the frames since the last cut, and taken counts those before them.
	group []frame
	taken int
	// lastFrame is the time of the last frame before the group.
	lastFrame time.Duration
	steps     []step
}

type stream struct {
	request *request
	times   []time.Duration
	next    int
	// place is 1 more than the number of frames, of all streams, before its latest.
	place int
}

type frame struct {
	at     time.Duration
	stream *stream
	index  int
}

const never = time.Duration(math.MaxInt64)

// before and after are the gaps to the same stream's other frames.
func (f frame) before() time.Duration {
	if f.index == 0 {
		return never
	}
	return f.at - f.stream.times[f.index-1]
}

func (f frame) after() time.Duration {
	if f.index+1 == len(f.stream.times) {
		return never
	}
	return f.stream.times[f.index+1] - f.at
}

func (c *cutter) open(q *request, times []time.Duration) {
	c.streams.Add(times[0], 0, &stream{request: q, times: times})
}

// advance takes the frames that came before t.
func (c *cutter) advance(t time.Duration) {
	for len(c.streams) > 0 && c.streams[0].At < t {
		s := c.streams[0].Value
		c.take(frame{s.times[s.next], s, s.next})
		if s.next++; s.next == len(s.times) {
			c.streams.Next()
			continue
		}
		c.streams[0].At = s.times[s.next]
		heap.Fix(&c.streams, 0)
	}
}

func (c *cutter) close() []step {
	c.advance(never)
	if len(c.group) > 0 {
		c.cut(len(c.group))
	}
	return c.steps
}

func (c *cutter) take(f frame) {
	c.group = append(c.group, f)
	n := len(c.group) - 1
	switch earlier := f.stream.place - 1 - c.taken; {
	case n > 0 && apart(c.group[n-1], f):
		c.cut(n)
	case earlier >= 0:
		at, _ := widestGap(c.group[earlier:])
		c.cut(earlier + at)
	}
	f.stream.place = c.taken + len(c.group)
}

// apart reports whether two frames that follow each other are of different steps.
func apart(a, b frame) bool {
	pace := min(a.after(), b.before())
	if pace == never {
		pace = min(a.before(), b.after())
	}
	if pace == never {
		return b.at-a.at > time.Millisecond
	}
	return b.at-a.at > pace*2/5
}

// widestGap returns the index of the frame that follows the widest gap, and that gap.
func widestGap(frames []frame) (at int, gap time.Duration) {
	for i := 1; i < len(frames); i++ {
		if g := frames[i].at - frames[i-1].at; g >= gap {
			at, gap = i, g
		}
	}
	return at, gap
}

// cut makes a step of the group's first n frames.
func (c *cutter) cut(n int) {
	frames := c.group[:n]
	_, inner := widestGap(frames)
	s := step{at: frames[0].at, tight: 4*inner <= frames[0].at-c.lastFrame}
	if len(c.steps) > 0 {
		s.at = max(s.at, c.steps[len(c.steps)-1].at) // even if exchanges came out of order
	}
	for _, f := range frames {
		q := f.stream.request
		q.last = len(c.steps)
		if f.index == 0 {
			q.first = q.last
		} else {
			s.frames += int32(q.choices)
		}
	}
	c.steps, c.lastFrame, c.taken = append(c.steps, s), frames[n-1].at, c.taken+n
	c.group = c.group[:copy(c.group, c.group[n:])]
}
