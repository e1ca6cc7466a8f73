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
	// aheadDependents bounds the requests that wait for another's reply.
	aheadDependents = 16384
)

// A lookAhead is the budget of the requests that have not left yet.
type lookAhead struct {
	// requests and dependents are counting semaphores.
	requests, dependents chan struct{}
	bytes                *semaphore.Weighted
	reserved             atomic.Int64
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
		requests: make(chan struct{}, requests), dependents: make(chan struct{}, aheadDependents),
		bytes: semaphore.NewWeighted(AheadBytes), full: full, markFull: sync.OnceFunc(func() { close(full) }),
	}
}

// A Reservation is room in the look-ahead for one request, which must be pushed
// unless the run ends. Slots go to the ready request that was reserved first.
type Reservation struct {
	order int
	due   time.Duration
	// held is the semaphore to release at launch.
	held chan struct{}
}

// Reserve waits until it is time to build a request that is due then. It
// reports false if ctx ends first. A dependent request is one that is built
// after another's reply; these have their own limit and wait behind no backlog.
func (s *Sender) Reserve(ctx context.Context, due time.Duration, dependent bool) (Reservation, bool) {
	if due > aheadTime {
		s.ahead.markFull()
		select {
		case <-s.started:
		case <-ctx.Done():
			return Reservation{}, false
		}
		// Oversleeping a little lets one wake-up build several requests.
		if wait := due - aheadTime - s.elapsed(); wait > 0 && !pause.For(ctx, wait+20*time.Millisecond) {
			return Reservation{}, false
		}
	}
	held := s.ahead.requests
	if dependent {
		held = s.ahead.dependents
	}
	if len(held) == cap(held) {
		s.ahead.markFull()
	}
	select {
	case held <- struct{}{}:
		return Reservation{int(s.ahead.reserved.Add(1)), due, held}, true
	case <-ctx.Done():
		return Reservation{}, false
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
}

// Push queues a request and copies its Body. It waits while the look-ahead holds
// AheadBytes, unless the request is dependent, and drops it if ctx ends first.
func (s *Sender) Push(ctx context.Context, reserved Reservation, r Request) {
	j := &job{Request: r, Reservation: reserved, ready: max(reserved.due, r.NotBefore)}
	j.lag.Turn = j.ready - j.due
	j.headroom = len(r.Method) + len(r.Target) + s.maxLine
	j.wire = make([]byte, j.headroom, j.headroom+len(r.Header)+len(r.Body)+64)
	j.wire = upstream.AppendHeaderAndBody(j.wire, r.Method, r.Header, r.Body)
	j.Request.Body = j.wire[len(j.wire)-len(r.Body):]
	if j.held == s.ahead.requests {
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
