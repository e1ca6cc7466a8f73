package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/store/s3"
)

// localize returns a local path for each location. One in object storage is
// downloaded, a capture only as far as q's window needs, and cleanup removes
// the copies. Any other passes through. A capture with nothing in the window
// is left out, which is an error only if no location remains.
func localize(ctx context.Context, locations []string, q capture.Query) (paths []string, cleanup func(), err error) {
	var dirs []string
	cleanup = func() {
		for _, dir := range dirs {
			_ = os.RemoveAll(dir) // a temporary folder
		}
	}
	for _, location := range locations {
		if !s3.Is(location) {
			paths = append(paths, location)
			continue
		}
		outliveClosedPipes()
		var dir, path string
		if dir, err = os.MkdirTemp("", "tokentape-s3-"); err == nil {
			dirs = append(dirs, dir)
			path, err = download(ctx, location, dir, q)
		}
		if err == nil {
			paths = append(paths, path)
		} else if !errors.Is(err, s3.ErrNoneInWindow) {
			paths = nil
			break
		}
	}
	if len(paths) == 0 && err != nil {
		cleanup()
		return nil, func() {}, err
	}
	return paths, cleanup, nil
}

// outliveClosedPipes makes a write to a closed stdout an error. Otherwise it
// ends the process on the spot, and temporary copies of prompts stay behind.
func outliveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

func download(ctx context.Context, location, dir string, q capture.Query) (string, error) {
	prefix, err := s3.Open(location)
	if err != nil {
		return "", err
	}
	defer prefix.Close()
	return prefix.Download(ctx, dir, q.Since, q.Until)
}

// openCapture opens locations as one capture. cleanup also closes the reader.
func openCapture(ctx context.Context, locations []string, q capture.Query) (r *capture.Reader, cleanup func(), err error) {
	paths, removeCopies, err := localize(ctx, locations, q)
	if err != nil {
		return nil, nil, err
	}
	if r, err = capture.Open(paths...); err != nil {
		removeCopies()
		return nil, nil, err
	}
	return r, func() {
		_ = r.Close() // it was only read
		removeCopies()
	}, nil
}

// shipTimeout is how long shutdown waits for the last uploads.
const shipTimeout = 20 * time.Second

// startShipping ships the sealed segments of dir to location, and sets in o what
// that needs of the writer. It logs to o.Log, and does nothing if location is
// empty. Call finish once, after closing the writer, to ship the last segment.
func startShipping(location, dir string, o *capture.WriterOptions) (finish func() error, err error) {
	if location == "" {
		return func() error { return nil }, nil
	}
	if !s3.Is(location) {
		return nil, usageErrorf("--ship %s: want s3://bucket/prefix", location)
	}
	prefix, err := s3.Open(location)
	if err != nil {
		return nil, err
	}
	shipper := s3.Ship(dir, prefix, o.Log)
	o.Shipper, o.SealEvery = shipper, s3.SealEvery
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shipTimeout)
		defer cancel()
		return shipper.Close(ctx)
	}, nil
}
