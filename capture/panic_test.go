package capture

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// interrupted returns a committer, not yet at work, whose next commit of an
// exchange panics. It has stored the first ten.
func interrupted(t *testing.T, dir string, log *logBook) *committer {
	w, err := newWriter(dir, Run{}, WriterOptions{KeepTrying: true, Log: log.logger()})
	must(t, err)
	c := newCommitter(w)
	for n := range 13 {
		if w.Write(numbered(n)); n == 9 {
			must(t, c.drain())
		}
	}
	*c.packer = segment.Packer{}
	return c
}

func TestPanicDropsItsBatchAndRecordingGoesOn(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var log logBook
		c := interrupted(t, dir, &log)
		go func() { c.done <- c.workUntilClosed() }()
		if err := c.Flush(); !errors.Is(err, errPanicked) || c.Stats() != (Stats{Written: 10, Dropped: 3, Failing: true}) {
			t.Errorf("Flush returned %v, with %+v", err, c.Stats())
		}
		if time.Sleep(2 * retryDelay); c.Stats().Failing {
			t.Error("it has not started again by itself")
		}
		writeNumbered(t, c.Writer, 10, 20)
		must(t, c.Close())
		r := open(t, dir)
		if wantNumbered(t, r, 0, 20); r.Runs()[0].Dropped != 3 || r.Runs()[0].Missing != 0 || c.queue.size != 0 {
			t.Errorf("%d bytes are queued, and the run is %+v", c.queue.size, r.Runs()[0])
		}
		log.want(t, 1, "a bug has interrupted")
	})
}

func TestPanicWhileClosingStillEndsTheRun(t *testing.T) {
	dir := t.TempDir()
	c := interrupted(t, dir, new(logBook))
	c.closed = true
	signal(c.wake)
	must(t, c.workUntilClosed())
	if run := open(t, dir).Runs()[0]; run.Dropped != 3 || run.Ended.IsZero() {
		t.Errorf("the run is %+v", run)
	}
}
