package proxy

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/http1"
	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/socket"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// A relay carries one request to the engine and its reply back. The handler's
// goroutine owns the reply's side, and a clientReader the client's side.
type relay struct {
	// The reply's side.
	tap      *observe.Tap // nil if the request is only relayed
	sock     *socket.Conn // the client's
	out      *[]byte      // what the client has yet to be sent; nil if nothing
	status   int          // of the final head, once it is on its way
	unframed bool         // only the connection's end tells the client where the body ends
	closing  bool
	waited   bool // a write to the client blocked for over heldBackAfter

	request
	proxy  *Proxy
	client *client
	engine *upstream.Conn

	// The client's side.
	due, sent time.Time
	body      http1.Body
	size      int64
	uploaded  atomic.Bool
	fault     *refusal
}

var (
	errClientLeft = errors.New("the client left")
	errCut        = errors.New("the proxy shut down before the reply had ended")
	errLoop       = errors.New("the engine's URL is the proxy's own address")
)

// scratch holds buffers for bytes on their way out, so that a stream that
// waits holds none.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

func recycle(p *[]byte) {
	*p = (*p)[:0]
	scratch.Put(p)
}

// handle is fasthttp's handler.
func (p *Proxy) handle(ctx *fasthttp.RequestCtx) {
	c := ctx.Conn().(*client)
	p.metrics.inFlight.Add(1)
	defer p.metrics.inFlight.Add(-1)

	c.disguise.undo(ctx.Request.Header.RawHeaders())
	req, fault := parseRequest(&ctx.Request.Header)
	if fault == nil && req.WebSocket && p.options.RefuseWebSockets {
		fault = noWebSocket
	}
	if fault != nil {
		p.refuse(c, req.method, fault)
		ctx.SetConnectionClose()
		return
	}
	r := &relay{request: req, proxy: p, client: c, sock: c.sock, due: c.at, body: req.Body()}
	if r.method == http.MethodPost {
		r.tap = p.recording.begin(observe.Request{Due: r.due, Method: r.method, Target: r.target, Header: r.header})
	}
	if !r.run() {
		ctx.SetConnectionClose()
	}
	c.head, c.served = headAwaited, true
}

// run relays the exchange, and reports whether the client may send another.
func (r *relay) run() (keepAlive bool) {
	if r.Length > r.proxy.options.MaxBody {
		r.reject(tooLarge(r.proxy.options.MaxBody))
		return false
	}
	first := scratch.Get().(*[]byte)
	*first = r.appendHeader(r.proxy.pool.AppendRequestLine(*first, r.method, r.target))
	n, fault := r.scanUpload()
	*first = append(*first, r.client.in[:n]...)
	r.client.consume(n)
	if fault != nil {
		r.reject(fault)
		return false
	}
	if !r.connect() {
		return false
	}

	r.sent = time.Now()
	r.tap.Start(r.sent, capture.Lag{Connect: r.engine.Connect, Upload: r.client.at.Sub(r.due)})
	// If this fails, Receive tells why or finds a reply.
	_ = r.engine.Write(*first, r.body.Done())
	recycle(first)

	r.client.reader.start(r)
	end, err := r.engine.Receive(r.method, r)
	upgraded := err == nil && r.status == http.StatusSwitchingProtocols
	if err != nil || !r.engine.Written() {
		// Tells the engine to stop, and frees a clientReader that is writing to it.
		r.engine.Abort()
	}
	r.client.reader.stop()
	if upgraded {
		r.proxy.recording.countWebSocket()
		tunnel(r.client, r.engine)
		r.closing = true
	}
	r.engine.Release()
	return r.finish(end, err)
}

// connect gets a connection to the engine, or else ends the exchange.
func (r *relay) connect() bool {
	p := r.proxy
	var err error
	if r.engine, err = p.pool.Get(p.ctx); err == nil && r.loops() {
		r.engine.Release()
		err = errLoop
	}
	if p.noteOutage(err); err != nil {
		r.fail(unreachable(err), time.Now(), observe.Unreachable, err.Error())
		return false
	}
	r.client.engine.Store(r.engine)
	if p.ctx.Err() != nil || r.engine.Connect > watchAfter && r.sock.HungUp() {
		r.engine.Abort()
	}
	return true
}

// loops reports whether a new connection to the engine leads to where the client
// reached us. One request would then use up every descriptor.
func (r *relay) loops() bool {
	return r.engine.Connect > 0 && r.engine.Socket().RemoteAddr().String() == r.client.LocalAddr().String()
}

// fail answers for an engine that gave no reply, and ends the exchange.
func (r *relay) fail(f *refusal, at time.Time, how observe.Ending, detail string) {
	r.proxy.answer(r.client, r.method, f)
	r.linger(at, how, detail)
}

// linger is a lingering close, after the reply is sent. The exchange ends as given,
// but only when the rest of its upload has come or never will, because a replay
// needs the bodies of the requests that failed too.
func (r *relay) linger(at time.Time, how observe.Ending, detail string) {
	defer r.tap.End(at, how, detail)
	for range r.client.drainInput {
		if r.fault == nil {
			_, r.fault = r.scanUpload()
		}
		if r.fault != nil || r.body.Done() {
			r.tap.End(at, how, detail)
		}
	}
}

// reject answers and records a request that the proxy will not pass on.
func (r *relay) reject(f *refusal) {
	now := time.Now()
	r.tap.Head(now, f.status, []byte(refusalHeader))
	r.tap.Body(now, false, f.body())
	r.tap.End(now, observe.Complete, "")
	r.proxy.refuse(r.client, r.method, f)
}

// finish ends the exchange for the tap and the client, given how Receive ended.
func (r *relay) finish(end time.Time, err error) (keepAlive bool) {
	aborted := errors.Is(err, upstream.ErrAborted) || errors.Is(err, errClientLeft)
	switch {
	case err == nil && r.status != 0:
		if r.closing && (!r.Close || !r.uploaded.Load() || len(r.client.in) > 0) {
			r.linger(end, observe.Complete, "")
		} else {
			r.tap.End(end, observe.Complete, "")
		}
		return !r.closing
	case aborted && r.proxy.ctx.Err() != nil:
		r.tap.End(end, observe.Broken, errCut.Error())
	case aborted && r.fault == nil:
		r.tap.End(end, observe.ClientLeft, "")
	case aborted && r.status == 0:
		r.reject(r.fault)
	case aborted:
		r.tap.End(end, observe.Broken, r.fault.message)
	case err == nil:
		r.fail(noReply, end, observe.Broken, "the engine switched protocols unasked")
	case r.status == 0:
		r.fail(noReply, end, observe.Broken, err.Error())
	default:
		r.tap.End(end, observe.Broken, err.Error())
	}
	r.client.broken = r.unframed
	return false
}
