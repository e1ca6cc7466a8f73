package observe

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// keepShapeOnly replaces all content of the exchange with its request's shape.
func (t *Tap) keepShapeOnly(req request, reply dialect.Reply) {
	x, early := t.x, t.early
	shape.Strip(t.dialect, x)
	if t.dialect == nil {
		return
	}
	var begun []byte
	if early == nil {
		early = new(earlyShape)
		begun = early.begin(t.recorder.shapes, req.(openRequest), nil)
	} else if data, ok := t.taken.shape.join(t.recorder, nil); ok {
		begun = data
	} else {
		early.lost = true
	}
	if begun != nil {
		x.Request.Shape = early.draft.Finish(begun, reply.Input.Tokens, reply)
	}
	x.Lost.RequestBody = x.Lost.RequestBody || early.lost
}

// An earlyShape is what is left of a large request whose reply is still open.
type earlyShape struct {
	closedRequest
	found identity.Found
	draft *shape.Draft
	lost  bool
}

// begin returns nil for a request that cannot be read. That has no shape, and so is not replayed.
func (e *earlyShape) begin(shapes *shape.Taker, req openRequest, omitted *shape.Omitted) (begun []byte) {
	e.draft, begun, _ = shapes.Begin(req.Request, omitted)
	e.lost = req.Err != nil
	return begun
}

// offerShape queues a whole upload to be replaced by its shape, if it is large. It needs t.mu.
func (t *Tap) offerShape() {
	r, u := t.recorder, &t.upload
	if r.shapes == nil || t.done != nil || u.shed || u.size <= largeSize || t.shaped != nil {
		return
	}
	t.shaped = make(chan struct{})
	r.backpressure.expect(r.clock())
	if u.size > hugeSize {
		r.hugeShapes.push(t, true)
	} else {
		r.largeShapes.push(t, true)
	}
}

func (t *Tap) awaitEarlyShape() {
	t.mu.Lock()
	shaped := t.shaped
	t.mu.Unlock()
	if shaped != nil {
		<-shaped
	}
}

// takeEarlyShape is the work of the queues for shapes.
func (t *Tap) takeEarlyShape(*scratch, *workQueue) (more bool) {
	r := t.recorder
	defer close(t.shaped)
	defer r.backpressure.pending.Add(-1)
	t.mu.Lock()
	upload, omitted, header := t.upload.take(), t.upload.omitted, t.x.Request.Header
	t.mu.Unlock()
	body, ok := upload.join(r, nil)
	if !ok {
		return false
	}
	if omitted != nil {
		body = omitted.Restore(body)
	}
	req := t.openRequest(header, body)
	early := new(earlyShape)
	begun := early.begin(r.shapes, req, omitted)
	early.name, early.asked, early.count = req.model(), req.choices(), req.tokens()
	early.length, early.lengthKnown = req.audio()
	early.spoken = req.hasAudio()
	dialect.Members(req.Body, t.identity.Member)
	early.found = t.finishIdentity(req)
	r.backpressure.progressed(r.clock())

	t.mu.Lock()
	defer t.mu.Unlock()
	t.early = early
	if r.budget.past(timesShare) {
		t.parked.shape.drop(r)
	}
	t.parked.shape.add(begun, &r.budget)
	t.offerSpill()
	return false
}

// omitAudio frees the middle of a recording that is still arriving, if memory is
// short. The first piece stays, and the last three. It needs t.mu.
func (t *Tap) omitAudio() {
	const ends = 4
	r, u := t.recorder, &t.upload
	if len(u.pieces) <= ends || t.dialect != dialect.Transcription || t.done != nil || u.unomittable || !r.budget.past(shapeSpillShare) {
		return
	}
	if header := t.x.Request.Header; u.omitted == nil && content.Plain(header) {
		// A body without a length begins with small pieces.
		for len(u.pieces) > 1 && len(u.pieces[0]) < maxPiece/2 {
			u.pieces = slices.Replace(u.pieces, 0, 2, slices.Concat(u.pieces[:2]...))
		}
		if len(u.pieces) <= ends {
			return
		}
		u.omitted = shape.Omit(capture.HeaderValue(header, "Content-Type"), u.pieces[0])
	}
	for len(u.pieces) > ends {
		piece := u.pieces[1]
		if u.unomittable = u.omitted == nil || !u.omitted.Add(piece, u.pieces[2]); u.unomittable {
			return
		}
		u.pieces, u.held = slices.Delete(u.pieces, 1, 2), u.held-int64(len(piece))
		r.budget.add(-int64(len(piece)))
	}
}
