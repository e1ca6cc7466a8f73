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

// segmentSize is the most that a segment grows to. Under a small limit it
// shrinks, so that one deletion takes only a small share of the capture.
func (o WriterOptions) segmentSize() int64 {
	const smallest, largest = 64 << 10, 256 << 20
	if o.MaxSize <= 0 {
		return largest
	}
	return min(max(o.MaxSize/8, smallest), largest)
}

// full reports that the live segment is to be sealed. It may pass the usual size
// while long requests repeat much of it, as the next would store their history anew.
func (c *committer) full() bool {
	const usual = 64 << 20
	size := c.live.Size()
	return size >= c.options.segmentSize() || size >= usual && c.live.SharedHistory() < size/2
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

// cleanUp seals what dead writers left and deletes what is over a limit. It touches
// only files that are named as a writer names them.
func (c *committer) cleanUp() {
	c.cleanUpAt = time.Time{}
	c.sealAbandoned()
	if c.options.MaxSize <= 0 && c.options.MaxAge <= 0 {
		return
	}
	sealed, total := c.listSealed()
	for i, f := range sealed {
		expires := f.last.Add(c.options.MaxAge)
		switch {
		case c.options.MaxAge > 0 && !time.Now().Before(expires):
			total -= c.remove(f, "age")
		case c.options.MaxSize > 0 && total > c.options.MaxSize && i < len(sealed)-1:
			total -= c.remove(f, "size")
		case c.options.MaxAge > 0:
			c.cleanUpAt = expires
			return
		default:
			return
		}
	}
}

// files lists the folder. If that fails then so does the next commit, which
// reports it.
func (c *committer) files() []fs.DirEntry {
	entries, _ := os.ReadDir(c.dir)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.Type().IsRegular() })
}

func (c *committer) sealAbandoned() {
	for _, e := range c.files() {
		path := filepath.Join(c.dir, e.Name())
		switch {
		case !segment.Unsealed(e.Name()):
		case strings.HasSuffix(path, segment.NewSuffix):
			// Its writer locks it a moment after making it.
			if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > time.Minute && !segment.Locked(path) {
				_ = os.Remove(path) // it holds no exchange, and the next cleanUp tries again
			}
		default:
			// One that cannot be read keeps its name, and readers report it.
			if name, err := segment.SealAbandoned(path); err == nil {
				c.options.Log.Info().Str("segment", name).Msg("sealed a segment that its writer left open")
				if c.options.Shipper != nil {
					c.options.Shipper.Sealed()
				}
			}
		}
	}
}

// listSealed returns the sealed segments, oldest first, and the size that the folder
// will have when each writer's live segment is full.
func (c *committer) listSealed() (sealed []sealedFile, total int64) {
	if c.live == nil {
		total = c.options.segmentSize()
	}
	for _, e := range c.files() {
		info, err := e.Info()
		if err != nil {
			continue
		}
		if name, ok := segment.ParseName(e.Name()); ok {
			sealed = append(sealed, sealedFile{e.Name(), name.Last, info.Size()})
			total += info.Size()
		} else if segment.Unsealed(e.Name()) {
			total += max(info.Size(), c.options.segmentSize())
		}
	}
	slices.SortStableFunc(sealed, func(a, b sealedFile) int { return a.last.Compare(b.last) })
	return sealed, total
}

// remove returns the bytes by which the folder has shrunk.
func (c *committer) remove(f sealedFile, limit string) int64 {
	unshipped := c.options.Shipper != nil && !c.options.Shipper.Shipped(f.name)
	err := os.Remove(filepath.Join(c.dir, f.name))
	if errors.Is(err, fs.ErrNotExist) {
		return f.size // another writer was first
	}
	if err != nil {
		if !c.Stats().Failing {
			c.options.Log.Warn().Err(err).Msg("cannot delete an old segment")
		}
		return 0
	}
	event, message := c.options.Log.Info, "deleted an old segment"
	c.mu.Lock()
	c.stats.Deleted++
	if unshipped {
		c.stats.DeletedUnshipped++
		event, message = c.options.Log.Warn, "deleted an old segment that was not shipped yet"
	}
	c.mu.Unlock()
	event().Str("segment", f.name).Int64("bytes", f.size).Str("limit", limit).Msg(message)
	return f.size
}
