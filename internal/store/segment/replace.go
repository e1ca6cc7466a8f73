package segment

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// draftPrefix begins a name that readers, writers and shippers all pass over.
const draftPrefix = ".draft-"

// A Draft is a segment that nobody sees until it is whole.
type Draft struct {
	*Appender
	// sealed is the hidden name that it has from Seal to Publish.
	sealed string
}

// NewDraft begins a segment in dir. No client waits for it, so it is packed well
// at any pace. The caller must Remove it.
func NewDraft(dir string) (*Draft, error) {
	packer := NewPacker()
	packer.requests.thorough.rate, packer.requests.quick.rate = 0, 0
	a, err := Create(dir, draftPrefix+rand.Text(), packer)
	return &Draft{Appender: a}, err
}

// Seal closes the draft and returns its path, which is still hidden.
func (d *Draft) Seal() (path string, err error) {
	d.sealed, err = d.Appender.Seal()
	return filepath.Join(d.dir, d.sealed), err
}

// Publish gives a sealed draft its name for good, and the mode and owner of like,
// which may be nil. If it has no exchanges, emptyAt is the time in that name.
func (d *Draft) Publish(stem string, emptyAt time.Time, like fs.FileInfo) (string, error) {
	name, ok := ParseName(stem + strings.TrimPrefix(d.sealed, d.stem))
	if !ok {
		return "", errors.New("the segment's times do not fit in a name")
	}
	if !emptyAt.IsZero() {
		name.First, name.Last = emptyAt, emptyAt
	}
	hidden, path := filepath.Join(d.dir, d.sealed), filepath.Join(d.dir, name.String())
	if like != nil {
		// Where these fail, the file is its maker's alone.
		_ = os.Chmod(hidden, like.Mode().Perm())
		_ = copyOwner(hidden, like)
	}
	if err := os.Rename(hidden, path); err != nil {
		return "", err
	}
	// The name must outlast a power cut before the segment that it replaces is deleted.
	return path, SyncFolder(d.dir)
}

// Remove deletes the draft, unless it was published.
func (d *Draft) Remove() {
	if d.sealed == "" {
		d.Abandon()
		_ = os.Remove(d.path()) // what stays is a Leftover
	} else {
		_ = os.Remove(filepath.Join(d.dir, d.sealed))
	}
}

// SyncFolder makes the changes of a folder's names durable, where the system can.
func SyncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !windows && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// Leftover reports whether a killed process left this file before it was published.
// Readers ignore it, but it may hold bodies.
func Leftover(path string) bool {
	name := filepath.Base(path)
	return (strings.HasPrefix(name, draftPrefix) || Unsealed(name) && strings.HasSuffix(name, NewSuffix)) && !Locked(path)
}

// Successor returns the sealed segment that has taken the place of one that is gone:
// the same one sealed, or a rewritten one.
func Successor(path string) (string, bool) {
	dir, gone := filepath.Split(path)
	stem, live := strings.CutSuffix(gone, LiveSuffix)
	if name, sealed := ParseName(gone); sealed {
		stem = name.Stem
	} else if !live {
		return "", false
	}
	entries, _ := os.ReadDir(filepath.Clean(dir)) // what cannot be listed has none
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), stem) || e.Name() == gone {
			continue
		}
		if name, ok := ParseName(e.Name()); ok && name.Stem == stem {
			return dir + e.Name(), true
		}
	}
	return "", false
}
