// Package send writes each request to an engine at its time, and gives the
// exchange to an observe.Recorder. No request is sent twice.
//
// Producers call Reserve, build a request and Push it, before or during Run, and
// EndInput after the last Reserve. The owner calls Start, Run and Close in turn.
// Times given as a time.Duration count from the start, and are not negative.
package send

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// Options configure a Sender. Upstreams and Recorder are required.
type Options struct {
	Upstreams []*upstream.Pool
	// Route returns the index of a request's upstream as it leaves, given how many
	// each has in flight. It must not block or call the Sender. Nil picks the first.
	Route    func(r *Request, inFlight []int) int
	Recorder *observe.Recorder
	// Slots limits the requests in flight. Zero is no limit.
	Slots int
	// PauseOnRefusal makes a request that could not connect keep its slot for
	// RedialPause. A closed loop would otherwise spin on a dead engine.
	PauseOnRefusal bool
	// Clock decides when requests leave; replies, timeouts and the waits of
	// Reserve keep real time. Nil is the system's. Close closes it.
	Clock Clock
}

// A Sender sends one run. One goroutine does all the writing, which keeps the
// order and needs only one exact timer; others wait for the replies.
type Sender struct {
	options Options
	ahead   *lookAhead
	// maxOpen is the number of connections that this process can afford.
	maxOpen int
	// maxLine is the longest request and Host line of any upstream, less method
	// and target. line is the dispatcher's buffer for them.
	maxLine int
	line    []byte

	// origin is the run's time zero. It is set before started is closed.
	origin  time.Time
	started chan struct{}

	sent, ended  atomic.Int64
	outOfSockets atomic.Bool
	// workers are the goroutines that connect and those that receive.
	workers sync.WaitGroup

	mu    sync.Mutex
	queue *queue
	// spares and inFlight have an element for each upstream.
	spares     []spareConns
	inFlight   []int
	inputEnded bool
	// wakeAt is when the alarm rings, while asleep.
	wakeAt time.Duration
	asleep bool
}

// New returns a Sender, which must be closed.
func New(o Options) (_ *Sender, err error) {
	if o.Clock == nil {
		if o.Clock, err = newSystemClock(); err != nil {
			return nil, err
		}
	}
	s := &Sender{
		options: o, ahead: newLookAhead(o.Slots), maxOpen: connectionLimit(), started: make(chan struct{}),
		queue: &queue{limit: o.Slots}, inFlight: make([]int, len(o.Upstreams)),
	}
	for _, pool := range o.Upstreams {
		s.spares = append(s.spares, spareConns{pool: pool})
		s.maxLine = max(s.maxLine, len(pool.AppendRequestLine(nil, "", "")))
	}
	return s, nil
}

// Counts returns how many requests have been sent, and how many of those have ended.
func (s *Sender) Counts() (sent, ended int) {
	n := s.sent.Load()
	return int(n), int(min(n, s.ended.Load()))
}

// OutOfSockets reports whether a request has waited for a descriptor or a port.
func (s *Sender) OutOfSockets() bool { return s.outOfSockets.Load() }

// Close waits for the replies. It follows Run.
func (s *Sender) Close() {
	s.workers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	// A late Push must not set the alarm of a closed clock.
	s.asleep = false
	for i := range s.spares {
		s.spares[i].closeWhile(func(spareConn) bool { return true })
	}
	s.options.Clock.Close()
}
