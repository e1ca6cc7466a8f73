package upstream

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/wire/socket"
)

// The ways in which we, and not the engine, end a request.
var (
	ErrAborted = errors.New("the request was aborted")
	ErrTimeout = errors.New("the engine was silent for too long")
)

// A Conn is a connection lent for one request. The request may be written on
// one goroutine while the reply is received on another.
type Conn struct {
	// Connect is how long the connection took to open; zero if it was idle.
	Connect time.Duration

	pool *Pool
	sock *socket.Conn

	written  atomic.Bool  // the whole request
	progress atomic.Int64 // when a byte last moved, from epoch
	sending  sync.WaitGroup
	reusable bool
	streamed bool

	mu       sync.Mutex
	cause    error // why the socket was shut down
	released bool
	watchdog *time.Timer
}

var epoch = time.Now()

// Alive reports whether a connection that has waited unused since Get can still
// carry a request.
func (c *Conn) Alive() bool { return c.sock.Quiet() }

// Send writes a whole request without waiting for the engine: what the kernel
// does not take at once follows in the background, so that an early reply is
// still received. The bytes must not change before Release. Receive reports any
// failure.
func (c *Conn) Send(request []byte) {
	n := c.sock.TryWrite(request)
	if n == 0 {
		// The send buffer is empty, and none is smaller than this.
		n = min(len(request), 8<<10)
		if c.sock.Write(request[:n]) != nil {
			return
		}
	}
	if n == len(request) {
		c.written.Store(true)
		return
	}
	c.sending.Go(func() { _ = c.Write(request[n:], true) })
}

// Write writes a part of the request, and waits until the kernel has taken it.
// After an error there may still be a reply to receive.
func (c *Conn) Write(part []byte, last bool) error {
	for len(part) > 0 {
		n := min(len(part), 64<<10)
		if err := c.sock.Write(part[:n]); err != nil {
			return err
		}
		if c.pool.timeout > 0 {
			c.moved(time.Now())
		}
		part = part[n:]
	}
	c.written.Store(last)
	return nil
}

// Written reports whether the whole request has been written.
func (c *Conn) Written() bool { return c.written.Load() }

// Socket returns the connection itself, for what follows a 101 reply.
func (c *Conn) Socket() *socket.Conn { return c.sock }

func (c *Conn) moved(at time.Time) { c.progress.Store(int64(at.Sub(epoch))) }

// watchSilence costs a chunk one store, where a deadline would cost a timer's reset.
func (c *Conn) watchSilence() {
	c.moved(time.Now())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchdog = time.AfterFunc(c.pool.timeout, func() {
		left := c.pool.timeout - (time.Since(epoch) - time.Duration(c.progress.Load()))
		if left <= 0 {
			c.interrupt(ErrTimeout)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.released {
			c.watchdog.Reset(left)
		}
	})
}

// Abort closes the connection, which is how an engine is told to stop, and makes
// Receive return ErrAborted. Any goroutine may call it; after Release it does nothing.
func (c *Conn) Abort() { c.interrupt(ErrAborted) }

func (c *Conn) interrupt(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil && !c.released {
		c.cause = cause
		c.sock.Shutdown()
	}
}

func (c *Conn) interruption() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// Release gives the connection back to the pool if it can carry another request,
// and otherwise closes it. Write and Receive must have returned.
func (c *Conn) Release() {
	if !c.Written() {
		c.Abort()
	}
	c.sending.Wait()
	c.mu.Lock()
	again, intact := c.released, c.cause == nil
	c.released = true
	if c.watchdog != nil {
		c.watchdog.Stop()
	}
	c.mu.Unlock()
	switch {
	case again:
	case intact && c.reusable:
		c.pool.put(c.sock, c.streamed)
	default:
		c.sock.Close()
	}
}
