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
	l := &workQueue{job: do}
	l.ready.L = &l.mu
	l.timer = time.AfterFunc(time.Hour, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.armed = false
		l.ready.Signal()
	})
	l.timer.Stop()
	for range workers {
		l.workers.Go(l.work)
	}
	return l
}

// push queues a tap, and wakes a worker now or within batchDelay.
func (l *workQueue) push(t *Tap, now bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first > 0 && l.first >= len(l.queue)/2 {
		n := copy(l.queue, l.queue[l.first:])
		clear(l.queue[n:])
		l.queue, l.first = l.queue[:n], 0
	}
	l.queue = append(l.queue, t)
	switch {
	case now || len(l.queue)-l.first >= batchSize:
		l.ready.Signal()
	case !l.armed && !l.closed:
		l.armed = true
		l.timer.Reset(batchDelay)
	}
}

func (l *workQueue) wake() { l.ready.Signal() }

// pop waits for a tap, and says whether it was the last. It returns nil once the
// workQueue is closed and empty.
func (l *workQueue) pop() (t *Tap, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.first == len(l.queue) {
		if l.closed {
			return nil, true
		}
		l.ready.Wait()
	}
	t, l.queue[l.first] = l.queue[l.first], nil
	l.first++
	if len(l.queue)-l.first >= batchSize {
		l.ready.Signal()
	}
	return t, l.first == len(l.queue)
}

func (l *workQueue) work() {
	var s scratch
	var began, rested time.Time // of this stretch of work
	for t, last := l.pop(); t != nil; t, last = l.pop() {
		if began.IsZero() {
			began = time.Now()
			rested = began
		}
		if more := t.workGuarded(&s, l); more {
			l.push(t, true)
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

func (l *workQueue) close() {
	l.mu.Lock()
	l.closed = true
	l.timer.Stop()
	l.ready.Broadcast()
	l.mu.Unlock()
	l.workers.Wait()
}
