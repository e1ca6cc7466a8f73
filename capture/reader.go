package capture

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// A Reader reads captures as they were when it was opened, also while they are
// written. Its methods are safe for concurrent use.
type Reader struct {
	// sources is in order of first.
	sources []*source
	runs    []Run

	mu     sync.Mutex
	damage map[string]*damageLog
}

// heldSealed is how many sealed segments a Reader keeps open. They are the first
// by name, which retention in a full folder is about to delete. Any other that is
// deleted before a read gets to it goes to Damage.
const heldSealed = 8

// A source is one segment. Most sealed ones are open only while they are being
// merged, so a capture may have any number of them.
type source struct {
	path string
	run  string
	// rank orders the segments by run, and those of one run as they were written.
	rank int
	// first and last are the span of the starts of its exchanges.
	first, last int64
	exchanges   int
	// runRecords and exchanges tell the fuller of two copies.
	runRecords int
	// held is kept open, so that it neither grows nor goes when it is sealed or deleted.
	held *segment.File
	// record holds the segment's run records, merged.
	record runRecord
	// read is what a Tail has had already.
	read position
}

// Open opens segment files, and the folders that hold them at any depth, as one
// capture. A segment that is there twice counts once. Open fails if a path holds
// no segment, if none can be read or if one has a newer format; other faults go
// to Damage. The caller must Close the Reader.
func Open(paths ...string) (*Reader, error) {
	r := &Reader{damage: map[string]*damageLog{}}
	if err := r.load(paths); err != nil {
		_ = r.Close()
		return nil, err
	}
	r.dropCopies()
	for rest := r.sources; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].run == rest[0].run {
			n++
		}
		r.runs, rest = append(r.runs, runOf(rest[:n])), rest[n:]
	}
	slices.SortFunc(r.runs, func(a, b Run) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.ID, b.ID)) })
	slices.SortStableFunc(r.sources, func(a, b *source) int { return cmp.Compare(a.first, b.first) })
	return r, nil
}

// runOf folds the records of one run's segments, which are in order, and frees them.
func runOf(sources []*source) Run {
	var (
		record        runRecord
		read, missing int64
		missingUntil  time.Time
		filtered      bool
	)
	for _, s := range sources {
		if earlier := s.record.Earlier; earlier.Exchanges-read > missing {
			missing, missingUntil = earlier.Exchanges-read, earlier.Last
		}
		read += int64(s.exchanges) + s.record.removed()
		filtered = filtered || s.record.removed() > 0
		record.merge(s.record)
		s.record = runRecord{}
	}
	if filtered {
		record.markFiltered()
	}
	run := record.run()
	run.Missing, run.MissingUntil = missing, missingUntil
	return run
}

const whatACaptureIs = "the folder that a proxy or a replay recorded in"

func (r *Reader) load(paths []string) error {
	// A segment that is sealed meanwhile can be missed under both of its names, so
	// the folders are listed again.
	seen := map[string]bool{}
	for round, again := 0, true; again && round < 10; round++ {
		again = round == 0
		for _, path := range paths {
			files, err := segmentsAt(path)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("opening the capture: %w; give %s", err, whatACaptureIs)
			} else if err != nil {
				return fmt.Errorf("opening the capture: %w", err)
			}
			if len(files) == 0 {
				return fmt.Errorf("%s holds no capture: no file in it ends in %s or %s; give %s", path, segment.SealedSuffix, segment.LiveSuffix, whatACaptureIs)
			}
			for _, file := range files {
				if seen[file] {
					continue
				}
				seen[file] = true
				err := r.add(file)
				if fatal(err) {
					return fmt.Errorf("reading %s: %w", file, err)
				} else if _, gone := os.Lstat(file); err != nil && errors.Is(gone, fs.ErrNotExist) {
					again = true
				} else if err != nil {
					r.noteDamage(file, err, func(l *damageLog) { l.whole = true })
				}
			}
		}
	}
	if len(r.sources) > 0 {
		return nil
	}
	problems := []string{"no segment of the capture can be read; a capture is " + whatACaptureIs + ", not a dataset or a trace"}
	for _, d := range r.Damage() {
		problems = append(problems, d.String())
	}
	return errors.New(strings.Join(problems, "\n  "))
}

