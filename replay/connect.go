package replay

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/internal/wire/upstream"
)

const (
	// connectAhead is how long before a request is due its connection is opened.
	connectAhead = 500 * time.Millisecond
	// spareLife, on top of a connection's time in the pool, stays under the five
	// seconds after which most engines close an idle one.
	spareLife = 2 * time.Second
	// More connecting at once would overflow a small listen queue, which costs a second.
	maxConnecting = 32
	// connectPause follows a failure to connect ahead. Meanwhile requests connect
	// for themselves, and so record the failure.
	connectPause = 250 * time.Millisecond
)

// spares are the connections opened ahead. The oldest is used first, since an
// engine with a thread for each connection serves them in that order.
type spares struct {
	open       []spare
	connecting int
	failed     time.Time
}

type spare struct {
	*upstream.Conn
	since time.Time
}

func (s *spares) take() *upstream.Conn {
	for len(s.open) > 0 {
		oldest := s.open[0]
		if s.open = s.open[1:]; oldest.Alive() {
			return oldest.Conn
		}
		oldest.Release()
	}
	return nil
}

// discard closes connections, from the oldest on, for as long as unfit says so.
func (s *spares) discard(unfit func(spare) bool) {
	for len(s.open) > 0 && unfit(s.open[0]) {
		s.open[0].Release()
		s.open = s.open[1:]
	}
}

// stock starts to open the connections that the coming requests need, and
// reports whether any is still on its way. The caller holds the lock.
func (d *dispatcher) stock(ctx context.Context) (pending bool) {
	s := &d.spares
	s.discard(func(c spare) bool { return time.Since(c.since) > spareLife })
	for d.sparesMissing() > 0 && s.connecting < maxConnecting && time.Since(s.failed) > connectPause {
		s.connecting++
		d.workers.Go(func() { d.openSpares(ctx) })
	}
	return s.connecting > 0
}

func (d *dispatcher) sparesMissing() int {
	return min(d.queue.connectionsWanted(), d.maxOpen-d.queue.inFlight) - len(d.spares.open) - d.spares.connecting
}

// openSpares opens one connection, and then more while any are missing.
func (d *dispatcher) openSpares(ctx context.Context) {
	for more := true; more; {
		conn, err := d.pool.Get(ctx)
		d.mu.Lock()
		d.spares.connecting--
		if err == nil {
			d.spares.open = append(d.spares.open, spare{conn, time.Now()})
		} else {
			d.spares.failed = time.Now()
		}
		if more = err == nil && ctx.Err() == nil && d.sparesMissing() > 0; more {
			d.spares.connecting++
		}
		d.mu.Unlock()
	}
}

// prime opens the connections of the first requests before the clock starts.
func (d *dispatcher) prime(ctx context.Context) {
	for deadline := time.Now().Add(spareLife * 3 / 4); time.Now().Before(deadline); {
		d.mu.Lock()
		d.queue.advance(-1)
		pending := d.stock(ctx)
		d.mu.Unlock()
		if !pending || !sleep(ctx, 2*time.Millisecond) {
			return
		}
	}
}

// connect opens a connection for a request that is already due. Running out of
// descriptors or ports is no failure of the engine's, so it waits for some, and
// that wait is left out of the time that it returns.
func (d *dispatcher) connect(ctx context.Context) (*upstream.Conn, time.Duration, error) {
	for deadline := time.Now().Add(portWait); ; {
		began := time.Now()
		conn, err := d.pool.Get(ctx)
		if !outOfSockets(err) {
			return conn, time.Since(began), err
		}
		d.starved.Store(true)
		if began.After(deadline) || !sleep(ctx, 20*time.Millisecond) {
			return nil, 0, errors.Join(errors.New("tokentape's own machine, not the engine, has no socket to spare"), err)
		}
	}
}

// portWait outlasts the minute for which a closed connection keeps its port.
const portWait = 90 * time.Second

func outOfSockets(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.EADDRNOTAVAIL)
}
