package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Damage says what is wrong with one segment, and what that cost.
type Damage struct {
	File string
	// Cause and Lost are in plain words, such as "it is empty" and "3 exchanges".
	Cause, Lost string
}

func (d Damage) String() string { return fmt.Sprintf("%s: %s; lost: %s", d.File, d.Cause, d.Lost) }

// A damageLog holds the losses of one file by their place in it, so that a
// second read does not count them again.
type damageLog struct {
	cause error
	// whole says that nothing could be read, and uncounted that the index may have gaps.
	whole, uncounted bool
	// blocks maps a block's offset to the exchanges lost from it.
	blocks map[int64]int
	// bodies holds the numbers of the exchanges that lost a body.
	bodies map[uint64]bool
}

func (r *Reader) noteDamage(path string, cause error, record func(*damageLog)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.damage[path] == nil {
		r.damage[path] = &damageLog{cause: cause, blocks: map[int64]int{}, bodies: map[uint64]bool{}}
	}
	record(r.damage[path])
}

func exchangeCount(n int) string { return english.Plural(n, "exchange", "") }

func (l *damageLog) lost() string {
	if l.whole {
		return "all that it held"
	}
	var losses []string
	exchanges := 0
	for _, n := range l.blocks {
		exchanges += n
	}
	switch {
	case exchanges > 0 && l.uncounted:
		losses = append(losses, "at least "+exchangeCount(exchanges))
	case exchanges > 0:
		losses = append(losses, exchangeCount(exchanges))
	case l.uncounted:
		losses = append(losses, "any exchanges in the damaged part")
	}
	if len(l.bodies) > 0 {
		losses = append(losses, "a body of "+exchangeCount(len(l.bodies)))
	}
	return cmp.Or(strings.Join(losses, ", and "), "nothing")
}

// Damage returns what Open and the reads so far have found, by file name. A
// read without bodies finds no damage in them.
func (r *Reader) Damage() []Damage {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []Damage
	for _, path := range slices.Sorted(maps.Keys(r.damage)) {
		log := r.damage[path]
		cause := log.cause
		if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
			cause = pathErr.Err
		}
		all = append(all, Damage{path, cause.Error(), log.lost()})
	}
	return all
}

// Verify checks every stored byte, and adds what is wrong to Damage. It returns
// how many segments and how many readable exchanges the capture has, less any
// that were deleted since Open.
func (r *Reader) Verify(ctx context.Context) (segments, exchanges int, err error) {
	// One segment at a time, its frames are unpacked about once each.
	m := newMerger(r, Query{RequestBodies: true, ReplyBodies: true})
	for _, s := range r.sources {
		f, err := s.open()
		if errors.Is(err, fs.ErrNotExist) {
			continue // retention took it meanwhile
		}
		pinned := *s
		pinned.held = f // if it cannot be opened, the merge says so
		for _, err := range m.merge(ctx, []*source{&pinned}) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				s.release(f)
				return 0, 0, err
			}
			exchanges++
		}
		if segments++; f != nil {
			if err := f.Check(); err != nil {
				r.noteDamage(s.path, err, func(*damageLog) {})
			}
			s.release(f)
		}
	}
	return segments, exchanges, nil
}
