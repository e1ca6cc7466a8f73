package bench

import (
	scratch "github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/replay/trace"
)

// A spool keeps bodies in a temporary file. It is safe for concurrent use.
type spool struct{ file *scratch.File }

func newSpool() (*spool, error) {
	file, err := scratch.Create()
	if err != nil {
		return nil, err
	}
	return &spool{file}, nil
}

// keep returns the same body, read from the file at each use.
func (s *spool) keep(body *trace.Body) (*trace.Body, error) {
	data, err := body.Bytes()
	if err != nil {
		return nil, err
	}
	size := len(data)
	offset, err := s.file.Append(data)
	if err != nil {
		return nil, err
	}
	return trace.NewBody(func() ([]byte, error) {
		data := make([]byte, size)
		_, err := s.file.ReadAt(data, offset)
		return data, err
	}), nil
}

func (s *spool) close() error { return s.file.Close() }
