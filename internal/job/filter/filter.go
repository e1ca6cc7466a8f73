// Package filter makes a capture of only some exchanges, as a copy or in place.
//
// A segment that loses an exchange is packed afresh from those that stay, so that no
// piece which only the removed ones used survives. In place, second copies of a segment
// are rewritten too, and files that a killed process left half-written are deleted.
// Live and damaged segments and symbolic links are left as they are, and reported.
package filter

import (
	"context"
	"fmt"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/job"
)

// Options say what stays.
type Options struct {
	job.Selection
	// ShapeKey, if set, turns what stays into shapes.
	ShapeKey []byte
}

// A filter is Options that were checked against a capture.
type filter struct {
	keep  func(*capture.Exchange) bool
	where query.Where
	// shaper is nil unless content is dropped.
	shaper *shaper
}

func newFilter(ctx context.Context, paths []string, o Options) (*filter, error) {
	selected, err := job.Select(ctx, paths, o.Selection)
	if err != nil {
		return nil, err
	}
	defer selected.Close()
	f := &filter{where: selected.Where()}
	if o.ShapeKey != nil {
		f.shaper = newShaper(o.ShapeKey)
	}
	f.keep, err = selected.Keeper(ctx)
	return f, err
}

func isShapeOnly(run capture.Run) bool { return settings.Parse(run.Settings).Record == "shape" }

// shapes reports whether a segment of this run loses its content. One that has none
// is spared, or its labels would be hashed twice.
func (f *filter) shapes(run capture.Run) bool { return f.shaper != nil && !isShapeOnly(run) }

// rewrite writes what stays of a segment into dir.
func (f *filter) rewrite(ctx context.Context, s *capture.Segment, dir string, o capture.RewriteOptions) (path string, kept int, err error) {
	run := s.Runs()[0]
	o.Keep = f.keep
	if f.shapes(run) {
		stored := settings.Parse(run.Settings)
		stored.Record = "shape"
		o.Settings = stored.Map()
		o.Keep = func(x *capture.Exchange) bool {
			keep := f.keep(x)
			if keep {
				f.shaper.dropContent(x, stored.TextLabels)
			}
			return keep
		}
	}
	if path, kept, err = s.Rewrite(ctx, dir, o); err != nil {
		err = fmt.Errorf("rewriting segment %d of run %s: %w", s.Number, run.ID, err)
	}
	return path, kept, err
}
