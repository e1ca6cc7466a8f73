package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/recent"
	"github.com/tokentape/tokentape/internal/store/segment"
)

// A Tail reads a folder's exchanges as they are stored, each once, while writers come
// and go and segments are sealed and deleted. It takes no lock, and what has not been
// asked for stays on disk. It is not safe for concurrent use.
type Tail struct {
	folder segment.Watcher
	merger *merger
	// known holds, by stem, the segments that are in the folder or still pending.
	known map[string]*tailSegment
	// pending are those that are live or have exchanges to give.
	pending  []*tailSegment
	runs     map[string]*tailRun
	listings int
	// deleted counts the exchanges of pending segments that could not be opened again.
	deleted int64
	// given keeps a commit that failed, and was stored again elsewhere, from coming twice.
	given recent.Map[string, bool]
}

// A position says how far a segment was read. Blocks are stored as exchanges end, so
// a new one may hold starts before any that was reached.
type position struct {
	// Of the blocks before offset, the exchanges that started before start were read.
	offset, start int64
}

func (p position) covers(b segment.Block, start int64) bool {
	return b.Offset < p.offset && start < p.start
}

// A tailSegment is held open while it is live, and from its first exchange to its last.
type tailSegment struct {
	source
	live bool
	// listed is the number of the last listing that had it.
	listed int
	// earlier counts the exchanges in its run's earlier segments, and wanted its own
	// that are not before the query.
	earlier, wanted int64
	// end is the offset after its last block.
	end int64
}

// A tailRun finds the exchanges of segments that came and went unseen, since each
// segment counts those before it.
type tailRun struct {
	// stored is how many the run is known to have. Of these, found were in a segment
	// that was opened, or were stored before the Tail began.
	stored, found int64
}

// openAtOnce bounds the sealed segments that are opened together when a Tail is behind.
const openAtOnce = 8

// NewTail returns a Tail of what q selects in dir, which may be empty so far. It
// ignores q.Until. The caller must Close it.
func NewTail(dir string, q Query) *Tail {
	return &Tail{
		folder: segment.Watcher{Root: dir}, merger: newMerger(&Reader{damage: map[string]*damageLog{}}, q),
		known: map[string]*tailSegment{}, runs: map[string]*tailRun{}, given: recent.Map[string, bool]{Limit: 1 << 13},
	}
}

// Read returns the stored exchanges that started before until, and that it has not
// returned yet, in order of Start. An exchange is stored when it ends, so it may come
// in a later Read than one that started after it. After an error, or a Read that was
// left early, the Tail is only good for Missing, Damage and Close.
func (t *Tail) Read(ctx context.Context, until time.Time) iter.Seq2[*Exchange, error] {
	return func(yield func(*Exchange, error) bool) {
		if err := t.update(ctx); err != nil {
			yield(nil, err)
			return
		}
		for reached := int64(math.MinInt64); reached < unixNano(until); {
			sources, stop, err := t.openUpTo(unixNano(until))
			if err != nil {
				yield(nil, err)
				return
			}
			reached, t.merger.query.Until = stop, time.Unix(0, stop)
			for x, err := range t.merger.merge(ctx, sources) {
				if (err != nil || t.isNew(x)) && !yield(x, err) || err != nil {
					return
				}
			}
			t.advance(reached)
		}
	}
}

func (t *Tail) isNew(x *Exchange) bool {
	id := x.ID()
	_, given := t.given.Get(id)
	t.given.Put(id, true)
	return !given && t.merger.query.Selects(x)
}

// update finds the new segments, and the new commits of the live ones.
func (t *Tail) update(ctx context.Context) error {
	paths, listed, err := t.folder.List()
	if err != nil {
		return fmt.Errorf("following the capture: %w", err)
	}
	if listed {
		if err := t.discover(ctx, paths); err != nil {
			return err
		}
	}
	for _, s := range t.pending {
		if !s.live {
			continue
		}
		// The listing came first, so this refresh of a sealed segment is its last.
		s.live = strings.HasSuffix(s.path, segment.LiveSuffix) && !t.gone(s)
		if changed, err := s.held.Refresh(); err != nil {
			t.noteDamage(s, err)
			s.live, s.held.Blocks = false, nil
		} else if changed {
			t.merger.unpacker.Grew(s.held)
			t.count(s)
		}
	}
	return nil
}

// gone allows for one listing that missed a segment while it was renamed.
func (t *Tail) gone(s *tailSegment) bool { return s.listed < t.listings-1 }

func (t *Tail) discover(ctx context.Context, paths []string) error {
	t.listings++
	// From the back, so that a run's newest segment comes first.
	for _, path := range slices.Backward(paths) {
		name, sealed := segment.ParseName(filepath.Base(path))
		if !sealed {
			name.Stem = strings.TrimSuffix(filepath.Base(path), segment.LiveSuffix)
		}
		s := t.known[name.Stem]
		if s == nil {
			s = &tailSegment{source: source{path: path, rank: len(t.known)}}
			// Of what is old to begin with, only each run's count is needed.
			run := name.Stem[:max(strings.LastIndex(name.Stem, "_"), 0)]
			if old := sealed && t.listings == 1 && name.Last.Before(t.merger.query.Since); !old || t.runs[run] == nil {
				if err := cmp.Or(context.Cause(ctx), t.add(s)); errors.Is(err, fs.ErrNotExist) {
					continue // it was sealed or deleted just now
				} else if err != nil {
					return err
				}
			}
			t.known[name.Stem] = s
		}
		if s.listed = t.listings; sealed {
			s.path = path
		}
	}
	maps.DeleteFunc(t.known, func(_ string, s *tailSegment) bool { return t.gone(s) })
	if t.listings == 1 {
		for _, run := range t.runs {
			run.found = run.stored
		}
	}
	return nil
}

