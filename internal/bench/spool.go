package bench

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/tokentape/tokentape/replay/trace"
)

// A spool keeps bodies in a temporary file. It is safe for concurrent use.
type spool struct {
	file    *os.File
	removed bool
	size    atomic.Int64
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "tokentape-bodies-")
	if err != nil {
		return nil, fmt.Errorf("making a file for the requests' media: %w", err)
	}
	// Where an open file can be removed, no way of ending leaves it behind.
	return &spool{file: file, removed: os.Remove(file.Name()) == nil}, nil
}

// keep returns the same body, read from the file at each use.
func (s *spool) keep(body *trace.Body) (*trace.Body, error) {
	data, err := body.Bytes()
	if err != nil {
		return nil, err
	}
	size := int64(len(data))
	offset := s.size.Add(size) - size
	if _, err := s.file.WriteAt(data, offset); err != nil {
		return nil, fmt.Errorf("keeping its media: %w; TMPDIR names another folder", err)
	}
	return trace.NewBody(func() ([]byte, error) {
		data := make([]byte, size)
		_, err := s.file.ReadAt(data, offset)
		return data, err
	}), nil
}

func (s *spool) close() error {
	err := s.file.Close()
	if !s.removed {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	return err
}
