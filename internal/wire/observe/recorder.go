// Package observe turns a request and the stamped reads of its reply into a
// capture.Exchange. The proxy and the replay engine both use it, so production
// and a test run are measured by one definition.
//
// A Tap only copies what it is given. Workers decode the copies in batches while
// the reply is still open, and build the exchange once it has ended. Read
// tap.go, decoding.go and exchange.go in that order.
//
// All open exchanges share one buffer. What is given up as it fills, and in which
// order, is stated in budget.go.
package observe

import (
	"cmp"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/credential"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/api/wer"
	"github.com/tokentape/tokentape/internal/store/spool"
)

// defaultBuffer is the Buffer of Options that set none.
const defaultBuffer = 128 << 20

// maxWorkers decode millions of chunks a second. More would only add to the
// exchanges being unpacked at once, which the buffer does not count.
const maxWorkers = 16

// Options configure a Recorder.
type Options struct {
	// Buffer bounds the memory of all open exchanges, in bytes. One exchange may
	// keep a request of half of it and a reply of a quarter; with Spill, a quarter more.
	Buffer int64
	// Spill, if not nil, opens the file that takes what Buffer has no room for. With
	// a ShapeKey it gets only shapes and times.
	Spill func() (spool.Disk, error)
	// SpillFailed, if not nil, gets that file's errors. Bytes are then given up as if there were none.
	SpillFailed func(error)
	// SlowUploads lets RequestBody wait, for a large request, while the buffer is
	// nearly full and is being emptied: two seconds in all, and not for a stalled disk.
	SlowUploads bool
	// Drain, if not nil, waits until Sink has room again. It is called after each
	// eighth of Buffer in large exchanges, and holds up only those.
	Drain func()
	// ShapeKey, if not nil, makes exchanges hold shapes in place of any content.
	ShapeKey []byte
	// KeepCredentials leaves unmasked those in bodies, targets and error messages.
	KeepCredentials bool
	// Identity, if not nil, says which labels and further headers to keep.
	Identity *identity.Rules
	// Finished, if not nil, sees every exchange, whatever Filter says. It is called as
	// Sink is, and must not keep the exchange.
	Finished func(*capture.Exchange)
	// Filter, if not nil, says whether Sink gets an exchange. It is called as Sink is,
	// before ShapeKey is applied to the ids and labels.
	Filter func(*capture.Exchange) bool
	// CountTokens, if not nil, gives the counts that the engine does not. It is
	// called from several goroutines.
	CountTokens content.Counter
	// Normalizer makes words of a transcript and of its Reference.
	Normalizer wer.Normalizer
	// Sink gets each finished exchange and owns it afterwards. It is called from
	// several goroutines, and decoding waits while it runs.
	Sink func(*capture.Exchange)
	// Panicked, if not nil, makes a panic in decoding or in Sink cost only its
	// exchange, for which Done may then never be called. It gets the stack.
	Panicked func(error)
}

// A Request is what is known of an exchange when it begins.
type Request struct {
	Due            time.Time
	Method, Target string
	// API, if not nil, is the request's dialect whatever its Target.
	API *dialect.Dialect
	// Header is raw "Name: value\r\n" lines. Only the allow-list is copied.
	Header []byte

	Origin *capture.Origin
	// Labels, Session and Upstream are those of the Exchange.
	Labels            []capture.Label
	Session, Upstream string
	// Input is the trace's own count, used if the engine gives none.
	Input capture.Count
	// Reference is the true transcript of the request's audio.
	Reference string
	// Audio is that audio's length. If it is zero, the upload is measured.
	Audio time.Duration

	// Done, if not nil, is called as soon as the exchange is built, before Sink
	// and ahead of other decoding. It must not block, nor use x afterwards.
	Done func(x *capture.Exchange, reply dialect.Reply)
}

func (r *Request) dialect() *dialect.Dialect {
	if r.API != nil || r.Method != http.MethodPost {
		return r.API
	}
	return dialect.ByPath(r.Target)
}