// add reads the index of a new segment, and makes it pending unless it is damaged.
func (t *Tail) add(s *tailSegment) error {
	if err := t.open(s); s.held == nil {
		return err
	}
	if err := s.readRun(s.held); err != nil {
		t.noteDamage(s, err)
		s.close()
		return nil
	}
	if t.runs[s.run] == nil {
		t.runs[s.run] = new(tailRun)
	}
	t.runs[s.run].found += s.record.removed()
	s.earlier, s.record = s.record.Earlier.Exchanges+s.record.removed(), runRecord{}
	t.count(s)
	if s.live = strings.HasSuffix(s.path, segment.LiveSuffix); !s.live {
		s.close()
	}
	if s.live || s.wanted > 0 {
		t.pending = append(t.pending, s)
	}
	return nil
}

// open leaves s.held nil, with no error, if the segment is damaged.
func (t *Tail) open(s *tailSegment) (err error) {
	s.held, err = segment.Open(s.path)
	if fatal(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading %s: %w", s.path, err)
	} else if err != nil {
		t.noteDamage(s, err)
	}
	return nil
}

func (t *Tail) noteDamage(s *tailSegment, cause error) {
	t.merger.reader.noteDamage(s.path, cause, func(l *damageLog) { l.uncounted = true })
}

func (s *tailSegment) close() {
	if s.held != nil {
		_ = s.held.Close() // it was only read
		s.held = nil
	}
}

// count takes in the blocks that are new in the index of s.
func (t *Tail) count(s *tailSegment) {
	run, before, since := t.runs[s.run], s.end, unixNano(t.merger.query.Since)
	for _, b := range s.held.Blocks {
		if b.Offset < before {
			continue
		}
		if s.exchanges == 0 {
			s.first, s.last = b.First, b.Last
		}
		s.first, s.last, s.end = min(s.first, b.First), max(s.last, b.Last), max(s.end, b.Offset+b.Size)
		s.exchanges, run.found = s.exchanges+b.Count, run.found+int64(b.Count)
		if b.Last >= since {
			s.wanted += int64(b.Count)
		}
	}
	run.stored = max(run.stored, s.earlier+int64(s.exchanges))
}

// openUpTo returns the segments to merge, and the start at which to stop. That is
// until, unless there are too many to open.
func (t *Tail) openUpTo(until int64) (sources []*source, stop int64, err error) {
	slices.SortStableFunc(t.pending, func(a, b *tailSegment) int { return cmp.Compare(a.first, b.first) })
	var opened []int64
	stop = until
	for _, s := range t.pending {
		if s.first >= until || s.exhausted() {
			continue
		}
		if s.held == nil {
			if len(opened) >= openAtOnce && s.first > opened[0] {
				stop = s.first
				break
			}
			if err := t.open(s); errors.Is(err, fs.ErrNotExist) {
				t.deleted += s.wanted
			} else if err != nil {
				return nil, 0, err
			}
			if s.held == nil {
				s.wanted = 0
				continue
			}
			opened = append(opened, s.first)
		}
		sources = append(sources, &s.source)
	}
	// A position cannot go back, so a segment that was read further waits.
	return slices.DeleteFunc(sources, func(s *source) bool { return s.read.start > stop && s.read.offset > 0 }), stop, nil
}

// exhausted reports that s has nothing to give, unless it grows.
func (s *tailSegment) exhausted() bool {
	return s.wanted == 0 || s.read.offset == s.end && s.last < s.read.start
}

// advance notes that all that started before reached was read, and closes the sealed
// segments that are not being read, so that retention frees their space.
func (t *Tail) advance(reached int64) {
	t.pending = slices.DeleteFunc(t.pending, func(s *tailSegment) bool {
		if s.held != nil && s.first < reached && (reached >= s.read.start || s.read.offset == 0) {
			s.read = position{s.end, reached}
		}
		done := !s.live && s.exhausted()
		if done || !s.live && s.read == (position{}) && s.first >= reached && strings.HasSuffix(s.path, segment.SealedSuffix) {
			s.close()
		}
		return done
	})
}

// Missing counts the exchanges that were deleted before they were read, whether or not
// the query selects them. A run that came and went between two Reads leaves no trace.
func (t *Tail) Missing() int64 {
	missing := t.deleted
	for _, run := range t.runs {
		missing += max(run.stored-run.found, 0)
	}
	return missing
}

// Damage returns what the reads so far have found, by file name.
func (t *Tail) Damage() []Damage { return t.merger.reader.Damage() }

// Close releases the files.
func (t *Tail) Close() (err error) {
	for _, s := range t.pending {
		if s.held != nil {
			err, s.held = errors.Join(err, s.held.Close()), nil
		}
	}
	return err
}
