package filter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/store/s3"
)

// A Copied says what Copy wrote.
type Copied struct {
	Exchanges, Segments int
	// HasShapes is the Survey's.
	HasShapes bool
	// Damage says what could not be read.
	Damage []string
}

// Copy writes the selected exchanges of some captures to out, a folder or an s3://
// prefix that holds no capture yet. It copies a live segment as far as it is written,
// and of a damaged one what can be read.
func Copy(ctx context.Context, locations []string, out string, o Options) (*Copied, error) {
	to, err := openTarget(ctx, out, locations)
	if err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	defer to.close()
	window := o.Query
	if o.Where.NeedsSessions() {
		window = capture.Query{} // a session may have begun before it
	}
	paths, removeCopies, err := job.Localize(ctx, locations, window)
	if err != nil {
		return nil, err
	}
	defer removeCopies()
	f, err := newFilter(ctx, paths, o)
	if err != nil {
		return nil, err
	}
	survey, err := f.survey(ctx, paths)
	if err != nil {
		return nil, err
	}
	if survey.Stays.Exchanges == 0 {
		return nil, noMatch(survey, "nothing was written")
	}
	copied := &Copied{HasShapes: survey.HasShapes, Damage: survey.unreadable}
	for _, files := range survey.sortedRuns() {
		if err := f.copyRun(ctx, files, to, copied); err != nil {
			return nil, fmt.Errorf("%w; %s is incomplete, so delete it", err, out)
		}
	}
	return copied, nil
}

// HashedNote is for a selection that may have missed what it was meant for.
const HashedNote = "In a shape-only capture, ids and the labels that come from requests are keyed hashes: give the hash that export shows."

func noMatch(s *Survey, outcome string) error {
	if s.HasShapes {
		outcome += ". " + HashedNote
	}
	return errors.New("no exchange matches the selection, so " + outcome)
}

// copyRun begins with the last segment, so that readers of a copy which was cut short
// find the others missing.
func (f *filter) copyRun(ctx context.Context, files []*file, to *target, copied *Copied) error {
	files = slices.DeleteFunc(files, func(found *file) bool { return found.duplicate })
	stays, removed := totals(files)
	earlier := removed
	for i, found := range slices.Backward(files) {
		earlier -= found.removed()
		// The last says how the run ended. Without its run, a shard would seem to have died.
		if found.stays > 0 || i == len(files)-1 && (stays > 0 || found.run.Shard != nil) {
			o := capture.RewriteOptions{Copy: true, Filtered: removed > 0, EarlierRemoved: earlier}
			if err := f.copyFile(ctx, found, to, o, copied); err != nil {
				return err
			}
		}
		for _, d := range found.damage {
			copied.Damage = append(copied.Damage, d.String())
		}
	}
	return nil
}

func (f *filter) copyFile(ctx context.Context, found *file, to *target, o capture.RewriteOptions, copied *Copied) error {
	s, _, err := openSegment(found.path)
	if errors.Is(err, fs.ErrNotExist) {
		copied.Damage = append(copied.Damage, found.path+": it was deleted before it was copied")
		return nil
	} else if err != nil {
		return err
	}
	defer s.Close()
	path, kept, err := f.rewrite(ctx, s, to.dir, o)
	if err != nil {
		return err
	}
	copied.Exchanges, copied.Segments, found.damage = copied.Exchanges+kept, copied.Segments+1, s.Damage()
	if to.prefix == nil {
		return nil
	}
	defer os.Remove(path)
	return to.prefix.Put(ctx, filepath.Base(path), path)
}

// A target is the open --out. With a prefix, dir is temporary.
type target struct {
	dir    string
	prefix *s3.Prefix
}

func openTarget(ctx context.Context, out string, sources []string) (_ *target, err error) {
	for _, source := range sources {
		if within(out, source) {
			return nil, fmt.Errorf("%s lies in %s, and would be read as a part of it; name another place, or use --in-place", out, source)
		}
	}
	to := &target{dir: out}
	var taken bool
	if s3.Is(out) {
		job.CatchSIGPIPE()
		if to.prefix, err = s3.Open(out); err != nil {
			return nil, err
		}
		to.dir = ""
		if taken, err = to.prefix.HasSegments(ctx); err == nil {
			to.dir, err = os.MkdirTemp("", "tokentape-out-")
		}
	} else if info, statErr := os.Stat(out); statErr == nil && !info.IsDir() {
		err = fmt.Errorf("%s is not a folder", out)
	} else if statErr == nil {
		var segments []string
		segments, _, err = list([]string{out})
		taken = len(segments) > 0
	}
	if taken {
		err = fmt.Errorf("%s holds a capture already; name a new place", out)
	}
	if err != nil {
		to.close()
		return nil, err
	}
	return to, nil
}

func (t *target) close() {
	if t.prefix != nil {
		t.prefix.Close()
		_ = os.RemoveAll(t.dir) // a temporary folder
	}
}

// within reports whether a location is another, or lies below it.
func within(inner, outer string) bool {
	if s3.Is(inner) != s3.Is(outer) {
		return false
	}
	// A URL is made into a path like any other. If that fails, so does Rel.
	inner, _ = filepath.Abs(inner)
	outer, _ = filepath.Abs(outer)
	relative, err := filepath.Rel(outer, inner)
	return err == nil && filepath.IsLocal(relative)
}
