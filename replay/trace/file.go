package trace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// WriteFile writes the trace to path, compressed if that ends in .zst or .gz.
// Only its owner can read the file. If WriteFile fails, what was at path stays.
func (t *Trace) WriteFile(ctx context.Context, path string) error {
	write := t.replaceFile
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		write = t.writeDevice
	}
	err := write(ctx, path)
	if err == nil {
		return nil
	}
	if direct, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the bare error names the draft
		err = direct.Err
	}
	return fmt.Errorf("writing %s: %w", path, err)
}

// writeDevice writes to a pipe or to /dev/null, which a rename would replace.
func (t *Trace) writeDevice(ctx context.Context, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(t.writeCompressed(ctx, file, path), file.Close())
}

func (t *Trace) replaceFile(ctx context.Context, path string) error {
	target := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	draft, err := os.CreateTemp(filepath.Dir(target), ".tokentape-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := t.writeCompressed(ctx, draft, path); err != nil {
		return err
	}
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), target)
}

func (t *Trace) writeCompressed(ctx context.Context, out io.Writer, name string) error {
	var packer io.WriteCloser
	switch strings.ToLower(filepath.Ext(name)) {
	case ".zst":
		// It fails only on a wrong option.
		packer, _ = zstd.NewWriter(out, zstd.WithEncoderConcurrency(1))
	case ".gz":
		packer = gzip.NewWriter(out)
	default:
		return t.Write(ctx, out)
	}
	if err := t.Write(ctx, packer); err != nil {
		return err
	}
	return packer.Close()
}

// unpack returns the content of in, which may be compressed.
func unpack(in io.Reader) (*bufio.Reader, error) {
	buffer := bufio.NewReaderSize(in, 64<<10)
	var err error
	switch magic, _ := buffer.Peek(4); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		in, err = gzip.NewReader(buffer)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		// A decoder of concurrency 1 starts no goroutine, and needs no closing.
		in, err = zstd.NewReader(buffer, zstd.WithDecoderConcurrency(1))
	default:
		return buffer, nil
	}
	return bufio.NewReaderSize(in, 64<<10), err
}
