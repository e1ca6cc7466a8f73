package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/internal/wire/http1"
	"github.com/tokentape/tokentape/internal/wire/socket"
)

// A Stamp is when bytes arrived, and by whose clock.
type Stamp = socket.Stamp

// A Head is a response head: its Status, raw Header lines and framing.
type Head = http1.ReplyHead

// A Receiver is given a reply as it arrives. Its methods are called one at a
// time, perhaps on a goroutine that serves every stream, so they must not block.
// The bytes are theirs only for the call.
type Receiver interface {
	// Head is called for each 1xx head and then for the final one.
	Head(at Stamp, h *Head)
	// Body is called with pieces of the body, without transfer framing. Pieces
	// of one read have the same stamp.
	Body(at Stamp, p []byte)
}

// A PingFilter is a Receiver that tells work from bytes which only keep the
// connection open. Those do not hold off the timeout.
type PingFilter interface {
	Receiver
	// Worked follows each read, and reports whether that was more than pings.
	Worked() bool
}

// A Forwarder is a Receiver that passes the reply on, and so may have to wait.
type Forwarder interface {
	Receiver
	// Forward follows the Head and Body calls of each read, with the read's body
	// bytes as they came, framing included. It must not block, and reports
	// whether it has passed everything on.
	Forward(framed []byte) bool
	// Drain is called if it has not, on the goroutine of Receive. Nothing more is
	// read before it returns, and its error ends the reply.
	Drain() error
}

var (
	errNoReply  = errors.New("the engine closed the connection without a reply")
	errBroken   = errors.New("the engine closed the connection in the middle of its reply")
	errLongHead = fmt.Errorf("its head is over %d KiB", http1.MaxHead>>10)
)

// trickleReads is the number of small reads in a row after which a body counts
// as a stream, worth the system calls that move it to a Loop and back.
const trickleReads = 3

// smallRead is the most bytes in such a read.
const smallRead = 8 << 10

// Receive reads the reply to a request of the given method, and returns when it
// ended. The error is nil if the reply was whole; otherwise it is ErrAborted,
// ErrTimeout, that of Drain, or says how the engine broke off. A 101 reply ends
// with the read that held its head.
func (c *Conn) Receive(method string, to Receiver) (end time.Time, err error) {
	r := &reply{conn: c, to: to, headOnly: method == http.MethodHead, watched: c.pool.timeout > 0}
	if r.watched {
		c.watchSilence()
	}
	r.forwarder, _ = to.(Forwarder)
	r.filter, _ = to.(PingFilter)
	for !r.done() {
		readErr := r.read()
		if r.backlog {
			r.backlog, r.trickle = false, 0
			if err := r.forwarder.Drain(); err != nil {
				return time.Now(), err
			}
		}
		if r.malformed != nil {
			return time.Now(), fmt.Errorf("the engine's reply is not valid HTTP: %w", r.malformed)
		}
		if readErr != nil {
			return time.Now(), r.explain(readErr)
		}
	}
	c.reusable = r.keepAlive
	return r.last, nil
}

// reply is the state of one Receive.
type reply struct {
	// With a thousand streams, each cache line that a chunk touches is a miss. So
	// what it needs stands together, here and in the Receivers.
	to        Receiver
	forwarder Forwarder // nil if to is none
	last      time.Time
	malformed error
	watched   bool // for silence
	final     bool // the last head has been read
	upgraded  bool
	backlog   bool // the forwarder must Drain before the next read
	body      http1.Body

	conn    *Conn
	filter  PingFilter // nil if to is none
	scanner http1.HeadScanner
	partial []byte // of a head that spans reads
	head    Head
	trickle int // small reads in a row

	headOnly, untilClose, keepAlive bool
	// announced says that the head promises a stream, which need not prove itself one.
	announced bool
}

func (r *reply) done() bool { return r.upgraded || r.final && r.body.Done() }

