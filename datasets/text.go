package datasets

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// headLen is how much of a file's start is looked at to tell what it is.
const headLen = 64 << 10

// textStream is a file unpacked and without its byte order mark.
type textStream struct {
	*bufio.Reader
	head   []byte // valid until the first read
	direct bool   // its offsets are the file's
	close  func()
}

func openText(c content) (*textStream, error) {
	t := &textStream{close: func() {}}
	if err := t.readFrom(&readAhead{content: c}); err != nil {
		return nil, err
	}
	t.direct = true
	var err error
	switch {
	case t.begins("\x1f\x8b"):
		var z *gzip.Reader
		if z, err = gzip.NewReader(t.Reader); err == nil {
			err = t.readFrom(z)
		}
	case t.begins("\x28\xb5\x2f\xfd"), t.begins("\x50\x2a\x4d\x18"): // pzstd opens with a skippable frame
		var z *zstd.Decoder
		if z, err = zstd.NewReader(t.Reader, zstd.WithDecoderConcurrency(1)); err == nil {
			t.close = z.Close
			err = t.readFrom(z)
		}
	}
	if err == nil && (t.begins("\xef\xbb\xbf") || t.begins("\xff\xfe") || t.begins("\xfe\xff")) {
		err = t.readFrom(transform.NewReader(t.Reader, unicode.BOMOverride(transform.Nop)))
	}
	if err == nil && t.endsLinesWithReturn() {
		err = t.readFrom(returnsAsNewlines{t.Reader})
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *textStream) begins(magic string) bool { return bytes.HasPrefix(t.head, []byte(magic)) }

func (t *textStream) readFrom(r io.Reader) (err error) {
	t.Reader, t.direct = bufio.NewReaderSize(r, headLen), false
	if t.head, err = t.Peek(headLen); errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (t *textStream) isBinary() bool { return bytes.IndexByte(t.head, 0) >= 0 }

// endsLinesWithReturn reports whether the first line ends as in Excel's
// "CSV (Macintosh)".
func (t *textStream) endsLinesWithReturn() bool {
	first, _, _ := bytes.Cut(t.head, []byte("\n"))
	return bytes.IndexByte(bytes.TrimRight(first, "\r"), '\r') >= 0 && !t.isBinary()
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
