package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/store/s3"
)

// An out is where a command keeps the capture that it makes.
type out struct {
	// dir is the local folder to write, and location what to tell the user.
	dir, location string
	// Prefix is nil unless the location is in object storage. Shards meet there
	// through its Create and Read.
	*s3.Prefix
	shipper *s3.Shipper
}

// openOut prepares the location of --out, so that a bad one fails before
// anything is sent. An empty location is a new folder under ./runs.
func openOut(ctx context.Context, location string) (*out, error) {
	switch {
	case location == "":
		dir, err := newRunFolder(time.Now())
		if err != nil {
			return nil, fmt.Errorf("making a folder for the run: %w; name another with --out", err)
		}
		return &out{dir: dir, location: dir}, nil
	case !s3.Is(location):
		if err := os.MkdirAll(location, 0o700); err != nil {
			return nil, fmt.Errorf("--out: %w", err)
		}
		return &out{dir: location, location: location}, nil
	}
	prefix, err := s3.Open(location)
	if err != nil {
		return nil, err
	}
	if err := prefix.Check(ctx); err != nil {
		return nil, err
	}
	outliveClosedPipes()
	dir, err := os.MkdirTemp("", "tokentape-out-")
	return &out{dir: dir, location: location, Prefix: prefix}, err
}

func newRunFolder(now time.Time) (string, error) {
	if err := os.MkdirAll("runs", 0o700); err != nil {
		return "", err
	}
	name := filepath.Join("runs", now.Format("20060102-150405"))
	for dir, n := name, 2; ; dir, n = fmt.Sprintf("%s-%d", name, n), n+1 {
		if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}

// shipMeanwhile starts to upload segments as they are sealed, so that a process
// that dies loses only its last minute. It returns what the writer needs for that.
func (o *out) shipMeanwhile() (shipper capture.Shipper, sealEvery time.Duration) {
	if o.Prefix == nil {
		return nil, 0
	}
	// A fault is tried again in silence; finish reports one that lasts.
	o.shipper = s3.Ship(o.dir, o.Prefix, zerolog.Nop())
	return o.shipper, s3.SealEvery
}

// finish uploads dir and removes it if the location is in object storage, so it
// comes after the last read of dir. It goes on after Ctrl-C, which is meant to
// keep what was measured.
func (o *out) finish(ctx context.Context) error {
	if o.Prefix == nil {
		return nil
	}
	defer o.Close()
	ctx = context.WithoutCancel(ctx)
	if o.shipper != nil && o.shipper.Close(ctx) == nil && o.allShipped() {
		return os.RemoveAll(o.dir)
	}
	if err := o.Upload(ctx, o.dir); err != nil {
		return fmt.Errorf("%w; the capture is kept in %s", err, o.dir)
	}
	return os.RemoveAll(o.dir)
}

// allShipped is false if a fault of the disk has left a segment unsealed.
func (o *out) allShipped() bool {
	entries, err := os.ReadDir(o.dir)
	return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Type().IsRegular() && !o.shipper.Shipped(e.Name())
	})
}
