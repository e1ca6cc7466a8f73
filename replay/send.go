package replay

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// launch writes a request if conn is not nil, and leaves all else to a goroutine.
func (d *dispatcher) launch(ctx context.Context, j *job, conn *upstream.Conn) {
	var start time.Time
	if conn != nil {
		start = time.Now()
		conn.Send(j.wire)
	}
	<-j.places
	d.sent.Add(1)
	d.flaws.add(j.flaws)
	request := observe.Request{
		Due: d.origin.Add(j.due), Method: j.Method, Target: j.Target, Header: j.header,
		Origin: &capture.Origin{ID: j.ID, Loop: j.loop, Pinned: j.pinned},
		Input:  j.Input, Reference: j.Reference, Audio: j.Audio,
	}
	if j.Input.Source == capture.FromEngine || j.Input.Source != "" && j.history != nil {
		// That count was another engine's, or of a prompt with other replies in it.
		request.Input.Source = capture.Estimated
	}
	if j.turn != nil {
		request.Done = j.turn.finish
	}
	f := &flight{tap: d.recorder.Begin(request), conn: conn, start: start, job: j, dispatcher: d}
	d.workers.Go(func() {
		end, how, detail := f.fly(ctx)
		f.returnBytes()
		d.ended.Add(1)
		freed := end
		if how == observe.Unreachable && d.refusalPause > 0 {
			sleep(ctx, d.refusalPause)
			freed = time.Now()
		}
		d.release(freed)
		f.tap.End(end, how, detail)
	})
}

// A flight is one request on its way. It is never sent a second time.
type flight struct {
	dispatcher *dispatcher
	job        *job
	tap        *observe.Tap
	conn       *upstream.Conn
	start      time.Time
}

func (f *flight) fly(ctx context.Context) (end time.Time, how observe.Ending, detail string) {
	j := f.job
	var err error
	if f.conn == nil {
		f.conn, j.lag.Connect, err = f.dispatcher.connect(ctx)
		if f.start = time.Now(); err == nil {
			f.conn.Send(j.wire)
		}
	}
	f.tap.Start(f.start, j.lag)
	f.tap.RequestBody(j.body)
	f.tap.RequestDone()
	j.built, j.Body = built{}, nil
	switch {
	case err != nil && ctx.Err() != nil:
		return f.start, observe.ClientLeft, ""
	case err != nil:
		return f.start, observe.Unreachable, err.Error()
	case f.conn.Written():
		f.returnBytes()
	}

	defer f.conn.Release()
	defer context.AfterFunc(ctx, f.conn.Abort)()
	if j.HangUp > 0 {
		hangUp := time.AfterFunc(j.HangUp-time.Since(f.start), f.conn.Abort)
		defer hangUp.Stop()
	}
	switch end, err = f.conn.Receive(j.Method, f); {
	case err == nil:
		return end, observe.Complete, ""
	case errors.Is(err, upstream.ErrAborted):
		return end, observe.ClientLeft, ""
	case errors.Is(err, upstream.ErrTimeout):
		return end, observe.TimedOut, "the engine was silent for longer than --timeout"
	}
	return end, observe.Broken, err.Error()
}

// returnBytes lets the feeder build more, once the request's bytes are gone.
func (f *flight) returnBytes() {
	if f.job.weight > 0 {
		f.dispatcher.bytes.Release(f.job.weight)
		f.job.weight = 0
	}
}

func (f *flight) Head(at upstream.Stamp, h *upstream.Head) {
	if h.Status >= http.StatusOK || h.Status == http.StatusSwitchingProtocols {
		f.tap.Head(at.Time, h.Status, h.Header)
		f.returnBytes()
	}
}

func (f *flight) Body(at upstream.Stamp, p []byte) { f.tap.Body(at.Time, at.Kernel, p) }
