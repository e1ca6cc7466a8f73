//go:build !linux

package segment

import (
	"errors"
	"os"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

func openDatabase(file *os.File) (database, error) { return openMapped(file) }

func createInMemory() (*os.File, error) { return nil, errors.ErrUnsupported }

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
