package hub

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
)

const blockSize = 64 << 10

// A partial is a sparse file and, beside it, one byte for each block that says
// whether the block is there. Processes may share one without a lock, since
// they all write the same bytes.
type partial struct {
	data, marks *os.File
	held        []byte
}

func openPartial(path string, size int64) (*partial, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	data, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	marks, err := os.OpenFile(path+".blocks", os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	p := &partial{data: data, marks: marks, held: make([]byte, blocks(size))}
	if err := p.load(size); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

// blocks returns how many blocks n bytes touch.
func blocks(n int64) int64 { return (n + blockSize - 1) / blockSize }

func (p *partial) load(size int64) error {
	info, err := p.data.Stat()
	if err != nil {
		return err
	}
	if info.Size() != size {
		// The file is new, so any marks are those of one that is gone.
		return errors.Join(p.marks.Truncate(0), p.data.Truncate(size))
	}
	if _, err := p.marks.ReadAt(p.held, 0); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// gap returns the first run of missing blocks in [from, to).
func (p *partial) gap(from, to int64) (first, end int64, found bool) {
	i := bytes.IndexByte(p.held[from:to], 0)
	if i < 0 {
		return 0, 0, false
	}
	first = from + int64(i)
	if n := bytes.IndexByte(p.held[first:to], 1); n >= 0 {
		to = first + int64(n)
	}
	return first, to, true
}

func (p *partial) whole() bool { return bytes.IndexByte(p.held, 0) < 0 }

// heldBytes counts the last block as a full one.
func (p *partial) heldBytes() int64 { return int64(bytes.Count(p.held, []byte{1})) * blockSize }

// mark records blocks as held, once a power cut can no longer lose them.
func (p *partial) mark(from, to int64) error {
	if from >= to {
		return nil
	}
	if err := p.data.Sync(); err != nil {
		return err
	}
	for i := from; i < to; i++ {
		p.held[i] = 1
	}
	_, err := p.marks.WriteAt(p.held[from:to], from)
	return err
}

func (p *partial) close() error { return errors.Join(p.data.Close(), p.marks.Close()) }

func (p *partial) remove() {
	_ = os.Remove(p.marks.Name())
	_ = os.Remove(p.data.Name())
}
