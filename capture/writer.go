package capture

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/tokentape/tokentape/internal/version"
)

// WriterOptions are the options of Create. The zero value keeps everything.
type WriterOptions struct {
	// Buffer bounds the memory of the exchanges that wait for the disk. Zero
	// means 256 MiB.
	Buffer int64
	// MaxSize and MaxAge make the writer delete the folder's oldest sealed
	// segments, whoever wrote them. Zero means no limit.
	MaxSize int64
	MaxAge  time.Duration
	// SealEvery is the longest that an exchange stays in a live segment. Zero
	// means an hour.
	SealEvery time.Duration
	// KeepTrying makes Create succeed even though the folder cannot be written
	// now, as a server needs that must start on a full disk. A panic in writing
	// then drops the exchanges of one commit, and does not end the program.
	KeepTrying bool
	// Shipper is nil unless the sealed segments are copied elsewhere.
	Shipper Shipper
	// Log gets faults and deletions. The zero Logger discards them.
	Log zerolog.Logger
}

// A Shipper copies a folder's sealed segments elsewhere. The writer calls it
// from its own goroutine, so its methods must be quick.
type Shipper interface {
	// Sealed says that the folder has a new sealed segment.
	Sealed()
	// Shipped reports whether the segment with this file name has been copied.
	Shipped(name string) bool
}

// Stats counts what a Writer has done. No count ever falls.
type Stats struct {
	// Written counts the exchanges that reached the disk.
	Written int64
	// Dropped is the run's Dropped.
	Dropped int64
	// Shed counts the exchanges that lost a body for want of buffer.
	Shed int64
	// Deleted counts the segments that MaxSize and MaxAge removed, and
	// DeletedUnshipped those among them that the Shipper had not copied.
	Deleted, DeletedUnshipped int64
	// Failing says that the last attempt to write failed, or has hung for five seconds.
	Failing bool
}

