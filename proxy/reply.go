package proxy

import (
	"net/http"
	"time"

	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// heldBackAfter is the wait for a client at which the engine's chunks begin to
// run together, so that their times are no longer the engine's.
const heldBackAfter = 10 * time.Millisecond

func (r *relay) queue() *[]byte {
	if r.out == nil {
		r.out = scratch.Get().(*[]byte)
	}
	return r.out
}

// Head implements upstream.Receiver.
func (r *relay) Head(at upstream.Stamp, h *upstream.Head) {
	switch {
	case h.Status == http.StatusSwitchingProtocols:
		if !r.WebSocket {
			return
		}
		r.status = h.Status
	case h.Status >= http.StatusOK:
		r.status = h.Status
		r.tap.Head(at.Time, h.Status, h.Header)
		r.unframed = upstream.HasBody(r.method == http.MethodHead, h.Status) && h.Length < 0 && (!h.Chunked || r.http10)
		// After an early reply, the rest of the upload may never come.
		r.closing = r.Close || r.unframed || !r.uploaded.Load() || r.proxy.draining.Load()
	case r.http10:
		return
	}
	head, out := *h, r.queue()
	if h.Status != http.StatusOK {
		head.Header = relocate(h.Header, r.proxy.pool)
	}
	*out = r.appendReplyHead(*out, head, r.closing)
}

// Body implements upstream.Receiver.
func (r *relay) Body(at upstream.Stamp, p []byte) {
	r.noteWait()
	r.tap.Body(at.Time, at.Kernel, p)
	if r.http10 && r.status != 0 {
		out := r.queue()
		*out = append(*out, p...)
	}
}

// Forward implements upstream.Forwarder. A chunk of a flowing stream goes from
// the read buffer to the client's socket without a copy.
func (r *relay) Forward(framed []byte) bool {
	if r.http10 || r.status == 0 {
		framed = nil
	}
	if r.out != nil {
		*r.out = append(*r.out, framed...)
		framed = *r.out
	}
	if len(framed) == 0 {
		return true
	}
	rest := framed[r.sock.TryWrite(framed):]
	if len(rest) == 0 {
		r.dequeue()
		return true
	}
	out := r.queue()
	*out = append((*out)[:0], rest...)
	return false
}

// Drain implements upstream.Forwarder.
func (r *relay) Drain() error {
	defer r.dequeue()
	began := time.Now()
	err := r.sock.Write(*r.out)
	if r.sock.Filled() && time.Since(began) > heldBackAfter {
		r.waited = true
	}
	if err != nil {
		r.noteWait()
		return errClientLeft
	}
	return nil
}

// noteWait marks the exchange if the client has kept us from the engine. A wait
// after the reply's last byte has changed no time, and is never noted.
func (r *relay) noteWait() {
	if r.waited {
		r.waited = false
		r.tap.HeldBack()
	}
}

func (r *relay) dequeue() {
	if r.out != nil {
		recycle(r.out)
		r.out = nil
	}
}
