package send

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// A job is a request from Push until its reply has ended.
type job struct {
	Request
	Reservation
	// ready is when it may leave, slots aside.
	due, ready time.Duration
	lag        capture.Lag
	// wire begins with headroom for the request and Host lines, so that launch can
	// address it without copying the body, and send it in one write.
	wire     []byte
	headroom int
	// weight is what it holds of the look-ahead's bytes.
	weight int64

	sender   *Sender
	upstream int
	conn     *upstream.Conn
	start    time.Time
	tap      *observe.Tap
	watcher  *observe.Watcher
	// worked says that the current read was more than pings.
	worked bool
	// linger is set once the API has ended the reply, which freed the slot.
	linger *time.Timer
}

// lingerFor is how long a body may stay open after the API's last frame. Nearly all
// end within it, and their connections are then used again.
const lingerFor = 25 * time.Millisecond

// launch writes a request if it has a connection, and leaves all else to a goroutine.
func (s *Sender) launch(ctx context.Context, j *job) {
	s.line = s.options.Upstreams[j.upstream].AppendRequestLine(s.line[:0], j.Method, j.Target)
	j.wire = j.wire[j.headroom-len(s.line):]
	copy(j.wire, s.line)
	if j.conn != nil {
		j.start = s.now()
		j.conn.Send(j.wire)
	}
	s.ahead.release(j.Reservation)
	s.sent.Add(1)
	if j.OnLaunch != nil {
		j.OnLaunch()
	}
	j.sender, j.Due = s, s.origin.Add(j.due)
	j.tap = s.options.Recorder.Begin(j.Request.Request)
	s.workers.Go(func() {
		end, how, detail := j.roundTrip(ctx)
		j.releaseBytes()
		s.ended.Add(1)
		freed := end
		if how == observe.Unreachable && s.options.PauseOnRefusal {
			pause.For(ctx, RedialPause)
			freed = s.now()
		}
		if j.watcher.Close(); j.linger == nil {
			j.freeSlot(freed)
		} else {
			j.linger.Stop()
		}
		j.tap.End(end, how, detail)
	})
}

func (j *job) freeSlot(at time.Time) {
	s := j.sender
	s.update(func() bool {
		s.inFlight[j.upstream]--
		s.queue.release(at.Sub(s.origin))
		return s.queue.ready.Len() > 0
	})
	if j.OnEnd != nil {
		j.OnEnd(at.Sub(s.origin))
	}
}

// roundTrip connects and writes if launch could not, and receives the reply.
func (j *job) roundTrip(ctx context.Context) (end time.Time, how observe.Ending, detail string) {
	s := j.sender
	var err error
	if j.conn == nil {
		j.conn, j.lag.Connect, err = s.connect(ctx, s.options.Upstreams[j.upstream])
		if j.start = s.now(); err == nil {
			j.conn.Send(j.wire)
		}
	}
	j.tap.Start(j.start, j.lag)
	j.tap.RequestBody(j.Request.Body)
	j.tap.RequestDone()
	j.wire, j.Header, j.Request.Body = nil, nil, nil
	switch {
	case err != nil && ctx.Err() != nil:
		return j.start, observe.ClientLeft, ""
	case err != nil:
		return j.start, observe.Unreachable, err.Error()
	case j.conn.Written():
		j.releaseBytes()
	}

	defer j.conn.Release()
	defer context.AfterFunc(ctx, j.conn.Abort)()
	if j.HangUp > 0 {
		defer time.AfterFunc(j.HangUp-s.now().Sub(j.start), j.conn.Abort).Stop()
	}
	switch end, err = j.conn.Receive(j.Method, j); {
	case err == nil:
		return end, observe.Complete, ""
	case errors.Is(err, upstream.ErrAborted):
		return end, observe.ClientLeft, ""
	case errors.Is(err, upstream.ErrTimeout):
		return end, observe.TimedOut, "the engine was silent, or sent only pings, for longer than --timeout"
	}
	return end, observe.Broken, err.Error()
}

// releaseBytes lets producers build more, once the request has been written.
func (j *job) releaseBytes() {
	if j.weight > 0 {
		j.sender.ahead.bytes.Release(j.weight)
		j.weight = 0
	}
}

func (j *job) Head(at upstream.Stamp, h *upstream.Head) {
	if h.Status >= http.StatusOK || h.Status == http.StatusSwitchingProtocols {
		j.tap.Head(at.Time, h.Status, h.Header)
		j.watcher, j.worked = observe.Watch(&j.Request.Request, h.Status, h.Header), true
		j.releaseBytes()
	}
}

func (j *job) Body(at upstream.Stamp, p []byte) {
	j.tap.Body(at.Time, at.Kernel, p)
	if j.linger != nil {
		return
	}
	if j.worked = j.watcher.Feed(p) || j.worked; j.watcher.Done() {
		j.linger = time.AfterFunc(lingerFor, j.conn.Abort)
		j.freeSlot(at.Time)
	}
}

func (j *job) Worked() (worked bool) {
	worked, j.worked = j.worked, false
	return worked
}