// read reads at least once, and for as long as a Loop can do it for us.
func (r *reply) read() error {
	c := r.conn
	if r.trickle >= trickleReads && c.Written() {
		r.trickle = 0
		return c.pool.loops[c.pool.nextLoop.Add(1)%uint32(len(c.pool.loops))].Serve(c.sock, r.take)
	}
	b, err := c.sock.Read()
	if err != nil {
		return err
	}
	defer b.Release()
	r.take(b.Bytes, b.At)
	if r.trickle++; !r.final || len(b.Bytes) > smallRead {
		r.trickle = 0
	} else if r.announced {
		r.announced, r.trickle = false, trickleReads
	}
	return nil
}

// take handles one read, and reports whether the next may follow at once.
func (r *reply) take(p []byte, at Stamp) bool {
	r.last = at.Time
	for !r.final && len(p) > 0 && r.malformed == nil {
		p = r.takeHead(p, at)
	}
	used := 0
	for used < len(p) && !r.body.Done() && r.malformed == nil {
		data, n, err := r.body.Next(p[used:])
		if len(data) > 0 {
			r.to.Body(at, data)
		}
		used, r.malformed = used+n, err
	}
	if used < len(p) {
		// What follows the reply would be taken for the next one.
		r.keepAlive = false
	}
	if r.watched && (r.filter == nil || r.filter.Worked()) {
		r.conn.moved(at.Time)
	}
	r.backlog = r.forwarder != nil && !r.forwarder.Forward(p[:used])
	return !r.backlog && r.malformed == nil && !r.done()
}

func (r *reply) takeHead(p []byte, at Stamp) (rest []byte) {
	n, whole := r.scanner.Scan(p)
	head := p[:n]
	if !whole || r.partial != nil {
		r.partial = append(r.partial, head...)
		head = r.partial
	}
	if len(head) > http1.MaxHead {
		r.malformed = errLongHead
	} else if whole {
		r.partial = nil
		if r.head, r.malformed = http1.ParseReplyHead(head); r.malformed == nil {
			r.frame(&r.head)
			r.to.Head(at, &r.head)
			r.head = Head{} // or it would keep a pooled buffer alive
		}
	}
	return p[n:]
}

// frame works out where the body ends, as RFC 9112 section 6.3 has it.
func (r *reply) frame(h *Head) {
	r.upgraded = h.Status == http.StatusSwitchingProtocols
	r.final = h.Status >= 200 || r.upgraded
	switch {
	case r.upgraded:
		r.body = http1.EndlessBody()
	case !HasBody(r.headOnly, h.Status):
	case h.Chunked || h.Length >= 0:
		r.body, r.conn.streamed = h.Body(), h.Chunked
	default:
		r.body, r.untilClose = http1.EndlessBody(), true
	}
	// A Loop that pauses judges a stream by its gaps, and must not see the long first one.
	r.announced = h.Chunked && !r.conn.pool.batch && isEventStream(h.Header)
	r.keepAlive = !r.upgraded && !r.untilClose && !h.Close && (!h.HTTP10 || h.KeepAlive)
}

func isEventStream(header []byte) bool {
	for f := range http1.Fields(header) {
		if f.Is("Content-Type") {
			return bytes.HasPrefix(f.Value, []byte("text/event-stream"))
		}
	}
	return false
}

// HasBody reports whether a reply with this status has a body, whatever its
// header says. Head says that the request's method was HEAD.
func HasBody(head bool, status int) bool {
	return !head && status >= 200 && status != http.StatusNoContent && status != http.StatusNotModified
}

// explain turns the error of a read into that of the reply.
func (r *reply) explain(err error) error {
	if cause := r.conn.interruption(); cause != nil {
		return cause
	}
	ending := errNoReply
	if r.final {
		ending = errBroken
	}
	switch {
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("%w: %w", ending, err)
	case r.untilClose:
		return nil
	}
	return ending
}
