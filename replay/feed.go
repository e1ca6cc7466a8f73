package replay

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tokentape/tokentape/capture"
)

// The look-ahead ends at whichever of these bounds comes first. What lies
// beyond them is still on disk, so a backlog costs no memory.
const (
	aheadTime     = 5 * time.Second
	aheadRequests = 4096
	aheadBytes    = 64 << 20
	// aheadTurns bounds the turns that wait for the reply before them.
	aheadTurns = 16384
)

// A job is a request that is built and ready to be written.
type job struct {
	entry
	// order is its place in the timetable.
	order int
	// ready is when it may leave, slots aside.
	ready time.Duration
	lag   capture.Lag
	built
	// turn is nil unless a later turn waits for this one.
	turn *turn
	// places gave it its place in the look-ahead, and weight is the bytes it took.
	places chan struct{}
	weight int64
}

// A feeder builds requests ahead of their time and hands them to the dispatcher.
type feeder struct {
	builder    *builder
	dispatcher *dispatcher
	options    *Options

	places, turnPlaces chan struct{}
	bytes              *semaphore.Weighted
	// filled is closed when the look-ahead is full for the first time.
	filled chan struct{}
	fill   func()

	conversations conversations
	waiting       sync.WaitGroup
}

func newFeeder(b *builder, d *dispatcher, o *Options) *feeder {
	places := aheadRequests
	if d.queue.limit > 0 {
		places = min(places, 2*min(places, d.queue.limit)+64)
	}
	f := &feeder{
		builder: b, dispatcher: d, options: o, bytes: d.bytes,
		places: make(chan struct{}, places), turnPlaces: make(chan struct{}, aheadTurns),
		filled: make(chan struct{}), conversations: conversations{},
	}
	f.fill = sync.OnceFunc(func() { close(f.filled) })
	return f
}

// feed returns when it has handed over every entry or ctx has ended. It passes
// what goes wrong to fail, which must end ctx.
func (f *feeder) feed(ctx context.Context, entries timetable, fail func(error)) {
	defer f.waiting.Wait()
	defer f.fill()
	order := 0
	for e, err := range entries {
		if err == nil && !f.awaitHorizon(ctx, e.due) {
			return
		}
		if err == nil {
			err = f.admit(ctx, &job{entry: e, order: order, ready: e.due}, fail)
		}
		if err != nil {
			fail(err)
		}
		if order++; ctx.Err() != nil {
			return
		}
	}
}

// awaitHorizon waits until due is within aheadTime.
func (f *feeder) awaitHorizon(ctx context.Context, due time.Duration) bool {
	if due <= aheadTime {
		return true
	}
	f.fill()
	select {
	case <-f.dispatcher.begun:
	case <-ctx.Done():
		return false
	}
	wait := due - aheadTime - time.Since(f.dispatcher.origin)
	// Oversleeping a little lets one wake-up build several requests.
	return wait <= 0 || sleep(ctx, wait+20*time.Millisecond)
}

func (f *feeder) admit(ctx context.Context, j *job, fail func(error)) error {
	var parent *turn
	if f.options.Conversations {
		parent, j.turn = f.conversations.link(j.Request)
	}
	if j.places = f.places; parent != nil {
		j.places = f.turnPlaces
	}
	if len(j.places) == cap(j.places) {
		f.fill()
	}
	select {
	case j.places <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	if parent != nil {
		f.waiting.Go(func() {
			if err := f.follow(ctx, j, parent); err != nil {
				fail(err)
			}
		})
		return nil
	}
	var err error
	if j.built, err = f.builder.build(j.entry, nil); err != nil {
		return err
	}
	if j.weight = min(int64(len(j.wire)), aheadBytes); !f.bytes.TryAcquire(j.weight) {
		f.fill()
		if f.bytes.Acquire(ctx, j.weight) != nil {
			return nil
		}
	}
	f.dispatcher.push(j)
	return nil
}

// follow builds a later turn once the reply before it has ended.
func (f *feeder) follow(ctx context.Context, j *job, parent *turn) (err error) {
	select {
	case <-parent.over:
	case <-ctx.Done():
		return nil
	}
	j.ready = max(j.due, parent.end.Sub(f.dispatcher.origin)+f.options.scale(j.Think))
	j.lag.Turn = j.ready - j.due
	if j.built, err = f.builder.build(j.entry, parent); err != nil {
		return err
	}
	if j.turn != nil {
		j.turn.history = j.history
	}
	f.dispatcher.push(j)
	return nil
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
