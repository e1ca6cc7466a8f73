package observe

import (
	"cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// An exchange with a body past largeSize is built apart from the small ones, and
// one past hugeSize apart from those, so that none waits for a far larger one.
const (
	largeSize = 64 << 10
	hugeSize  = 8 << 20
)

// conclude builds the exchange of a tap that has ended and been decoded, or hands
// it to a queue for large ones.
func (t *Tap) conclude() {
	r := t.recorder
	t.concluded = true
	t.mu.Lock()
	size := max(t.upload.size, t.size)
	if !content.Plain(t.x.Request.Header) {
		size = max(size, t.upload.size*usualRatio)
	}
	// What is not built at once may be spilled yet, and what is must not read the disk.
	atOnce := t.done != nil || size <= largeSize && !t.decoding.parked && !t.spillQueued && len(t.upload.extents) == 0
	if atOnce {
		t.takeParcels()
	} else {
		t.offerSpill()
	}
	t.mu.Unlock()
	switch {
	case atOnce:
		t.finish()
	case size > hugeSize:
		r.huge.push(t, true)
	default:
		r.large.push(t, true)
	}
}

// usualRatio is about how much larger an encoded request becomes.
const usualRatio = 4

// takeParcels puts the tap's bytes out of the spiller's reach. It needs t.mu.
func (t *Tap) takeParcels() {
	t.taken.upload = t.upload.take()
	into := t.taken.all()
	for i, p := range t.parked.all() {
		*into[i] = p.take()
	}
}

// finishLarge is the work of the queues for large exchanges.
func (t *Tap) finishLarge(*scratch, *workQueue) (more bool) {
	r := t.recorder
	t.awaitEarlyShape()
	t.working.Lock()
	defer t.working.Unlock()
	if t.finished {
		return false
	}
	t.mu.Lock()
	t.takeParcels()
	t.mu.Unlock()
	size := t.finish()
	if r.overflow != nil {
		r.overflow.Trim()
	}
	// The next is not unpacked until there is room for it.
	if r.options.Drain != nil && r.undrained.Add(size) >= r.budget.limit/8 {
		r.undrained.Store(0)
		r.options.Drain()
	}
	return false
}

// finish builds the exchange, hands it on, and returns about how large it was.
func (t *Tap) finish() (size int64) {
	r, x, rd := t.recorder, t.x, &t.decoding
	rd.unpark(r, &t.taken.parked)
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
	var req request
	if t.early != nil {
		req = &t.early.closedRequest
	} else {
		req = t.openRequest(x.Request.Header, x.Request.Body)
	}
	x.Model = cmp.Or(req.model(), reply.Model)
	x.Reply.Streamed, x.Reply.FinishReason, x.Reply.EngineTimes = reply.Streamed, reply.FinishReason, reply.Times
	t.setOutcome(t.stateOf(req, reply, followed), reply)
	t.setUsage(req, reply, followed)
	t.setFrameCounts(reply, followed)
	t.setSpeech(req, reply)
	header := x.Reply.Header
	if r.shapes != nil {
		t.keepShapeOnly(req, reply)
	}
	t.setSpeechOutput(header, req, reply, followed)
	found, mayHaveAudio := t.maskAndIdentify(req)
	if mayHaveAudio && x.Speech == nil && t.dialect != nil && req.hasAudio() {
		length, _ := req.audio()
		x.Speech = &capture.Speech{Duration: length}
	}
	t.setIdentity(found, reply)
	dropMaskedWords(x)
	if r.options.Finished != nil {
		r.options.Finished(x)
	}
	wanted := r.options.Filter == nil || r.options.Filter(x)
	if wanted {
		t.storeIdentity(found)
	}

	const eventSize = 16
	size = int64(cap(x.Request.Body) + cap(x.Request.Shape) + cap(x.Reply.Body) + (cap(x.Reply.Chunks)+cap(x.Reply.Events))*eventSize)
	r.budget.add(-t.cost - rd.charged)
	t.finished, t.decoding, t.x = true, decoding{}, nil
	if t.done != nil {
		t.done(x, reply)
	}
	if r.options.Sink != nil && wanted {
		r.options.Sink(x)
	}
	r.waiting.Add(-1)
	return size
}

func (t *Tap) setBodies() {
	x, u, rd := t.x, &t.upload, &t.decoding
	x.Request.Size, x.Reply.Size = u.size, t.size
	if !u.complete() || u.omitted != nil {
		t.taken.upload.drop(t.recorder)
	}
	body, kept := t.taken.upload.join(t.recorder, nil)
	x.Request.Body, x.Lost.RequestBody = body, !kept && t.early == nil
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