// A Recorder observes any number of exchanges at once.
type Recorder struct {
	options Options
	budget  budget
	shapes  *shape.Taker // nil unless only shapes are kept
	// urgent has workers of its own so that a Done never waits for batch's.
	batch, urgent *workQueue
	// largeShapes and hugeShapes take a request's shape while its reply is open.
	largeShapes, hugeShapes *workQueue
	// large and huge build the exchanges that would hold up batch.
	large, huge *workQueue
	// spills writes to overflow.
	spills  *workQueue
	prompts *content.Prompts

	overflow     *spool.Overflow // nil without Options.Spill
	spillShare   share
	spillAgainAt atomic.Int64 // by clock
	backpressure backpressure
	undrained    atomic.Int64
	began        time.Time

	next    atomic.Uint64
	waiting atomic.Int64 // taps that have ended and not yet reached Sink
	dropped atomic.Int64
	closing sync.Once
}

// NewRecorder starts a recorder, which must be closed.
func NewRecorder(o Options) *Recorder {
	if o.Buffer <= 0 {
		o.Buffer = defaultBuffer
	}
	o.Identity = cmp.Or(o.Identity, identity.NoRules)
	r := &Recorder{options: o, prompts: content.NewPrompts(o.CountTokens), spillShare: spillShare, began: time.Now()}
	r.backpressure.turn = make(chan struct{}, 1)
	if o.Spill != nil {
		r.overflow = spool.NewOverflow(o.Spill, maxSpilled)
	}
	r.budget.limit = o.Buffer
	if o.ShapeKey != nil {
		r.shapes, r.spillShare = shape.NewTaker(o.ShapeKey, o.CountTokens), shapeSpillShare
	}
	// One processor is left to the goroutines that read and stamp.
	workers := min(runtime.GOMAXPROCS(0)-1, maxWorkers)
	r.urgent = newWorkQueue(max(1, workers/2), (*Tap).work)
	r.batch = newWorkQueue(max(1, workers-workers/2), (*Tap).work)
	// Requests that wait for their shape cannot be spilled, so these may use every processor.
	r.largeShapes = newWorkQueue(workers+1, (*Tap).takeEarlyShape)
	r.hugeShapes = newWorkQueue(1, (*Tap).takeEarlyShape)
	r.large = newWorkQueue(min(max(1, workers/2), 4), (*Tap).finishLarge)
	r.huge = newWorkQueue(1, (*Tap).finishLarge)
	r.spills = newWorkQueue(1, (*Tap).spill)
	return r
}

func (r *Recorder) clock() time.Duration { return time.Since(r.began) }

// Close waits until every tap that has ended has reached Sink. Taps that end
// later are not recorded.
func (r *Recorder) Close() {
	r.closing.Do(func() {
		for _, q := range []*workQueue{r.batch, r.urgent, r.large, r.huge, r.largeShapes, r.hugeShapes, r.spills} {
			q.close()
		}
		if r.overflow != nil {
			_ = r.overflow.Close() // nothing in it is needed any more
		}
	})
}

// masks is false for shapes, which keep none of the places that hold credentials.
func (r *Recorder) masks() bool { return r.shapes == nil && !r.options.KeepCredentials }

// Dropped counts the exchanges for which Begin had no room at all.
func (r *Recorder) Dropped() int64 { return r.dropped.Load() }

// Held returns how much of the buffer is in use.
func (r *Recorder) Held() int64 { return r.budget.used.Load() }

// Begin numbers an exchange and returns its tap, on which End must be called.
// If the buffer is full of ended exchanges because Sink does not return, it
// counts a drop and returns nil, but never for a request with a Done.
func (r *Recorder) Begin(req Request) *Tap {
	number := r.next.Add(1) - 1
	if req.Done == nil && r.waiting.Load() > batchSize && r.budget.past(timesShare) {
		r.dropped.Add(1)
		return nil
	}
	t := &Tap{recorder: r, dialect: req.dialect(), done: req.Done}
	t.input, t.reference, t.audio = req.Input, req.Reference, req.Audio
	t.x = &capture.Exchange{Number: number, Due: req.Due, Dialect: t.dialect.Name(), Origin: req.Origin}
	t.x.Session, t.x.Upstream = req.Session, req.Upstream
	t.x.Request.Method, t.x.Request.Target = req.Method, allowedTarget(req.Target)
	t.x.Request.Header, t.upload.declared = allowedHeader(req.Header, requestHeaders)
	if r.masks() {
		t.sent = credential.SentIn(req.Target, req.Header)
	}
	t.x.Labels, t.identity = req.Labels, r.options.Identity.Begin(req.Header)
	t.cost = tapCost + int64(len(t.x.Request.Target)) + t.sent.Size() + t.identity.Size()
	r.budget.add(t.cost)
	return t
}