var (
	errStalled  = errors.New("the disk does not answer")
	errPanicked = errors.New("a bug has interrupted the recording")
	errClosed   = errors.New("the capture is closed")
	validRunID  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+=@-]{0,159}$`)
)

// A Writer adds one run to a capture. Its methods are safe for concurrent use.
// Several writers, in any processes, can share a folder.
type Writer struct {
	dir     string
	id      string
	options WriterOptions
	// batchSize is how many bytes of exchanges make a commit worth starting early.
	batchSize int64
	// stallTimeout is how long Flush and Close wait for a disk that makes no progress.
	stallTimeout time.Duration

	mu    sync.Mutex
	queue queue
	run   Run
	// revision counts the changes of run.
	revision int64
	stats    Stats
	// hung is set while the committer is overdue from the disk.
	hung bool
	// attempts counts the commits tried, so that await can tell a slow disk from a stalled one.
	attempts int64
	flushes  []chan error
	closed   bool
	// overflowing is set from the first loss until the queue is next empty.
	overflowing bool

	// wake says that there is work, and commitNow that it should not wait for more.
	wake, commitNow chan struct{}
	done            chan error
	logging         sync.WaitGroup
	close           func() error
}

// Create begins a run in the folder dir, which it makes if need be. It fills in
// the run's ID, Version and Began where they are empty, and seals what dead
// writers left. The caller must Close the Writer.
func Create(dir string, run Run, o WriterOptions) (*Writer, error) {
	w, err := newWriter(dir, run, o)
	if err != nil {
		return nil, err
	}
	go func() { w.done <- newCommitter(w).workUntilClosed() }()
	if o.KeepTrying {
		// A stalled disk must not delay the start of a server.
		defer func(usual time.Duration) { w.stallTimeout = usual }(w.stallTimeout)
		w.stallTimeout = time.Second
	}
	if err := w.Flush(); err != nil && !o.KeepTrying {
		_ = w.Close() // fails for the same reason
		return nil, err
	}
	return w, nil
}

func newWriter(dir string, run Run, o WriterOptions) (*Writer, error) {
	run = run.clone()
	run.Version = cmp.Or(run.Version, version.Number)
	if run.Began.IsZero() {
		run.Began = time.Now()
	}
	if run.ID == "" {
		run.ID = run.Began.UTC().Format("20060102T150405Z-") + strings.ToLower(rand.Text()[:10])
	}
	if !validRunID.MatchString(run.ID) {
		return nil, fmt.Errorf("run ID %q is not safe in a file name: use up to 160 letters, digits, dots, dashes and underscores", run.ID)
	}
	w := &Writer{
		dir: dir, id: run.ID, options: o, run: run, revision: 1, stallTimeout: 10 * time.Second,
		queue: queue{limit: cmp.Or(o.Buffer, 256<<20)},
		wake:  make(chan struct{}, 1), commitNow: make(chan struct{}, 1), done: make(chan error, 1),
	}
	w.batchSize = max(min(4<<20, w.queue.limit/4, o.segmentSize()/2), 1)
	w.close = sync.OnceValue(w.finish)
	return w, nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Write queues x for the next commit, which comes within half a second, and
// sets x.Run. The caller must not use x afterwards.
//
// Write never waits for the disk. When the buffer is full it sheds bodies and
// marks them Lost; when that is not enough it counts x as dropped.
func (w *Writer) Write(x *Exchange) {
	x.Run = w.id
	w.mu.Lock()
	defer w.mu.Unlock()
	shed := w.queue.shed
	taken := !w.closed && w.queue.push(x)
	if !taken {
		w.run.Dropped++
		w.revision++
	}
	if (!taken || w.queue.shed > shed) && !w.overflowing && !w.closed {
		w.overflowing = true
		// The goroutine that writes may be stuck on the disk, and this one may not wait for the log.
		w.logging.Go(func() {
			w.options.Log.Warn().Str("folder", w.dir).Int64("buffer", w.queue.limit).
				Msg("the recording buffer is full: bodies, then whole exchanges, are dropped until the disk catches up")
		})
	}
	signal(w.wake)
	if w.queue.size >= w.batchSize {
		signal(w.commitNow)
	}
}

// Update lets f change the run: to add warnings, engine samples or drops. The
// change is stored with the next commit. f must not call the Writer.
func (w *Writer) Update(f func(*Run)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lastSampleAt time.Time
	if n := len(w.run.Engine); n > 0 {
		lastSampleAt = w.run.Engine[n-1].At
	}
	before := newRunRecord(&w.run, lastSampleAt)
	f(&w.run)
	w.run.ID = w.id
	// A caller may update on a timer, which must not keep an idle disk busy.
	if !reflect.DeepEqual(before, newRunRecord(&w.run, lastSampleAt)) {
		w.revision++
		signal(w.wake)
	}
}

// Run returns a copy of the run as it stands.
func (w *Writer) Run() Run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.run.clone()
}

// Stats returns the counts so far.
func (w *Writer) Stats() Stats {
	w.mu.Lock()
	defer w.mu.Unlock()
	stats := w.stats
	stats.Dropped, stats.Shed = w.run.Dropped, w.queue.shed
	stats.Failing = stats.Failing || w.hung
	return stats
}

// Flush waits until what was written so far is on disk. A program that makes
// exchanges faster than a disk takes them calls it now and then, to lose none.
// After an error they stay queued.
func (w *Writer) Flush() error {
	result := make(chan error, 1)
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return errClosed
	}
	w.flushes = append(w.flushes, result)
	w.mu.Unlock()
	return w.await(result)
}

// Close stores what is queued, sets the run's Ended and seals the live segment.
// It gives up on a disk that makes no progress for ten seconds, and counts what
// it could not store as dropped.
func (w *Writer) Close() error { return w.close() }

func (w *Writer) finish() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	err := w.await(w.done)
	w.logging.Wait()
	if errors.Is(err, errStalled) || errors.Is(err, errPanicked) {
		return w.dropQueued(err)
	}
	return err
}

func (w *Writer) await(result chan error) error {
	signal(w.wake)
	signal(w.commitNow)
	for last := int64(-1); ; {
		w.mu.Lock()
		attempts := w.attempts
		w.mu.Unlock()
		err := errStalled
		if attempts != last {
			last = attempts
			select {
			case err = <-result:
			case <-time.After(w.stallTimeout):
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("writing the capture %s: %w", w.dir, err)
		}
		return nil
	}
}

// dropQueued gives up what waits in the queue, and adds the count to the cause.
func (w *Writer) dropQueued(cause error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch, size := w.queue.take(w.queue.size + 1)
	w.queue.release(size)
	w.run.Dropped += int64(len(batch))
	w.revision++
	return fmt.Errorf("%w; dropped in all: %d", cause, w.run.Dropped)
}
