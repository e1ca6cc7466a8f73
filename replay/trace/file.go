package trace

import (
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
		// Media in base64 has no matches, and only entropy coding takes back the third
		// that it grew by. NewWriter fails only on a wrong option.
		packer, _ = zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithAllLitEntropyCompression(true))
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
