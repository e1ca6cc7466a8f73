package send

import (
	"time"

	"github.com/tokentape/tokentape/internal/timeheap"
)

// A queue decides which built request leaves next, and what it waited for. It
// reads no clock: its times are offsets from the start of the run.
type queue struct {
	// A job moves from later to soon when its connection should be opened, and on
	// to ready when only a slot can hold it back.
	later, soon, ready timeheap.Heap[*job]

	// limit is the number of slots; 0 is no limit.
	limit    int
	inFlight int
	// freed holds when each free slot that has been used became free, oldest first.
	freed []time.Duration
}

func (q *queue) push(j *job) { q.later.Add(j.ready, j.order, j) }

func (q *queue) advance(now time.Duration) {
	for q.later.Len() > 0 && q.later[0].At <= now+ConnectAhead {
		j := q.later.Next().Value
		q.soon.Add(j.ready, j.order, j)
	}
	for q.soon.Len() > 0 && q.soon[0].At <= now {
		// Slots go in the order of reservation, so that a conversation under way goes on
		// before a backlog of new ones pushes it out of the engine's cache.
		j := q.soon.Next().Value
		q.ready.Add(0, j.order, j)
	}
}

func (q *queue) canPop() bool { return q.ready.Len() > 0 && (q.limit == 0 || q.inFlight < q.limit) }

// pop takes the next job and a slot for it. The job's wait for the slot ends
// when the slot became free, so any time since then counts as our lateness.
func (q *queue) pop() *job {
	j := q.ready.Next().Value
	if q.limit > 0 && q.inFlight+len(q.freed) == q.limit {
		j.lag.Slot = max(0, q.freed[0]-j.ready)
		q.freed = q.freed[1:]
	}
	q.inFlight++
	return j
}

func (q *queue) release(now time.Duration) {
	q.inFlight--
	if q.limit > 0 {
		q.freed = append(q.freed, now)
	}
}

// next returns when advance next has work to do.
func (q *queue) next() (at time.Duration, ok bool) {
	if q.later.Len() > 0 {
		// Half of the lead is enough, and by then most jobs have moved on during a
		// wake-up that was needed anyway.
		at, ok = q.later[0].At-ConnectAhead/2, true
	}
	if q.soon.Len() > 0 && (!ok || q.soon[0].At < at) {
		at, ok = q.soon[0].At, true
	}
	return at, ok
}

// connectionsWanted returns how many open connections should stand by.
func (q *queue) connectionsWanted() int {
	n := q.soon.Len() + q.ready.Len()
	if q.limit == 0 {
		return n
	}
	// A slot may stay taken for minutes, so only a few wait for one.
	return min(n, q.limit-q.inFlight+min(q.inFlight, 8))
}
