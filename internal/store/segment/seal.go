package segment

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Seal closes the segment and gives it its final name, which it returns. If
// that fails, SealAbandoned can try again.
func (a *Appender) Seal() (string, error) {
	defer a.Abandon()
	if err := a.Present(); err != nil {
		return "", err
	}
	a.unmap()
	if a.Spent() {
		_ = a.file.Truncate(a.size) // frees what the failed commit wrote, where the disk lets us
	} else if a.fragmented() {
		if packed, err := Create(a.dir, a.stem, a.packer); err == nil {
			defer packed.Abandon()
			_ = packed.replace(a.path()) // the fragmented file is as good, and stays if this fails
			packed.unmap()
		}
	}
	return seal(a.path())
}

// fragmented reports that the segment grew by small commits, whose keys, half-filled
// pages and holes take room that is worth a copy.
func (a *Appender) fragmented() bool {
	const unavoidable, mostToCopy = 12 * pageSize, 16 << 20
	return a.size-a.payload > a.payload/16+unavoidable && a.size < mostToCopy
}

// replace copies the live segment at path in one commit, which takes its place.
// The packed bytes are the same; only the parts of each frame are joined.
func (a *Appender) replace(path string) error {
	f, err := Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	runs, err := f.Runs()
	if err := cmp.Or(f.Fault, err); err != nil {
		return err
	}
	for _, run := range runs {
		a.AddRun(run)
	}
	a.blocks = f.Blocks
	for _, s := range a.packer.streams() {
		for _, e := range f.parts {
			if Stream(e.kind) != s.stream {
				continue
			}
			payload, err := f.payload(e)
			if err != nil {
				return err
			}
			if n := len(s.ready); n == 0 || s.ready[n-1].frame != e.frame {
				s.ready = append(s.ready, output{frame: e.frame})
			}
			last := &s.ready[len(s.ready)-1]
			last.data = append(last.data, payload...)
		}
	}
	_ = f.Close() // or Windows would not let it be replaced
	return a.Commit()
}

// SealAbandoned seals a live segment whose writer has died, and returns its new
// name. It changes no byte of the file.
func SealAbandoned(path string) (string, error) {
	if Locked(path) {
		return "", errors.New("the segment is being written")
	}
	return seal(path)
}

func seal(path string) (string, error) {
	f, err := Open(path)
	if err != nil {
		return "", err
	}
	name, err := f.sealedName(strings.TrimSuffix(filepath.Base(path), LiveSuffix))
	if err := errors.Join(err, f.Close()); err != nil {
		return "", err
	}
	return name.String(), os.Rename(path, filepath.Join(filepath.Dir(path), name.String()))
}
