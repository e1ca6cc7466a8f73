package proxy

import (
	"errors"
	"os"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/http1"
)

const (
	// watchAfter is how long a reply may take before the client is watched, which
	// spares quick requests a goroutine.
	watchAfter = 5 * time.Millisecond
	// timePerByte is how far each byte of an upload extends its deadline. It makes a
	// client that trickles under 250 bytes a second time out like a silent one.
	timePerByte = 4 * time.Millisecond
	// stallCheck is how often a client is looked at while its upload is under way.
	stallCheck = 100 * time.Millisecond
)

// A clientReader is the goroutine that reads the client while the reply is
// relayed: first the rest of the upload, then whether the client has left.
// Its timer and channel serve all the requests of a connection.
type clientReader struct {
	relay   *relay
	timer   *time.Timer
	delayed bool // the timer starts it
	done    chan struct{}
}

func (cr *clientReader) start(r *relay) {
	if cr.done == nil {
		cr.done = make(chan struct{}, 1)
	}
	cr.relay, cr.delayed = r, r.body.Done()
	switch {
	case !cr.delayed:
		go cr.run()
	case cr.timer == nil:
		cr.timer = time.AfterFunc(watchAfter, cr.run)
	default:
		cr.timer.Reset(watchAfter)
	}
}

func (cr *clientReader) run() {
	r := cr.relay
	if stays := r.upload() && r.watch(); !stays && !r.client.isInterrupted() {
		r.engine.Abort()
	}
	cr.done <- struct{}{}
}

// stop returns once the clientReader has ended, or will never start.
func (cr *clientReader) stop() {
	if !cr.delayed || !cr.timer.Stop() {
		cr.relay.client.interrupt(cr.done)
	}
	cr.relay = nil
}

// scanUpload checks and records the body's bytes among those read from the
// client, and returns how many they are with their framing.
func (r *relay) scanUpload() (n int, fault *refusal) {
	for in := r.client.in; n < len(in) && !r.body.Done(); {
		data, used, err := r.body.Next(in[n:])
		if err != nil {
			return 0, malformed(err)
		}
		if r.size += int64(len(data)); r.size > r.proxy.options.MaxBody {
			return 0, tooLarge(r.proxy.options.MaxBody)
		}
		r.tap.RequestBody(data)
		n += used
	}
	if r.body.Done() {
		r.tap.RequestDone()
		r.uploaded.Store(true)
	}
	return n, nil
}

// upload passes on what is left of the body, and reports whether it all came.
func (r *relay) upload() bool {
	if r.body.Done() {
		return true
	}
	defer r.watchStalls()()
	c := r.client
	for allowance := c.timeout; !r.body.Done(); {
		began, size := time.Now(), r.size
		c.waitUntil(began.Add(allowance))
		if err := c.fill(); err != nil {
			if errors.Is(err, os.ErrDeadlineExceeded) && !c.isInterrupted() {
				r.fault = tooSlow
			}
			return false
		}
		var n int
		if n, r.fault = r.scanUpload(); r.fault != nil {
			return false
		}
		allowance = min(c.timeout, allowance-time.Since(began)+time.Duration(r.size-size)*timePerByte)
		if r.body.Done() && c.at.After(r.sent) {
			connect := r.engine.Connect
			r.tap.Start(c.at, capture.Lag{Connect: connect, Upload: c.at.Sub(r.due) - connect})
		}
		// An engine that has stopped reading may still reply, and its client is
		// likelier to read that if its upload is taken.
		_ = r.engine.Write(c.in[:n], r.body.Done())
		c.consume(n)
	}
	return true
}

// watchStalls notices a client that leaves while the engine takes no more of
// its upload, when nobody is reading the client.
func (r *relay) watchStalls() (stop func()) {
	ended := make(chan struct{})
	timer := time.AfterFunc(stallCheck, func() {
		ticker := time.NewTicker(stallCheck)
		defer ticker.Stop()
		for !r.sock.HungUp() {
			select {
			case <-ticker.C:
			case <-ended:
				return
			}
		}
		r.engine.Abort()
		<-ended
	})
	return func() {
		if !timer.Stop() {
			ended <- struct{}{}
		}
	}
}

// watch reads the client until that fails, keeping any pipelined requests. It
// returns true if it gave up because they are too many.
func (r *relay) watch() bool {
	r.client.waitUntil(time.Time{})
	for len(r.client.in) < http1.MaxHead {
		if r.client.fill() != nil {
			return false
		}
	}
	return true
}
