package observe

import (
	"runtime"
	"sync"
	"time"
)

const (
	// batchDelay is how long work may gather before a worker is woken for it.
	// Waking one costs more than decoding a dozen frames.
	batchDelay = 50 * time.Millisecond
	// batchSize is how many taps may gather.
	batchSize = 256
	// timeSlice is how long a worker runs before it lets waiting goroutines go first.
	timeSlice = 200 * time.Microsecond
	// yieldFor is how long it goes on doing so while work is waiting. On a full
	// processor it would otherwise fall behind until records are lost.
	yieldFor = 50 * time.Millisecond
)

// A job does a slice of one kind of work on a tap, and reports whether there is more.
type job func(*Tap, *scratch, *workQueue) (more bool)

// A workQueue holds the taps that wait for a job, and the workers that do it.
type workQueue struct {
	job     job
	mu      sync.Mutex
	ready   sync.Cond
	queue   []*Tap
	first   int // queue[:first] has been taken
	timer   *time.Timer
	armed   bool
	closed  bool
	workers sync.WaitGroup
}

func newWorkQueue(workers int, do job) *workQueue {
	q := &workQueue{job: do}
	q.ready.L = &q.mu
	q.timer = time.AfterFunc(time.Hour, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.armed = false
		q.ready.Signal()
	})
	q.timer.Stop()
	for range workers {
		q.workers.Go(q.work)
	}
	return q
}

// push queues a tap, and wakes a worker now or within batchDelay.
func (q *workQueue) push(t *Tap, now bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.first > 0 && q.first >= len(q.queue)/2 {
		n := copy(q.queue, q.queue[q.first:])
		clear(q.queue[n:])
		q.queue, q.first = q.queue[:n], 0
	}
	q.queue = append(q.queue, t)
	switch {
	case now || len(q.queue)-q.first >= batchSize:
		q.ready.Signal()
	case !q.armed && !q.closed:
		q.armed = true
		q.timer.Reset(batchDelay)
	}
}

func (q *workQueue) wake() { q.ready.Signal() }

// pop waits for a tap, and says whether it was the last. It returns nil once the
// workQueue is closed and empty.
func (q *workQueue) pop() (t *Tap, last bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.first == len(q.queue) {
		if q.closed {
			return nil, true
		}
		q.ready.Wait()
	}
	t, q.queue[q.first] = q.queue[q.first], nil
	q.first++
	if len(q.queue)-q.first >= batchSize {
		q.ready.Signal()
	}
	return t, q.first == len(q.queue)
}

func (q *workQueue) work() {
	var s scratch
	var began, rested time.Time // of this stretch of work
	for t, last := q.pop(); t != nil; t, last = q.pop() {
		if began.IsZero() {
			began = time.Now()
			rested = began
		}
		if more := t.workGuarded(&s, q); more {
			q.push(t, true)
		} else if last {
			began = time.Time{}
			continue
		}
		if time.Since(rested) > timeSlice && time.Since(began) < yieldFor {
			runtime.Gosched()
			rested = time.Now()
		}
	}
}

func (q *workQueue) close() {
	q.mu.Lock()
	q.closed = true
	q.timer.Stop()
	q.ready.Broadcast()
	q.mu.Unlock()
	q.workers.Wait()
}
