package datasets

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tokentape/tokentape/internal/audio"
)

// headLen is how much of a file's start is looked at to tell what it is.
const headLen = 64 << 10

// file is a file of a dataset, here or on the Hub.
type file struct {
	name string
	open func() (content, error)
	// sibling returns the local path of a file that a row of this one names.
	sibling func(name string) (string, error)
}

type content interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

type localContent struct {
	*os.File
	size int64
}

func (c localContent) Size() int64 { return c.size }

var errIrregular = errors.New("not a regular file")

func openLocal(path string) (content, error) {
	// Asked first, because opening a pipe would wait for its writer.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is %w", path, errIrregular)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return localContent{f, info.Size()}, nil
}

func localFile(path string) *file {
	return &file{
		name: path,
		open: func() (content, error) { return openLocal(path) },
		sibling: func(name string) (string, error) {
			if filepath.IsAbs(name) {
				return name, nil
			}
			beside := filepath.Join(filepath.Dir(path), name)
			if _, err := os.Stat(beside); err != nil {
				// vLLM and NeMo take such paths from the working folder.
				if _, err := os.Stat(name); err == nil {
					return filepath.Abs(name)
				}
			}
			return filepath.Abs(beside)
		},
	}
}

// emit hands a row on, and reports whether more are wanted.
type emit func(*row) bool

// rows yields the file's rows, whatever its container. isHeader is for CSV.
func (f *file) rows(isHeader func(*row) bool) iter.Seq2[*row, error] {
	return func(yield func(*row, error) bool) {
		if err := f.read(isHeader, func(r *row) bool { return yield(r, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (f *file) read(isHeader func(*row) bool, next emit) error {
	c, err := f.open()
	if err != nil {
		return err
	}
	defer c.Close()
	var magic [4]byte
	if _, err := c.ReadAt(magic[:], 0); err != nil && err != io.EOF {
		return fmt.Errorf("reading %s: %w", f.name, err)
	}
	if string(magic[:]) == parquetMagic {
		return readParquet(f, c, next)
	}

	text, err := openText(c)
	if err != nil {
		return fmt.Errorf("reading %s: %w", f.name, err)
	}
	defer text.close()
	switch start := bytes.TrimLeft(text.head, " \t\r\n"); {
	case bytes.HasPrefix(text.head, []byte(parquetMagic)):
		return fmt.Errorf("%s is Parquet inside a compressed file; unpack it first", f.name)
	case bytes.HasPrefix(text.head, []byte("version https://git-lfs")):
		return fmt.Errorf("%s is a Git LFS pointer, not the data; run git lfs pull", f.name)
	case text.direct && isBinary(text.head) && audio.Sniff(text.head):
		next(clipRow(f, filepath.Base(f.name), ""))
		return nil
	case isBinary(text.head):
		return fmt.Errorf("%s: %w: it is not UTF-8 text, Parquet or audio", f.name, ErrUnknownKind)
	case isLibriSpeechList(f.name):
		return readLibriSpeechList(f, text, next)
	case len(start) == 0 || start[0] == '[' || start[0] == '{':
		return readJSON(f, text, next)
	}
	return readCSV(f, text, isHeader, next)
}

func isBinary(head []byte) bool { return bytes.IndexByte(head, 0) >= 0 }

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
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *textStream) begins(magic string) bool { return bytes.HasPrefix(t.head, []byte(magic)) }

func (t *textStream) readFrom(r io.Reader) (err error) {
	t.Reader, t.direct = bufio.NewReaderSize(r, headLen), false
	if t.head, err = t.Peek(headLen); err == io.EOF {
		return nil
	}
	return err
}
