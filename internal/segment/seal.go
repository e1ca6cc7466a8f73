package segment

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrLive says that a segment's writer is alive.
var ErrLive = errors.New("the segment is being written")

// SealAbandoned seals a live segment whose writer has died, and returns its new
// name. It changes no byte of the file.
func SealAbandoned(path string) (string, error) {
	if Locked(path) {
		return "", ErrLive
	}
	return seal(path)
}

// Locked reports whether a writer holds the file. None takes up a file again
// once it has let go.
func Locked(path string) bool {
	// Opened like this, bbolt takes its lock and reads only the checksummed meta pages.
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
	if err == nil {
		_ = db.Close()
	}
	return errors.Is(err, bolterrors.ErrTimeout)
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
