package capture

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// segmentSize is the size at which a segment is sealed. Under a small limit it
// shrinks, so that one deletion takes only a small share of the capture.
func (o WriterOptions) segmentSize() int64 {
	const smallest, largest = 64 << 10, 64 << 20
	if o.MaxSize <= 0 {
		return largest
	}
	return min(max(o.MaxSize/8, smallest), largest)
}

// sealEvery shrinks likewise, since only a sealed segment can expire.
func (o WriterOptions) sealEvery() time.Duration {
	every := cmp.Or(o.SealEvery, time.Hour)
	if o.MaxAge > 0 {
		return min(every, o.MaxAge/8)
	}
	return every
}

type sealedFile struct {
	name string
	last time.Time
	size int64
}

// tidy seals what dead writers left and deletes what is over a limit. It touches
// only files that are named as a writer names them.
func (s *scribe) tidy() {
	s.tidyAt = time.Time{}
	s.sealAbandoned()
	if s.options.MaxSize <= 0 && s.options.MaxAge <= 0 {
		return
	}
	sealed, total := s.survey()
	for i, f := range sealed {
		expires := f.last.Add(s.options.MaxAge)
		switch {
		case s.options.MaxAge > 0 && !time.Now().Before(expires):
			total -= s.remove(f, "age")
		case s.options.MaxSize > 0 && total > s.options.MaxSize && i < len(sealed)-1:
			total -= s.remove(f, "size")
		case s.options.MaxAge > 0:
			s.tidyAt = expires
			return
		default:
			return
		}
	}
}

// files lists the folder. If that fails then so does the next commit, which
// reports it.
func (s *scribe) files() []fs.DirEntry {
	entries, _ := os.ReadDir(s.dir)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.Type().IsRegular() })
}

func (s *scribe) sealAbandoned() {
	for _, e := range s.files() {
		path := filepath.Join(s.dir, e.Name())
		switch {
		case !segment.Unsealed(e.Name()):
		case strings.HasSuffix(path, segment.NewSuffix):
			// Its writer locks it a moment after making it.
			if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > time.Minute && !segment.Locked(path) {
				_ = os.Remove(path) // it holds no exchange, and the next tidy tries again
			}
		default:
			// One that cannot be read keeps its name, and readers report it.
			if name, err := segment.SealAbandoned(path); err == nil {
				s.options.Log.Info().Str("segment", name).Msg("sealed a segment that its writer left open")
				if s.options.Shipper != nil {
					s.options.Shipper.Sealed()
				}
			}
		}
	}
}

// survey returns the sealed segments, oldest first, and the size that the folder
// will have when each writer's live segment is full.
func (s *scribe) survey() (sealed []sealedFile, total int64) {
	if s.live == nil {
		total = s.options.segmentSize()
	}
	for _, e := range s.files() {
		info, err := e.Info()
		if err != nil {
			continue
		}
		if name, ok := segment.ParseName(e.Name()); ok {
			sealed = append(sealed, sealedFile{e.Name(), name.Last, info.Size()})
			total += info.Size()
		} else if segment.Unsealed(e.Name()) {
			total += max(info.Size(), s.options.segmentSize())
		}
	}
	slices.SortStableFunc(sealed, func(a, b sealedFile) int { return a.last.Compare(b.last) })
	return sealed, total
}

// remove returns the bytes by which the folder has shrunk.
func (s *scribe) remove(f sealedFile, limit string) int64 {
	unshipped := s.options.Shipper != nil && !s.options.Shipper.Shipped(f.name)
	err := os.Remove(filepath.Join(s.dir, f.name))
	if errors.Is(err, fs.ErrNotExist) {
		return f.size // another writer was first
	}
	if err != nil {
		if !s.Stats().Failing {
			s.options.Log.Warn().Err(err).Msg("cannot delete an old segment")
		}
		return 0
	}
	event, message := s.options.Log.Info, "deleted an old segment"
	s.mu.Lock()
	s.stats.Deleted++
	if unshipped {
		s.stats.DeletedUnshipped++
		event, message = s.options.Log.Warn, "deleted an old segment that was not shipped yet"
	}
	s.mu.Unlock()
	event().Str("segment", f.name).Int64("bytes", f.size).Str("limit", limit).Msg(message)
	return f.size
}
