package capture

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/tokentape/tokentape/internal/store/segment"
)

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
