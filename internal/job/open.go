package job

import (
	"context"
	"errors"
	"iter"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/store/s3"
)

// A Capture is open for reading what a query selects.
type Capture struct {
	*capture.Reader
	query        capture.Query
	removeCopies func()
}

// Open opens folders, segments and s3:// prefixes as one capture.
func Open(ctx context.Context, locations []string, q capture.Query) (*Capture, error) {
	paths, removeCopies, err := Localize(ctx, locations, q)
	if err != nil {
		return nil, err
	}
	r, err := capture.Open(paths...)
	if err != nil {
		removeCopies()
		return nil, err
	}
	return &Capture{r, q, removeCopies}, nil
}

// Close closes the files and removes the downloads.
func (c *Capture) Close() {
	_ = c.Reader.Close() // it was only read
	c.removeCopies()
}

// Runs returns the capture's runs. A proxy that is alive continues, as it does in
// its sealed segments, so no warning says that it may have died. A replay that is
// still sending does not: its figures are only a part of its load.
func (c *Capture) Runs() []capture.Run {
	runs := c.Reader.Runs()
	for i, run := range runs {
		if run.Kind == capture.ProxyRun && run.Ended.IsZero() && !run.Continues {
			runs[i].Continues = c.Writing(run.ID)
		}
	}
	return runs
}

// Selected reads the query's exchanges, ahead on another core, until ctx ends.
func (c *Capture) Selected(ctx context.Context) iter.Seq2[*capture.Exchange, error] {
	return c.readAhead(ctx, c.query)
}

func (c *Capture) readAhead(ctx context.Context, q capture.Query) iter.Seq2[*capture.Exchange, error] {
	return measure.Ahead(ctx, c.ExchangesContext(ctx, q))
}

// LowerGCPercent keeps the heap near what is live until restore is called. While a
// capture is read it is mostly arrays of numbers, which cost nothing to scan.
func LowerGCPercent() (restore func()) {
	before := debug.SetGCPercent(30)
	return func() { debug.SetGCPercent(before) }
}

// Localize returns a local path for each location. One in object storage is
// downloaded, a capture only as far as q's window needs, and cleanup removes
// the copies. Any other passes through. A capture with nothing in the window
// is left out, which is an error only if no location remains.
func Localize(ctx context.Context, locations []string, q capture.Query) (paths []string, cleanup func(), err error) {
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
		CatchSIGPIPE()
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

// CatchSIGPIPE makes a write to a closed stdout an error. Otherwise it ends the
// process on the spot, and temporary copies of prompts stay behind.
func CatchSIGPIPE() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

func download(ctx context.Context, location, dir string, q capture.Query) (string, error) {
	prefix, err := s3.Open(location)
	if err != nil {
		return "", err
	}
	defer prefix.Close()
	return prefix.Download(ctx, dir, q.Since, q.Until)
}