// fatal reports whether a segment could not be opened through no fault of its own.
func fatal(err error) bool {
	return errors.As(err, new(*segment.NewerError)) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// segmentsAt returns path if it is a file, and else the segments under it.
func segmentsAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	var files []string
	// The separator makes the walk follow path if it is a link.
	err = filepath.WalkDir(path+string(filepath.Separator), func(file string, e fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && filepath.Base(file) == "lost+found":
		case err != nil:
			return err
		case !e.IsDir() && segment.Named(e.Name()):
			files = append(files, file)
		}
		return nil
	})
	return files, err
}

// Is reports whether path is named like a segment, or is a folder with one in it
// or in a folder directly below. It opens no file.
func Is(path string) bool { return holdsSegment(path, 2) }

func holdsSegment(path string, depth int) bool {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return err == nil && segment.Named(filepath.Base(path))
	}
	if depth == 0 {
		return false
	}
	entries, _ := os.ReadDir(path) // what cannot be listed is no capture
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return (e.IsDir() || segment.Named(e.Name())) && holdsSegment(filepath.Join(path, e.Name()), depth-1)
	})
}

func (r *Reader) add(path string) error {
	f, err := segment.Open(path)
	if err != nil {
		return err
	}
	s := &source{path: path}
	if err := s.readRun(f); err != nil {
		_ = f.Close()
		return cmp.Or(f.Fault, err)
	}
	if f.Fault != nil {
		r.noteDamage(path, f.Fault, func(l *damageLog) { l.uncounted = true })
	}
	s.first, s.last, _ = f.Span()
	for _, b := range f.Blocks {
		s.exchanges += b.Count
	}
	r.sources = append(r.sources, s)
	if strings.HasSuffix(path, segment.SealedSuffix) && len(r.sources) > heldSealed {
		return f.Close()
	}
	s.held = f
	return nil
}

func (s *source) readRun(f *segment.File) error {
	payloads, err := f.Runs()
	if err != nil {
		return err
	}
	s.runRecords = len(payloads)
	for _, payload := range payloads {
		var record runRecord
		if err := json.Unmarshal(payload, &record); err != nil {
			return segment.ErrMalformed
		}
		s.record.merge(record)
	}
	if s.run = s.record.ID; s.run == "" {
		return errors.New("it names no run")
	}
	return nil
}

// dropCopies keeps the fullest copy of each segment.
func (r *Reader) dropCopies() {
	compare := func(a, b *source) int {
		return cmp.Or(cmp.Compare(a.run, b.run), a.record.Began.Compare(b.record.Began), cmp.Compare(a.record.Segment, b.record.Segment))
	}
	slices.SortStableFunc(r.sources, func(a, b *source) int {
		return cmp.Or(compare(a, b), cmp.Compare(b.exchanges, a.exchanges), cmp.Compare(b.runRecords, a.runRecords))
	})
	kept := r.sources[:0]
	for _, s := range r.sources {
		if len(kept) == 0 || compare(kept[len(kept)-1], s) != 0 {
			s.rank = len(kept)
			kept = append(kept, s)
		} else if s.held != nil {
			_ = s.held.Close()
		}
	}
	r.sources = kept
}

func (s *source) open() (*segment.File, error) {
	if s.held != nil {
		return s.held, nil
	}
	return segment.Open(s.path)
}

func (s *source) release(f *segment.File) {
	if f != nil && f != s.held {
		_ = f.Close() // it was only read
	}
}

// Runs returns the capture's runs, in the order that they began.
func (r *Reader) Runs() []Run {
	runs := make([]Run, len(r.runs))
	for i, run := range r.runs {
		runs[i] = run.clone()
	}
	return runs
}

// Writing reports whether a run's writer is known to be alive: it holds the lock on
// the last of the run's segments that were opened, or that has since been sealed.
// Of a copy of a live segment, nothing is known.
func (r *Reader) Writing(run string) bool {
	var last *source
	for _, s := range r.sources {
		if s.run == run && (last == nil || s.rank > last.rank) {
			last = s
		}
	}
	if last == nil || !strings.HasSuffix(last.path, segment.LiveSuffix) {
		return false
	}
	if segment.Locked(last.path) {
		return true
	}
	_, err := os.Lstat(last.path)
	return errors.Is(err, fs.ErrNotExist)
}

// Close releases the files. No read may be under way.
func (r *Reader) Close() error {
	var err error
	for _, s := range r.sources {
		if s.held != nil {
			err = errors.Join(err, s.held.Close())
		}
	}
	return err
}
