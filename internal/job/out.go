package job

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

	"github.com/tokentape/tokentape/internal/store/s3"
	"github.com/tokentape/tokentape/replay"
)

// An out is the open Out of a job.
type out struct {
	// dir is the local folder to write, and location what to tell the user.
	dir, location string
	temporary     bool
	// prefix and shipper are nil unless the location is in object storage.
	prefix  *s3.Prefix
	shipper *s3.Shipper
}

// openOut prepares Out, so that a bad one fails before anything is sent, and
// sets o to record there.
func (j Job) openOut(ctx context.Context, o *replay.Options) (_ *out, err error) {
	to := &out{dir: j.Out, location: j.Out}
	switch {
	case s3.Is(j.Out):
		err = to.startShipping(ctx, o)
	case j.Out != "":
		if err = os.MkdirAll(j.Out, 0o700); err != nil {
			err = fmt.Errorf("--out: %w", err)
		}
	case j.Temporary:
		to.temporary = true
		to.dir, err = os.MkdirTemp("", "tokentape-out-")
	default:
		if to.dir, err = NewRunFolder(); err != nil {
			err = fmt.Errorf("making a folder for the run: %w; name another with --out", err)
		}
		to.location = to.dir
	}
	o.Out = to.dir
	return to, err
}

// startShipping uploads segments as they are sealed, so that a process that dies
// loses only its last minute. Shards meet in the same prefix.
func (to *out) startShipping(ctx context.Context, o *replay.Options) (err error) {
	if to.prefix, err = s3.Open(to.location); err != nil {
		return err
	}
	if err := to.prefix.Check(ctx); err != nil {
		return err
	}
	CatchSIGPIPE()
	if to.dir, err = os.MkdirTemp("", "tokentape-out-"); err != nil {
		return err
	}
	// A failed upload is retried silently; close reports a fault that lasts.
	to.temporary, to.shipper = true, s3.Ship(to.dir, to.prefix, zerolog.Nop())
	o.Shipper, o.SealEvery = to.shipper, s3.SealEvery
	if o.Shard != nil {
		o.Shard.Meeting = to.prefix
	}
	return nil
}

// NewRunFolder makes a folder under ./runs that is named for the time.
func NewRunFolder() (string, error) {
	if err := os.MkdirAll("runs", 0o700); err != nil {
		return "", err
	}
	name := filepath.Join("runs", time.Now().Format("20060102-150405"))
	for dir, n := name, 2; ; dir, n = fmt.Sprintf("%s-%d", name, n), n+1 {
		if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}

// close uploads what is left, and removes a temporary folder. It goes on after
// Ctrl-C, which is meant to keep what was measured.
func (to *out) close(ctx context.Context) error {
	if to.prefix != nil {
		defer to.prefix.Close()
		ctx = context.WithoutCancel(ctx)
		if to.shipper.Close(ctx) != nil || !to.allShipped() {
			if err := to.prefix.Upload(ctx, to.dir); err != nil {
				return fmt.Errorf("%w; the capture is kept in %s", err, to.dir)
			}
		}
	}
	if !to.temporary {
		return nil
	}
	return os.RemoveAll(to.dir)
}

// allShipped is false if a fault of the disk has left a segment unsealed.
func (to *out) allShipped() bool {
	entries, err := os.ReadDir(to.dir)
	return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Type().IsRegular() && !to.shipper.Shipped(e.Name())
	})
}
