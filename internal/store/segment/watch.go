package segment

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A Watcher lists the segments under a folder, at any depth, when they have changed.
// While they have not, it costs one stat for each folder.
type Watcher struct {
	Root string
	// modified has each folder's time of change, from just before it was listed.
	modified map[string]time.Time
	// A folder's time is coarse, so it can hide a change that follows a listing
	// closely. After a change they are listed again at each of the relistAfter.
	changedAt time.Time
	relisted  int
}

var relistAfter = [...]time.Duration{50 * time.Millisecond, 2 * time.Second}

// List returns the paths of the segments, or false if it has no reason to list them.
// One that is being renamed may be missed, but not in two lists in a row.
func (w *Watcher) List() (paths []string, listed bool, err error) {
	switch {
	case w.changed():
		w.changedAt, w.relisted = time.Now(), 0
	case w.relisted < len(relistAfter) && time.Since(w.changedAt) >= relistAfter[w.relisted]:
		w.relisted++
	default:
		return nil, false, nil
	}
	w.modified = map[string]time.Time{}
	paths, err = w.list(nil, w.Root)
	return paths, true, err
}

func (w *Watcher) changed() bool {
	for dir, before := range w.modified {
		if !modTime(dir).Equal(before) {
			return true
		}
	}
	return w.modified == nil
}

// modTime is zero for a folder that is not there.
func modTime(dir string) time.Time {
	info, err := os.Stat(dir)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (w *Watcher) list(paths []string, dir string) ([]string, error) {
	w.modified[dir] = modTime(dir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && filepath.Base(dir) == "lost+found" {
		return paths, nil
	}
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); e.IsDir() && err == nil {
			paths, err = w.list(paths, path)
		} else if Named(e.Name()) {
			paths = append(paths, path)
		}
	}
	return paths, err
}
