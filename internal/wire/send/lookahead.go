package send

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// The look-ahead ends at whichever of these bounds comes first. Producers wait
// there, so a backlog stays at its source and costs no memory.
const (
	aheadTime     = 5 * time.Second
	aheadRequests = 4096
	AheadBytes    = 64 << 20
	// asideTime is the only bound on the requests of ReserveAside, so it is little
	// more than their connections need.
	asideTime = 2 * ConnectAhead
)

// A lookAhead is the budget of the requests that have not left yet.
type lookAhead struct {
	// requests is a counting semaphore.
	requests            chan struct{}
	bytes               *semaphore.Weighted
	reserved, cancelled atomic.Int64
	// full is closed by markFull, once a producer has to wait or has finished.
	full     chan struct{}
	markFull func()
}

func newLookAhead(slots int) *lookAhead {
	requests, full := aheadRequests, make(chan struct{})
	if slots > 0 {
		requests = min(requests, 2*min(requests, slots)+64)
	}
	return &lookAhead{
		requests: make(chan struct{}, requests),
		bytes:    semaphore.NewWeighted(AheadBytes), full: full, markFull: sync.OnceFunc(func() { close(full) }),
	}
}

// A Reservation is a place for one request, which must be pushed or cancelled
// unless the run ends. Slots go to the ready request that was reserved first.
type Reservation struct {
	order int
	// aside says that it takes nothing from the look-ahead's budget.
	aside bool
}

// Reserve waits until it is time to build a request that is due then, and there
// is room for it. It reports false if ctx ends first.
func (s *Sender) Reserve(ctx context.Context, due time.Duration) (Reservation, bool) {
	if due > aheadTime {
		s.ahead.markFull()
	}
	if !s.awaitLead(ctx, due, aheadTime) {
		return Reservation{}, false
	}
	if len(s.ahead.requests) == cap(s.ahead.requests) {
		s.ahead.markFull()
	}
	select {
	case s.ahead.requests <- struct{}{}:
		return Reservation{order: int(s.ahead.reserved.Add(1))}, true
	case <-ctx.Done():
		return Reservation{}, false
	}
}

// ReserveAside never waits. It is for a request whose time is not known yet, such
// as one that follows another's reply, and which must wait behind no backlog. The
// caller bounds how many there are. It may follow EndInput while another
// reservation is open.
func (s *Sender) ReserveAside() Reservation {
	return Reservation{order: int(s.ahead.reserved.Add(1)), aside: true}
}

// AwaitAside waits until it is time to build a request of ReserveAside that leaves
// then. It reports false if ctx ends first.
func (s *Sender) AwaitAside(ctx context.Context, leaves time.Duration) bool {
	return s.awaitLead(ctx, leaves, asideTime)
}

// awaitLead waits until lead before a time.
func (s *Sender) awaitLead(ctx context.Context, at, lead time.Duration) bool {
	if at > lead {
		select {
		case <-s.started:
		case <-ctx.Done():
			return false
		}
		// Oversleeping a little lets one wake-up build several requests.
		if wait := at - lead - s.elapsed(); wait > 0 {
			pause.For(ctx, wait+20*time.Millisecond)
		}
	}
	return ctx.Err() == nil
}

// Cancel gives up a reservation in place of pushing it.
func (s *Sender) Cancel(reserved Reservation) {
	s.ahead.release(reserved)
	s.update(func() bool {
		s.ahead.cancelled.Add(1)
		return s.inputEnded
	})
}

func (l *lookAhead) release(r Reservation) {
	if !r.aside {
		<-l.requests
	}
}

// A Request is built but for what depends on its upstream.
type Request struct {
	// Request's Header is sent too, and has no Host or Content-Length. The caller
	// vouches for it, Method and Target. The Sender sets Due.
	observe.Request
	Body []byte
	// NotBefore holds the request back past its due time, which counts as Lag.Turn.
	NotBefore time.Duration
	// HangUp, if positive, aborts the request that long after it left.
	HangUp time.Duration
	// OnLaunch, if set, is called as the request leaves. It must not block.
	OnLaunch func()
	// OnEnd, if set, is told when the reply ended or the request failed. Unlike Done
	// it hurries no decoding. It must not block.
	OnEnd func(at time.Duration)
}

// Push queues a request and copies its Body. It waits while the look-ahead holds
// AheadBytes, unless it was reserved aside, and drops it if ctx ends first.
func (s *Sender) Push(ctx context.Context, reserved Reservation, due time.Duration, r Request) {
	j := &job{Request: r, Reservation: reserved, due: due, ready: max(due, r.NotBefore)}
	j.lag.Turn = j.ready - j.due
	j.headroom = len(r.Method) + len(r.Target) + s.maxLine
	j.wire = make([]byte, j.headroom, j.headroom+len(r.Header)+len(r.Body)+64)
	j.wire = upstream.AppendHeaderAndBody(j.wire, r.Method, r.Header, r.Body)
	j.Request.Body = j.wire[len(j.wire)-len(r.Body):]
	if !j.aside {
		j.weight = min(int64(len(j.wire)), AheadBytes)
	}
	if j.weight > 0 && !s.ahead.bytes.TryAcquire(j.weight) {
		s.ahead.markFull()
		if s.ahead.bytes.Acquire(ctx, j.weight) != nil {
			return
		}
	}
	s.update(func() bool {
		s.queue.push(j)
		return j.ready-ConnectAhead/2 < s.wakeAt
	})
}

// EndInput says that Reserve will not be called again. Run still waits for the
// requests that are reserved.
func (s *Sender) EndInput() {
	s.ahead.markFull()
	s.update(func() bool {
		s.inputEnded = true
		return true
	})
}
