package send

import (
	"container/heap"
	"time"
)

// A queue decides which built request leaves next, and what it waited for. It
// reads no clock: its times are offsets from the start of the run.
type queue struct {
	// A job moves from later to soon when its connection should be opened, and on
	// to ready when only a slot can hold it back.
	later, soon, ready jobHeap

	// limit is the number of slots; 0 is no limit.
	limit    int
	inFlight int
	// freed holds when each free slot that has been used became free, oldest first.
	freed []time.Duration
}

func newQueue(limit int) *queue {
	byTime := func(a, b *job) bool { return a.ready < b.ready || a.ready == b.ready && a.order < b.order }
	// Slots go in the order of reservation, so that a conversation under way goes on
	// before a backlog of new ones pushes it out of the engine's cache.
	byOrder := func(a, b *job) bool { return a.order < b.order }
	return &queue{later: jobHeap{less: byTime}, soon: jobHeap{less: byTime}, ready: jobHeap{less: byOrder}, limit: limit}
}

func (q *queue) push(j *job) { heap.Push(&q.later, j) }

func (q *queue) advance(now time.Duration) {
	for q.later.Len() > 0 && q.later.jobs[0].ready <= now+ConnectAhead {
		heap.Push(&q.soon, heap.Pop(&q.later))
	}
	for q.soon.Len() > 0 && q.soon.jobs[0].ready <= now {
		heap.Push(&q.ready, heap.Pop(&q.soon))
	}
}

func (q *queue) canPop() bool { return q.ready.Len() > 0 && (q.limit == 0 || q.inFlight < q.limit) }

// pop takes the next job and a slot for it. The job's wait for the slot ends
// when the slot became free, so any time since then counts as our lateness.
func (q *queue) pop() *job {
	j := heap.Pop(&q.ready).(*job)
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
		at, ok = q.later.jobs[0].ready-ConnectAhead/2, true
	}
	if q.soon.Len() > 0 && (!ok || q.soon.jobs[0].ready < at) {
		at, ok = q.soon.jobs[0].ready, true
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

type jobHeap struct {
	jobs []*job
	less func(a, b *job) bool
}

func (h *jobHeap) Len() int           { return len(h.jobs) }
func (h *jobHeap) Less(i, j int) bool { return h.less(h.jobs[i], h.jobs[j]) }
func (h *jobHeap) Swap(i, j int)      { h.jobs[i], h.jobs[j] = h.jobs[j], h.jobs[i] }
func (h *jobHeap) Push(j any)         { h.jobs = append(h.jobs, j.(*job)) }

func (h *jobHeap) Pop() any {
	last := len(h.jobs) - 1
	j := h.jobs[last]
	h.jobs[last] = nil
	h.jobs = h.jobs[:last]
	return j
}
