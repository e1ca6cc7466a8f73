package send

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

const (
	// ConnectAhead is how long before a request is due its connection is opened.
	ConnectAhead = 500 * time.Millisecond
	// RedialPause follows a failure to connect ahead. Meanwhile requests connect
	// for themselves, and so record the failure.
	RedialPause = 250 * time.Millisecond
	// maxSpareAge, on top of a connection's time in the pool, stays under the five
	// seconds after which most engines close an idle one.
	maxSpareAge = 2 * time.Second
	// More dials at once would overflow a small listen queue, which costs a second.
	maxDialing = 32
	// portWait outlasts TIME_WAIT, the minute for which a closed connection keeps its port.
	portWait = 90 * time.Second
)

// spareConns are the connections opened ahead to one upstream. The oldest is used
// first, since an engine with a thread for each connection serves them in that order.
type spareConns struct {
	pool     *upstream.Pool
	open     []spareConn
	dialing  int
	failedAt time.Time
}

type spareConn struct {
	*upstream.Conn
	since time.Time
}

// take returns nil if none is open.
func (c *spareConns) take() (conn *upstream.Conn) {
	if c.closeWhile(func(oldest spareConn) bool { return !oldest.Alive() }); len(c.open) > 0 {
		conn, c.open = c.open[0].Conn, c.open[1:]
	}
	return conn
}

// closeWhile closes connections, from the oldest on, for as long as they are stale.
func (c *spareConns) closeWhile(stale func(spareConn) bool) {
	for len(c.open) > 0 && stale(c.open[0]) {
		c.open[0].Release()
		c.open = c.open[1:]
	}
}

// preconnect starts to open the connections that the coming requests need, and
// reports whether any dial is pending. The caller holds the lock.
func (s *Sender) preconnect(ctx context.Context) (pending bool) {
	now := s.now()
	for i := range s.spares {
		c := &s.spares[i]
		c.closeWhile(func(oldest spareConn) bool { return now.Sub(oldest.since) > maxSpareAge })
		for s.needsSpare(c) && c.dialing < maxDialing && now.Sub(c.failedAt) > RedialPause {
			c.dialing++
			s.workers.Go(func() { s.dialSpares(ctx, c) })
		}
		pending = pending || c.dialing > 0
	}
	return pending
}

// needsSpare gives each upstream an equal share, as routes are not known before launch.
func (s *Sender) needsSpare(c *spareConns) bool {
	return (len(c.open)+c.dialing)*len(s.spares) < min(s.queue.connectionsWanted(), s.maxOpen-s.queue.inFlight)
}

// dialSpares opens one connection, and then more while any are needed.
func (s *Sender) dialSpares(ctx context.Context, c *spareConns) {
	for more := true; more; {
		conn, err := c.pool.Get(ctx)
		s.mu.Lock()
		c.dialing--
		if err == nil {
			c.open = append(c.open, spareConn{conn, s.now()})
		} else {
			c.failedAt = s.now()
		}
		if more = err == nil && ctx.Err() == nil && s.needsSpare(c); more {
			c.dialing++
		}
		s.mu.Unlock()
	}
}

// awaitFirstConns opens the connections of the first requests, before the start.
func (s *Sender) awaitFirstConns(ctx context.Context) {
	for deadline := time.Now().Add(maxSpareAge * 3 / 4); time.Now().Before(deadline); {
		s.mu.Lock()
		s.queue.advance(-1)
		pending := s.preconnect(ctx)
		s.mu.Unlock()
		if !pending || !pause.For(ctx, 2*time.Millisecond) {
			return
		}
	}
}

// connect opens a connection for a request that is already due. Running out of
// descriptors or ports is no failure of the engine's, so it waits for some, and
// that wait is left out of the time that it returns.
func (s *Sender) connect(ctx context.Context, pool *upstream.Pool) (*upstream.Conn, time.Duration, error) {
	for deadline := time.Now().Add(portWait); ; {
		began := time.Now()
		conn, err := pool.Get(ctx)
		if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return conn, time.Since(began), err
		}
		s.outOfSockets.Store(true)
		if began.After(deadline) || !pause.For(ctx, 20*time.Millisecond) {
			return nil, 0, errors.Join(errors.New("tokentape's own machine, not the engine, has no socket to spare"), err)
		}
	}
}
