package replay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// A dispatcher writes each request at its time. One goroutine does all the
// writing, which keeps the order and needs only one exact timer; the waiting
// for replies is done elsewhere.
type dispatcher struct {
	pool     *upstream.Pool
	recorder *observe.Recorder
	alarm    alarm
	// bytes is the look-ahead's budget, which the feeder takes from.
	bytes *semaphore.Weighted
	// maxOpen is the number of connections that this process can afford.
	maxOpen int
	// refusalPause is how long a request that could not connect keeps its slot. An
	// endless trace would otherwise fail as fast as a dead engine refuses it.
	refusalPause time.Duration

	// origin is the run's time zero. It is set before begun is closed.
	origin time.Time
	begun  chan struct{}

	sent, ended atomic.Int64
	flaws       flawCount
	// starved says that a request waited because we could open no connection.
	starved atomic.Bool
	// workers are the goroutines that connect and those that receive.
	workers sync.WaitGroup

	mu     sync.Mutex
	queue  *queue
	spares spares
	// fed says that no more jobs will come.
	fed bool
	// wakeAt is when the alarm rings, while asleep.
	wakeAt time.Duration
	asleep bool
}

func newDispatcher(pool *upstream.Pool, recorder *observe.Recorder, slots int) (*dispatcher, error) {
	alarm, err := newAlarm()
	if err != nil {
		return nil, err
	}
	return &dispatcher{
		pool: pool, recorder: recorder, alarm: alarm, bytes: semaphore.NewWeighted(aheadBytes),
		maxOpen: connectionLimit(), begun: make(chan struct{}), queue: newQueue(slots),
	}, nil
}

// close waits for the replies. It follows run and the feed.
func (d *dispatcher) close() {
	d.workers.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	// A late change must not set an alarm that is closed.
	d.asleep = false
	d.spares.discard(func(spare) bool { return true })
	d.alarm.close()
}

// change runs f under the lock, and wakes the dispatcher if f says so.
func (d *dispatcher) change(f func() (wake bool)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f() && d.asleep {
		d.asleep = false
		d.alarm.set(time.Now())
	}
}

func (d *dispatcher) push(j *job) {
	d.change(func() bool {
		d.queue.push(j)
		return j.ready-connectAhead/2 < d.wakeAt
	})
}

func (d *dispatcher) endFeed() {
	d.change(func() bool {
		d.fed = true
		return true
	})
}

// release frees the slot of a request that ended at the given time.
func (d *dispatcher) release(at time.Time) {
	d.change(func() bool {
		d.queue.release(at.Sub(d.origin))
		return d.queue.ready.Len() > 0
	})
}

// run sends until the feed has ended and the queue is empty, or sending ends.
// The requests in flight are cut off only when ctx ends.
func (d *dispatcher) run(ctx, sending context.Context) {
	defer context.AfterFunc(sending, d.endFeed)()
	for sending.Err() == nil {
		j, conn, done := d.next(sending)
		switch {
		case done:
			return
		case j == nil:
			d.alarm.wait()
		default:
			d.launch(ctx, j, conn)
		}
	}
}

// next returns a job to send now and a connection for it, if one is open.
// Without a job it sets the alarm.
func (d *dispatcher) next(sending context.Context) (j *job, conn *upstream.Conn, done bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.asleep = false
	now := time.Since(d.origin)
	d.queue.advance(now)
	if d.queue.canPop() {
		if d.queue.inFlight < d.maxOpen {
			return d.queue.pop(), d.spares.take(), false
		}
		d.starved.Store(true)
	}
	if d.fed && d.queue.len() == 0 || sending.Err() != nil {
		return nil, nil, true
	}
	d.stock(sending)
	// Even with nothing due, spare connections have to be renewed.
	d.wakeAt, d.asleep = now+spareLife/4, true
	if at, ok := d.queue.next(); ok {
		d.wakeAt = min(d.wakeAt, at)
	}
	d.alarm.set(d.origin.Add(d.wakeAt))
	return nil, nil, false
}
