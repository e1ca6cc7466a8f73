package observe

import (
	"cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// finish builds the exchange of a tap that has ended and been read, and hands it on.
func (t *Tap) finish() {
	r, x, rd := t.recorder, t.x, &t.reading
	reply := rd.reply(t.deaf)
	if reply.Foreign {
		t.dialect, x.Dialect, reply = nil, "", dialect.Reply{Streamed: reply.Streamed}
		rd.firstFrame = moment{}
	}
	// Where we could not follow the body, only its framing says how it ended.
	followed := t.dialect != nil && !rd.opaque && !reply.Partial

	t.setBodies()
	t.setTimes(reply, followed)
	req := t.request()
	x.Model = cmp.Or(t.dialect.Model(req.contentType, req.body), reply.Model)
	x.Reply.Streamed, x.Reply.FinishReason = reply.Streamed, reply.FinishReason
	t.setOutcome(&req, reply, followed)
	t.setUsage(&req, reply, followed)
	t.setSpeech(&req, reply)
	if r.shapes != nil {
		t.keepShapeOnly(&req, reply)
	}

	r.budget.add(-t.cost - rd.charged - int64(cap(t.upload.body)))
	t.finished, t.reading, t.x, t.upload.body = true, reading{}, nil, nil
	if t.done != nil {
		t.done(x, reply)
	}
	if r.options.Sink != nil {
		r.options.Sink(x)
	}
	r.waiting.Add(-1)
}

func (t *Tap) setBodies() {
	x, u, rd := t.x, &t.upload, &t.reading
	x.Request.Size, x.Reply.Size = u.size, t.size
	// The reply to a small request can end before the sender has said that it is done.
	whole := u.whole || u.declared > 0 && u.size == u.declared
	if x.Lost.RequestBody = u.lost || !whole; !x.Lost.RequestBody {
		x.Request.Body = u.body
	}
	if rd.keepsBytes {
		x.Reply.Body = rd.archive.bytes()
		x.Lost.ReplyBody = rd.archive.lost
	}
}

func (t *Tap) setTimes(reply dialect.Reply, followed bool) {
	x, rd := t.x, &t.reading
	answered := x.Reply.Status != 0
	start := t.endAt
	if !x.Start.IsZero() {
		start = x.Start.Sub(t.base)
	}
	if answered && t.headAt < start {
		start, x.Start = t.headAt, t.base.Add(t.headAt)
	} else if x.Start.IsZero() {
		x.Start = t.base.Add(start)
	}

	finish, end := rd.finish, t.endAt
	if answered {
		x.Reply.Head = since(start, t.headAt)
		lastByte := t.headAt
		if t.size > 0 {
			lastByte = max(lastByte, t.lastRead)
		}
		end = max(end, lastByte)
		whole := t.ending == Complete && !reply.Unended || reply.Closed
		if whole && (!reply.Streamed || !followed || !finish.seen && reply.Closed) {
			finish = moment{lastByte, true}
		} else if rd.abandoned != nil {
			finish = moment{}
		}
	}
	if rd.firstFrame.seen {
		x.Reply.FirstFrame = since(start, rd.firstFrame.at)
	}
	if finish.seen {
		x.Reply.Finish = since(start, finish.at)
	}
	x.Reply.End = since(start, end)
	x.Reply.Chunks = rd.timeline.chunks(start)
	x.Reply.Events = rd.timeline.events(x.Reply.Chunks)
	x.KernelTimes = t.size > 0 && !t.userTimes
	x.Lost.Times = rd.timeline.cut || reply.Partial && reply.Streamed
}

func (t *Tap) setOutcome(req *request, reply dialect.Reply, followed bool) {
	x := t.x
	status := x.Reply.Status
	switch {
	case t.ending == Unreachable:
		x.Outcome = capture.Unreachable
	case status != 0 && (status < 200 || status > 299):
		x.Outcome = capture.HTTPError
	case reply.Failed:
		x.Outcome = capture.StreamError
	case status != 0 && t.succeeded(req, reply, followed):
		x.Outcome = capture.OK
		return
	case t.ending == ClientLeft:
		x.Outcome = capture.Cancelled
		return
	case t.ending == TimedOut:
		x.Outcome = capture.Timeout
	case t.ending == Complete && reply.Unended:
		x.Outcome, x.ErrorType = capture.Truncated, "too_large"
		x.ErrorMessage = "the reply was relayed but recorded as cut short: it unzips without bound, or ends inside a frame too large to read"
		return
	case t.ending == Complete:
		x.Outcome, x.ErrorType = capture.Truncated, "unfinished"
		x.ErrorMessage = "the reply's body ended before it was a whole answer of this API"
		return
	default:
		x.Outcome = capture.Truncated
	}
	x.ErrorType, x.ErrorMessage = reply.ErrorType, cmp.Or(reply.ErrorMessage, t.endMessage)
}

// succeeded reports whether the client got all of a reply that held no error.
func (t *Tap) succeeded(req *request, reply dialect.Reply, followed bool) bool {
	switch {
	case !followed:
		return t.ending == Complete && !reply.Unended || reply.Closed && reply.Streamed
	case !reply.Streamed:
		// Any text is a whole transcript, so there only the framing can tell.
		return reply.Closed && (t.ending == Complete || t.ending == ClientLeft && t.dialect != dialect.Transcription)
	case reply.Closed:
		return true
	default:
		// When a client leaves, a choice that it asked for may not even have begun.
		return reply.Finished && (t.ending == Complete || t.ending == ClientLeft && reply.Choices >= req.read().Choices)
	}
}
