package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/timeheap"
)

// A Timed is a request of which only the thread and the times are known, as in a
// published trace.
type Timed struct {
	ID string
	// Thread names the agent that sent it, and Above the one that started that agent.
	Thread, Above string
	Start, End    time.Duration
}

type timedThread struct {
	above   *timedThread
	session string
	// unfinished counts the requests that have yet to end, those to come included.
	unfinished int
	// last ended last. Nothing waits yet for those of loose, which have all ended.
	last  *Timed
	loose []*Timed
}

// ByTimes returns the link of each request, by its ID. A request follows the one of
// its thread that ended last before it, and joins any other that nothing follows. A
// sub-agent's first follows one of the thread above, which joins the sub-agent once
// that has ended for good. Only the whole list can tell that, so a Linker cannot.
//
// It sorts requests by Start. Of two that start together, only the later in the
// list can wait for the other.
func ByTimes(requests []Timed) map[string]Link {
	slices.SortStableFunc(requests, func(a, b Timed) int { return cmp.Compare(a.Start, b.Start) })
	threads := timedThreads(requests)
	links := make(map[string]Link, len(requests))
	var running timeheap.Heap[*Timed]
	for i := range requests {
		r := &requests[i]
		for len(running) > 0 && running[0].At <= r.Start {
			ended := running.Next().Value
			threads[ended.Thread].end(ended)
		}
		links[r.ID] = threads[r.Thread].begin(r)
		running.Add(r.End, i, r)
	}
	return links
}

func timedThreads(requests []Timed) map[string]*timedThread {
	threads := map[string]*timedThread{}
	for _, r := range requests {
		t := threads[r.Thread]
		if t == nil {
			// A thread can only be below one that began before it, so there are no circles.
			t = &timedThread{session: cmp.Or(r.Above, r.Thread), above: threads[r.Above]}
			if t.above != nil {
				t.session = t.above.session
			}
			threads[r.Thread] = t
		}
		t.unfinished++
	}
	return threads
}

func (t *timedThread) end(r *Timed) {
	t.last, t.loose = r, append(t.loose, r)
	if t.unfinished--; t.unfinished == 0 && t.above != nil {
		t.above.loose = append(t.above.loose, t.loose...)
	}
}

func (t *timedThread) begin(r *Timed) Link {
	link, last := Link{Session: t.session, Evidence: ByID}, t.last
	if last != nil {
		link.Parent = last.ID
	} else if t.above != nil && t.above.last != nil {
		last = t.above.last
		link.SpawnedBy = last.ID
	}
	for _, other := range t.loose {
		if other != t.last {
			link.Joins = append(link.Joins, other.ID)
		}
		if last == nil || other.End > last.End {
			last = other
		}
	}
	if t.loose = t.loose[:0]; last != nil {
		link.Think = r.Start - last.End
	}
	return link
}
