package trace

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/tokentape/tokentape/internal/load"
)

// warnOfTwins finds the names that lead to the same source, and says what follows.
func warnOfTwins(b *load.Builder, names []string, same func(a, b location) bool, consequence string) {
	var earlier []location
	for i, name := range names {
		here := locate(name)
		if slices.Contains(names[:i], name) {
			b.Warnf("The source %s is named twice, %s.", name, consequence)
		} else if twin := slices.IndexFunc(earlier, func(there location) bool { return same(here, there) }); twin >= 0 {
			b.Warnf("The source %s is named twice, also by way of %s, %s.", names[twin], name, consequence)
		}
		earlier = append(earlier, here)
	}
}

// A location is a file and then the folders above it. A source that is no file has none.
type location []os.FileInfo

func locate(name string) (l location) {
	path, err := filepath.Abs(name)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for previous := ""; err == nil && path != previous; previous, path = path, filepath.Dir(path) {
		var info os.FileInfo
		if info, err = os.Stat(path); err == nil {
			l = append(l, info)
		}
	}
	return l
}

func sameFile(a, b location) bool { return a != nil && b != nil && os.SameFile(a[0], b[0]) }

// overlap reports whether one is the other or lies within it.
func overlap(a, b location) bool {
	depth := min(len(a), len(b))
	return sameFile(a, b) || depth > 0 && sameFile(a[len(a)-depth:], b[len(b)-depth:])
}
