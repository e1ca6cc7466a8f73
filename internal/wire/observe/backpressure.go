package observe

import (
	"sync/atomic"
	"time"
)

const (
	// maxUploadWait is the longest that one upload is slowed, in all.
	maxUploadWait = 2 * time.Second
	// maxSilence is how long the workers may make no room before nobody waits for them.
	maxSilence = 200 * time.Millisecond
	// Uploads are slowed for maxBurst at a stretch, and then for one part in
	// restFactor of the time. So a slow disk or a lasting overload costs bodies,
	// and not the clients' time.
	maxBurst   = 4 * time.Second
	restFactor = 100
)

// backpressure follows the work that frees memory: spilling, and taking shapes. A burst
// of uploads can outrun either, which is what awaitRoom is for.
type backpressure struct {
	pending atomic.Int64
	// last is when room was last made, or work came after a rest.
	last atomic.Int64
	// turn makes those that wait go on in order, and one at a time.
	turn chan struct{}
	// restedAt is when all waiting so far will be made up for. It needs the turn.
	restedAt time.Duration
}

func (b *backpressure) expect(now time.Duration) {
	if b.pending.Add(1) == 1 {
		b.progressed(now)
	}
}

func (b *backpressure) progressed(now time.Duration) { b.last.Store(int64(now)) }

// awaitRoom waits up to limit while the buffer is nearly full and is being
// emptied, and returns how long it took.
func (r *Recorder) awaitRoom(limit time.Duration) time.Duration {
	b, began := &r.backpressure, r.clock()
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-time.After(limit):
		return limit
	}
	for {
		now := r.clock()
		if !r.budget.past(waitShare) || b.pending.Load() == 0 || now-time.Duration(b.last.Load()) > maxSilence ||
			now-began >= limit || b.restedAt-now >= maxBurst*restFactor {
			return now - began
		}
		time.Sleep(time.Millisecond)
		b.restedAt = max(b.restedAt, now) + (r.clock()-now)*restFactor
	}
}
