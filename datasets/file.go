package datasets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/store/unpack"
)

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

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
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

// rowsFrom yields the rows that read emits, and then its error if it has one.
func rowsFrom(read func(next emit) error) iter.Seq2[*row, error] {
	return func(yield func(*row, error) bool) {
		if err := read(func(r *row) bool { return yield(r, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

// rows yields the file's rows, whatever its container. isHeader is for CSV.
func (f *file) rows(ctx context.Context, isHeader func(*row) bool) iter.Seq2[*row, error] {
	return rowsFrom(func(next emit) error { return f.read(ctx, isHeader, next) })
}

func (f *file) read(ctx context.Context, isHeader func(*row) bool, next emit) error {
	c, err := f.open()
	if err != nil {
		return err
	}
	defer c.Close()
	var magic [4]byte
	if _, err := c.ReadAt(magic[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading %s: %w", f.name, err)
	}
	if string(magic[:]) == parquetMagic {
		return readParquet(ctx, f, c, next)
	}

	text, err := unpack.Open(ctx, &readAhead{content: c})
	if err != nil {
		return fmt.Errorf("reading %s: %w", f.name, err)
	}
	switch start := bytes.TrimLeft(text.Head, " \t\r\n"); {
	case text.Begins(parquetMagic):
		return fmt.Errorf("%s is Parquet inside a compressed file; unpack it first", f.name)
	case text.Begins("version https://git-lfs"):
		return fmt.Errorf("%s is a Git LFS pointer, not the data; run git lfs pull", f.name)
	case text.Direct && text.IsBinary() && audio.Sniff(text.Head):
		next(clipRow(f, filepath.Base(f.name), ""))
		return nil
	case text.IsBinary() && imageName.MatchString(f.name):
		return fmt.Errorf(`%s: %w: an image needs a prompt; name it in a row such as {"prompt":"...","image":%q}`, f.name, errUnknownKind, filepath.Base(f.name))
	case text.IsBinary():
		return fmt.Errorf("%s: %w: it is neither Parquet nor audio, and has zero bytes, which UTF-8 text has not", f.name, errUnknownKind)
	case isLibriSpeechList(f.name):
		return readLibriSpeechList(f, text, next)
	case isHAR(start):
		return readHAR(f, text, next)
	case isPromptList(f.name, text.Head, isHeader):
		return readLines(f, text, next)
	case len(start) == 0 || start[0] == '[' || start[0] == '{' || start[0] == '"' && jsonLinesName.MatchString(f.name):
		return readJSON(f, text, next)
	}
	return readCSV(f, text, isHeader, next)
}
