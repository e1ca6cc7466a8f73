package capture

import (
	"slices"
	"unsafe"
)

// A queue holds the exchanges that wait for a commit, within a bound on their
// memory. It makes room by shedding reply bodies, then request bodies, and
// refuses an exchange only when times and counts alone fill it.
type queue struct {
	limit int64
	// size includes the batch that is being written.
	size      int64
	exchanges []*Exchange
	// Exchanges before these places have no such body left to shed.
	replyCursor, requestCursor int
	// shed counts the exchanges that lost a body here.
	shed int64
}

func footprint(x *Exchange) int64 {
	const headerLine = 96
	text := len(x.IDs.Request) + len(x.IDs.Reply) + len(x.IDs.PreviousReply)
	for _, h := range x.Request.Header {
		text += len(h.Value)
	}
	return int64(int(unsafe.Sizeof(*x)) + text + len(x.Request.Target) + len(x.Model) + len(x.ErrorMessage) +
		cap(x.Request.Body) + cap(x.Request.Shape) + cap(x.Reply.Body) +
		(len(x.Request.Header)+len(x.Reply.Header)+len(x.Labels)+len(x.IDs.Client))*headerLine +
		cap(x.Reply.Chunks)*int(unsafe.Sizeof(Chunk{})) + cap(x.Reply.Events)*int(unsafe.Sizeof(Event{})))
}

// push reports whether x was taken.
func (q *queue) push(x *Exchange) bool {
	q.exchanges = append(q.exchanges, x)
	q.size += footprint(x)
	// One huge body must not cost all the others theirs.
	huge := func(size int) bool { return size > maxBody || q.size > q.limit && int64(size) > q.limit/2 }
	if huge(cap(x.Reply.Body)) {
		q.shedReply(x)
	}
	if huge(cap(x.Request.Body) + cap(x.Request.Shape)) {
		q.shedRequest(x)
	}
	if q.shrink(q.limit); q.size <= q.limit {
		return true
	}
	last := len(q.exchanges) - 1
	q.exchanges[last], q.exchanges = nil, q.exchanges[:last]
	q.size -= footprint(x)
	q.replyCursor, q.requestCursor = last, last
	return false
}

// shrink sheds bodies until size is at most limit, or none is left.
func (q *queue) shrink(limit int64) {
	for ; q.size > limit && q.replyCursor < len(q.exchanges); q.replyCursor++ {
		q.shedReply(q.exchanges[q.replyCursor])
	}
	for ; q.size > limit && q.requestCursor < len(q.exchanges); q.requestCursor++ {
		q.shedRequest(q.exchanges[q.requestCursor])
	}
}

func (q *queue) shedReply(x *Exchange) {
	if cap(x.Reply.Body) > 0 {
		q.countShed(x)
		q.size -= int64(cap(x.Reply.Body))
		x.Reply.Body, x.Lost.ReplyBody = nil, true
	}
}

func (q *queue) shedRequest(x *Exchange) {
	if size := cap(x.Request.Body) + cap(x.Request.Shape); size > 0 {
		q.countShed(x)
		q.size -= int64(size)
		x.Request.Body, x.Request.Shape, x.Lost.RequestBody = nil, nil, true
	}
}

func (q *queue) countShed(x *Exchange) {
	if !x.Lost.RequestBody && (!x.Lost.ReplyBody || x.Reply.Body != nil) {
		q.shed++
	}
}

// take removes the oldest exchanges, about limit bytes of them. Their size
// stays counted until it is given to release.
func (q *queue) take(limit int64) (batch []*Exchange, size int64) {
	n := 0
	for ; n < len(q.exchanges) && size < limit; n++ {
		size += footprint(q.exchanges[n])
	}
	batch = slices.Clone(q.exchanges[:n])
	clear(q.exchanges[:n])
	q.exchanges = q.exchanges[n:]
	q.replyCursor, q.requestCursor = max(q.replyCursor-n, 0), max(q.requestCursor-n, 0)
	return batch, size
}

func (q *queue) release(size int64) { q.size -= size }

// putBack undoes take, for a batch that could not be written.
func (q *queue) putBack(batch []*Exchange) {
	q.exchanges = slices.Insert(q.exchanges, 0, batch...)
	q.replyCursor, q.requestCursor = 0, 0
}
