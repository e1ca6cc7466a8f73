package segment

import (
	"crypto/rand"
	"io"
	"os"
)

// reserveSize has room for a segment that holds only a run's record.
const reserveSize = 64 << 10

// A Reserve keeps a little of a disk for the end of a run, so that a writer can
// tell of its drops even if the disk is full by then. Its file has no name, so
// nothing is left if the process dies.
type Reserve struct {
	file *os.File
}

// NewReserve returns nil if the folder has no room for one.
func NewReserve(dir string) *Reserve {
	file, err := createIn(dir, ".reserve-"+rand.Text())
	if err != nil {
		return nil
	}
	// Zeros would take no room on a file system that compresses.
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.CopyN(file, rand.Reader, reserveSize)
	}
	if err != nil {
		_ = file.Close()
		return nil
	}
	return &Reserve{file}
}

// Release gives the room back. It may be called again, and on nil.
func (r *Reserve) Release() {
	if r != nil {
		_ = r.file.Close() // nothing in it is wanted
	}
}
