// Package unpack reads a text file however it was saved: compressed, with a byte
// order mark or with bare carriage returns.
package unpack

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// headLen is how much of a file's start is looked at to tell what it is.
const headLen = 64 << 10

// A Stream is the content of a file. Text comes as UTF-8.
type Stream struct {
	*bufio.Reader
	// Head is how the content begins. It is valid until the first read.
	Head []byte
	// Direct says that the content is the file's own bytes, at the same offsets.
	Direct bool

	ctx context.Context
}

// Open returns the content of in, which may be compressed with gzip or zstd.
// Reads fail once ctx ends.
func Open(ctx context.Context, in io.Reader) (*Stream, error) {
	s := &Stream{ctx: ctx}
	err := s.readFrom(in)
	s.Direct = true
	switch {
	case err != nil:
	case s.Begins("\x1f\x8b"):
		if in, err = gzip.NewReader(s.Reader); err == nil {
			err = s.readFrom(in)
		}
	case s.Begins("\x28\xb5\x2f\xfd"), s.Begins("\x50\x2a\x4d\x18"): // pzstd opens with a skippable frame
		// A decoder of concurrency 1 starts no goroutine, and needs no closing.
		if in, err = zstd.NewReader(s.Reader, zstd.WithDecoderConcurrency(1)); err == nil {
			err = s.readFrom(in)
		}
	}
	if err == nil && (s.Begins("\xef\xbb\xbf") || s.Begins("\xff\xfe") || s.Begins("\xfe\xff")) {
		err = s.readFrom(transform.NewReader(s.Reader, unicode.BOMOverride(transform.Nop)))
	}
	if err == nil && s.endsLinesWithReturn() {
		err = s.readFrom(returnsAsNewlines{s.Reader})
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the compressed file is cut off; copy it again")
	}
	return s, err
}

// Begins reports whether the content begins with magic.
func (s *Stream) Begins(magic string) bool { return bytes.HasPrefix(s.Head, []byte(magic)) }

// IsBinary reports whether the content begins as no UTF-8 text does.
func (s *Stream) IsBinary() bool { return bytes.IndexByte(s.Head, 0) >= 0 }

func (s *Stream) readFrom(r io.Reader) (err error) {
	// Every layer is wrapped, since one read of a compressed file can give gigabytes.
	s.Reader, s.Direct = bufio.NewReaderSize(Interruptible(s.ctx, r), headLen), false
	if s.Head, err = s.Peek(headLen); errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// endsLinesWithReturn reports whether the first line ends as in Excel's
// "CSV (Macintosh)".
func (s *Stream) endsLinesWithReturn() bool {
	first, _, _ := bytes.Cut(s.Head, []byte("\n"))
	return bytes.IndexByte(bytes.TrimRight(first, "\r"), '\r') >= 0 && !s.IsBinary()
}

// Interruptible returns a reader that fails once ctx ends, and so reads a little at a time.
func Interruptible(ctx context.Context, r io.Reader) io.Reader { return interruptible{ctx, r} }

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p[:min(len(p), 1<<20)])
}

type returnsAsNewlines struct{ io.Reader }

func (r returnsAsNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, b := range p[:n] {
		if b == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}
