// Package spool keeps bytes out of memory, in temporary files that no way of
// ending leaves behind.
package spool

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

// A File is a temporary file. It has no name where an open file can be removed,
// which is everywhere but on Windows.
type File struct {
	*os.File
	named bool
	size  atomic.Int64
}

// Create returns an empty file in TMPDIR.
func Create() (*File, error) {
	f, err := createIn("")
	if err != nil {
		return nil, Explain(err)
	}
	return f, nil
}

func createIn(dir string) (*File, error) {
	file, err := os.CreateTemp(dir, "tokentape-")
	if err != nil {
		return nil, err
	}
	return &File{File: file, named: os.Remove(file.Name()) != nil}, nil
}

// Explain says what the user can do about an error of a File.
func Explain(err error) error {
	return fmt.Errorf("using a temporary file (TMPDIR names another folder): %w", err)
}

// Append writes data after all that it was given before, and returns where. It is
// safe for concurrent use.
func (f *File) Append(data []byte) (offset int64, err error) {
	offset = f.size.Add(int64(len(data))) - int64(len(data))
	if _, err := f.WriteAt(data, offset); err != nil {
		return 0, Explain(err)
	}
	return offset, nil
}

// Size returns how much was appended.
func (f *File) Size() int64 { return f.size.Load() }

// Path returns a name by which this process can open the file again.
func (f *File) Path() string {
	if f.named {
		return f.Name()
	}
	return fmt.Sprintf("/dev/fd/%d", f.Fd())
}

// Close gives back the file's room.
func (f *File) Close() error {
	err := f.File.Close()
	if f.named {
		err = errors.Join(err, os.Remove(f.Name()))
	}
	return err
}
