package observe

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// finish builds the exchange of a tap that has ended and been read, and hands it on.
func (t *Tap) finish() {
	r, x, rd := t.recorder, t.x, &t.decoding
	reply := rd.reply(t.overflowed)
	// Audio of ours was sent to a recogniser, whatever that answered.
	if reply.Foreign && t.audio == 0 {
		t.dialect, x.Dialect, reply = nil, "", dialect.Reply{Streamed: reply.Streamed}
		rd.firstFrame = moment{}
	}
	// Where we could not follow the body, only its framing says how it ended.
	followed := t.dialect != nil && !rd.opaque && !reply.Partial

	t.setBodies()
	t.setTimes(reply, followed)
	// A body that cannot be read is still recorded. It only tells us nothing.
	req := content.Open(t.dialect, x.Request.Header, x.Request.Body)
	x.Model = cmp.Or(req.Model(), reply.Model)
	x.Reply.Streamed, x.Reply.FinishReason = reply.Streamed, reply.FinishReason
	t.setOutcome(t.stateOf(req, reply, followed), reply)
	t.setUsage(req, reply, followed)
	t.setFrameCounts(reply, followed)
	t.setSpeech(req, reply)
	if r.shapes != nil {
		t.keepShapeOnly(req, reply)
	}
	if r.masks() {
		t.sent.Mask(x, req.Body)
	}

	r.budget.add(-t.cost - rd.charged - int64(cap(t.upload.body)))
	t.finished, t.decoding, t.x, t.upload.body = true, decoding{}, nil, nil
	if t.done != nil {
		t.done(x, reply)
	}
	if r.options.Sink != nil {
		r.options.Sink(x)
	}
	r.waiting.Add(-1)
}

func (t *Tap) setBodies() {
	x, u, rd := t.x, &t.upload, &t.decoding
	x.Request.Size, x.Reply.Size = u.size, t.size
	// The reply to a small request can end before the sender has said that it is done.
	whole := u.whole || u.declared > 0 && u.size == u.declared
	if x.Lost.RequestBody = u.lost || !whole; !x.Lost.RequestBody {
		x.Request.Body = u.body
	}
	if rd.keepsBytes {
		x.Reply.Body = rd.bytes.all()
		x.Lost.ReplyBody = rd.bytes.lost
	}
}

func (t *Tap) setTimes(reply dialect.Reply, followed bool) {
	x, rd := t.x, &t.decoding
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
	x.Reply.Events = rd.timeline.events(x.Reply.Chunks, reply.Renumbered)
	x.KernelTimes = t.size > 0 && !t.userTimes
	x.Lost.Times = rd.timeline.cut || reply.Partial && reply.Streamed
}
