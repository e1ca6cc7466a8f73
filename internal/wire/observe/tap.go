package observe

import (
	"sync"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/credential"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// An Ending says why an exchange is over.
type Ending uint8

// The ways in which an exchange ends.
const (
	Complete    Ending = iota // the reply's body ended as its framing promised
	Broken                    // the engine's connection failed first
	ClientLeft                // the client hung up first
	TimedOut                  // we stopped waiting for the engine
	Unreachable               // no connection could be opened
)

// wakePages is the backlog of one reply at which a worker is woken at once.
const wakePages = 64

// A Tap takes the bytes and times of one exchange. Its methods never wait for the
// disk, copy what they keep, and do nothing on a nil Tap or after End. The request's side
// and the reply's may be called from two goroutines.
type Tap struct {
	// mu guards the fields down to ending. Workers hold it only to take a page.
	mu     sync.Mutex
	unread pageList
	// base is the first time given. The others are held as offsets from it, since
	// the proxy may learn the start after the reply has begun.
	base     time.Time
	lastRead time.Duration
	size     int64
	// overflowed says that a read did not fit in the buffer. Later ones are dropped too.
	overflowed  bool
	userTimes   bool // some read was not stamped by the kernel
	queued      bool // in the batch queue
	ended       bool
	x           *capture.Exchange
	upload      upload
	parked      parked
	spillQueued bool
	// shaped is nil unless the shape is taken early, and closed once early is set.
	shaped     chan struct{}
	early      *earlyShape
	discarded  bool
	headAt     time.Duration
	endAt      time.Duration
	endMessage string
	ending     Ending

	recorder  *Recorder
	dialect   *dialect.Dialect
	sent      credential.Sent
	identity  identity.Request
	input     capture.Count
	reference string
	audio     time.Duration
	done      func(*capture.Exchange, dialect.Reply)
	cost      int64

	// working is held by the worker that has the tap, and guards the rest.
	working  sync.Mutex
	decoding decoding
	// taken holds the bytes while the exchange is built.
	taken struct {
		upload parcel
		parked
	}
	// concluded says that all was decoded, and finished that the exchange was handed on.
	concluded, finished bool
}

// open locks a tap that can still be written to.
func (t *Tap) open() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	if t.ended {
		t.mu.Unlock()
		return false
	}
	return true
}

func (t *Tap) offset(at time.Time) time.Duration {
	if t.base.IsZero() {
		t.base = at
	}
	return at.Sub(t.base)
}

// RequestBody takes the next bytes of the request, without transfer framing.
func (t *Tap) RequestBody(p []byte) {
	if !t.open() {
		return
	}
	r, u := t.recorder, &t.upload
	if r.options.SlowUploads && len(p) > u.room() && max(u.size+int64(len(p)), u.declared) > largeSize && !u.shed && u.waited < maxUploadWait && r.budget.past(waitShare) {
		limit := maxUploadWait - u.waited
		t.mu.Unlock()
		waited := r.awaitRoom(limit)
		if !t.open() {
			return
		}
		u.waited += waited
	}
	defer t.mu.Unlock()
	u.add(p, r)
	if r.shapes != nil {
		t.omitAudio()
	} else {
		t.offerSpill()
	}
}

// RequestDone says that the whole request has been given.
func (t *Tap) RequestDone() {
	if t.open() {
		t.upload.whole = true
		t.offerShape()
		t.offerSpill()
		t.mu.Unlock()
	}
}

// Start sets when the exchange started. The last call counts.
func (t *Tap) Start(at time.Time, lag capture.Lag) {
	if t.open() {
		t.offset(at)
		t.x.Start, t.x.Lag = at, lag
		t.mu.Unlock()
	}
}

// Head takes the final response head, whose header is raw lines.
func (t *Tap) Head(at time.Time, status int, header []byte) {
	if !t.open() {
		return
	}
	defer t.mu.Unlock()
	if t.x.Reply.Status == 0 {
		t.headAt, t.x.Reply.Status = t.offset(at), status
		t.x.Reply.Header, _ = allowedHeader(header, replyHeaders)
		t.x.IDs.Request = requestIDIn(header)
	}
}

// Body takes the next bytes of the reply, without transfer framing. Calls with
// the same time are one read. kernel says that the kernel gave the time.
//
// This is the hot path. It copies p to a pooled page and, when that is full,
// queues the tap: no allocation, no decoding and no waking of a goroutine.
func (t *Tap) Body(at time.Time, kernel bool, p []byte) {
	if len(p) == 0 || !t.open() {
		return
	}
	// A clock that is set back must not make a gap negative.
	offset := t.offset(at)
	if t.size > 0 {
		offset = max(offset, t.lastRead)
	}
	t.lastRead = offset
	t.size += int64(len(p))
	t.userTimes = t.userTimes || !kernel
	for len(p) > 0 && !t.overflowed {
		if t.unread.full() {
			t.addPage()
		} else {
			p = t.unread.put(offset, p)
		}
	}
	t.mu.Unlock()
}

// addPage makes room for more reads or else sets overflowed, and queues the tap
// once it has a full page to decode. It needs t.mu.
func (t *Tap) addPage() {
	r := t.recorder
	b := &r.budget
	// No request is given up for a reply that only outruns its own decoding.
	behind := int64(t.unread.pages)*pageSize > b.maxReply()
	grown := !behind && (t.unread.grow(b) || t.upload.makeRoom(r) && t.unread.grow(b))
	t.overflowed = !grown
	switch {
	case t.unread.pages == 1 && grown:
	case !t.queued:
		t.queued = true
		r.batch.push(t, b.past(timesShare))
	case t.unread.pages%wakePages == 0:
		r.batch.wake()
	}
}

// HeldBack says that the client made us stop reading the engine.
func (t *Tap) HeldBack() {
	if t.open() {
		t.x.HeldBack = true
		t.mu.Unlock()
	}
}

// End finishes the exchange. detail becomes the error message of a failure for
// which the engine gave none.
func (t *Tap) End(at time.Time, how Ending, detail string) {
	if !t.open() {
		return
	}
	defer t.mu.Unlock()
	r := t.recorder
	t.ended, t.endAt, t.ending, t.endMessage = true, t.offset(at), how, detail
	r.waiting.Add(1)
	if t.upload.complete() {
		t.offerShape()
	}
	switch {
	case t.done != nil:
		r.urgent.push(t, true)
	case !t.queued:
		t.queued = true
		r.batch.push(t, r.budget.past(wakeShare))
	}
}

// slicePages is how many pages a worker decodes before it turns to another tap.
const slicePages = 16

// work does a slice of what the tap has waiting, and reports whether more does.
func (t *Tap) work(s *scratch, from *workQueue) (more bool) {
	t.working.Lock()
	defer t.working.Unlock()
	if t.concluded || t.finished {
		return false
	}
	for range slicePages {
		p, last := t.nextPage(from)
		if p != nil {
			t.decoding.read(t, p, s, last)
		}
		if last {
			t.conclude()
		}
		if last || p == nil {
			return false
		}
		if t.decoding.inflater != nil {
			break // a page may have been a thousand times its size
		}
	}
	return true
}

// nextPage takes the page to decode, if any, and says whether the tap is then
// ready to be finished.
func (t *Tap) nextPage(from *workQueue) (p *page, last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended && t.done != nil && from != t.recorder.urgent {
		return nil, false
	}
	if t.decoding.decoder == nil {
		t.decoding.begin(t)
	}
	if p = t.unread.take(t.ended || t.overflowed); p == nil {
		t.queued = false
	}
	return p, t.ended && t.unread.pages == 0
}
