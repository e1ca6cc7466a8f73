package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/wire/http1"
	"github.com/tokentape/tokentape/internal/wire/socket"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// idleTimeouts is how many client timeouts a connection may idle between requests.
const idleTimeouts = 4

// A client is an accepted connection. As a net.Conn it shows fasthttp only the
// heads of requests and discards fasthttp's responses, because fasthttp would
// hold back the start of an upload, re-frame its chunks and reorder the reply's
// header. Bodies and replies go through sock as they are.
type client struct {
	net.Conn // for the addresses
	sock     *socket.Conn
	timeout  time.Duration

	// in is what has been read and not yet used; at is when its last byte came.
	in   []byte
	at   time.Time
	lent *socket.Buffer // holds in, unless in was copied

	reader   clientReader
	scanner  http1.HeadScanner
	disguise disguise
	head     headState
	served   bool // at least one request
	timedOut bool
	broken   bool // the reply broke off, and its framing cannot show it

	// idle is true between requests. Whoever swaps it to false decides whether
	// the connection serves another request or is closed.
	idle   atomic.Bool
	engine atomic.Pointer[upstream.Conn] // of the latest request

	mu          sync.Mutex
	interrupted bool
}

type headState uint8

const (
	headAwaited headState = iota
	headBegun
	headTimed // the rest is being waited for, under its deadline
	headEnded
)

var errHeadEnded = errors.New("the head's lines do not end in CRLF")

// Read gives fasthttp the next bytes of a head, and none beyond it.
func (c *client) Read(p []byte) (int, error) {
	if err := c.awaitHead(); err != nil {
		c.timedOut = errors.Is(err, os.ErrDeadlineExceeded)
		return 0, err
	}
	n, ended := c.scanner.Scan(c.in[:min(len(p), len(c.in))])
	if ended {
		c.head = headEnded
	}
	copy(p, c.in[:n])
	c.disguise.apply(p[:n])
	c.consume(n)
	return n, nil
}

// awaitHead returns once in holds bytes of the head.
func (c *client) awaitHead() error {
	switch {
	case c.head == headEnded:
		return errHeadEnded
	case c.head == headAwaited:
		c.head = headBegun
		return c.awaitRequest()
	case len(c.in) > 0:
		return nil
	case c.head == headBegun:
		c.head = headTimed
		c.sock.SetReadDeadline(time.Now().Add(c.timeout))
	}
	return c.fill()
}

func (c *client) awaitRequest() error {
	wait := c.timeout
	if c.served {
		wait *= idleTimeouts
	}
	c.sock.SetReadDeadline(time.Now().Add(wait))
	for {
		// Some clients end a body with a CRLF too many, which begins no request.
		if c.consume(len(c.in) - len(bytes.TrimLeft(c.in, "\r\n"))); len(c.in) > 0 {
			return nil
		}
		c.idle.Store(true)
		err := c.fill()
		if !c.idle.Swap(false) {
			return io.EOF
		}
		if err != nil {
			return err
		}
	}
}

func (c *client) Write(p []byte) (int, error) { return len(p), nil }

// Close does nothing: the goroutine that accepted the connection calls finish.
func (c *client) Close() error { return nil }

func (c *client) finish() {
	c.consume(len(c.in))
	if c.broken {
		c.sock.Reset()
	} else {
		c.sock.Close()
	}
}

// fill waits for more bytes and adds them to in.
func (c *client) fill() error {
	if c.lent != nil {
		c.in = slices.Clone(c.in)
		c.lent.Release()
		c.lent = nil
	}
	b, err := c.sock.Read()
	if err != nil {
		return err
	}
	c.at = b.At.Time
	if len(c.in) == 0 {
		c.in, c.lent = b.Bytes, b
	} else {
		c.in = append(c.in, b.Bytes...)
		b.Release()
	}
	return nil
}

// consume ends the use of the first n bytes of in.
func (c *client) consume(n int) {
	if c.in = c.in[n:]; len(c.in) > 0 {
		return
	}
	if c.lent != nil {
		c.lent.Release()
	}
	c.in, c.lent = nil, nil
}

// waitUntil sets the read deadline, unless that would undo an interruption.
func (c *client) waitUntil(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.interrupted {
		c.sock.SetReadDeadline(deadline)
	}
}

// interrupt fails the reads of another goroutine until it signals done.
func (c *client) interrupt(done <-chan struct{}) {
	c.mu.Lock()
	c.interrupted = true
	c.sock.SetReadDeadline(time.Unix(1, 0))
	c.mu.Unlock()
	<-done
	c.mu.Lock()
	c.interrupted = false
	c.mu.Unlock()
}

func (c *client) isInterrupted() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.interrupted
}

// drainInput ends our side and reads what the client is still sending. It is an
// iterator, which yields before each piece of in is discarded. Closing on unread
// bytes sends a reset, which can destroy the reply before the client has read it.
func (c *client) drainInput(yield func() bool) {
	const longest, silence = 10 * time.Second, time.Second
	c.sock.CloseWrite()
	for began := time.Now(); yield() && time.Since(began) < longest; {
		c.consume(len(c.in))
		c.sock.SetReadDeadline(time.Now().Add(silence))
		if c.fill() != nil {
			return
		}
	}
}
