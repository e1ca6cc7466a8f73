package capture

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// workUntilClosed starts work again after a panic.
func (c *committer) workUntilClosed() error {
	defer c.watchdog.stop()
	for restarted := false; ; restarted = true {
		err := c.workOrRecover(restarted)
		if !errors.Is(err, errPanicked) {
			return err
		}
		// At the end, only a panic that used up a batch is worth another try.
		stuck := c.ending && len(c.batch.exchanges) == 0
		if c.resetAfterPanic(); stuck {
			if c.live != nil {
				c.live.Abandon() // the folder's next writer seals it
			}
			c.reserve.Release()
			return err
		}
	}
}

// workOrRecover returns errPanicked for a panic, if the options ask to keep trying.
func (c *committer) workOrRecover(restarted bool) (err error) {
	defer func() {
		if !c.options.KeepTrying {
			return
		}
		if cause := recover(); cause != nil {
			if err = errPanicked; time.Since(c.panicLoggedAt) > time.Minute {
				c.panicLoggedAt = time.Now()
				c.options.Log.Error().Str("error", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).
					Msg("a bug has interrupted the recording, which starts again: please report it")
			}
		}
	}()
	return c.work(restarted)
}

// resetAfterPanic treats a panic as a failed commit, except that the batch is
// dropped: one of its exchanges may be the cause.
func (c *committer) resetAfterPanic() {
	if c.live != nil {
		c.live.Discard()
	}
	c.packer, c.batcher = segment.NewPacker(), batcher{}
	c.locked(func() {
		c.queue.release(c.batch.size)
		if n := int64(len(c.batch.exchanges)); c.batch.stored {
			c.stats.Written += n
		} else {
			c.run.Dropped += n
		}
		c.stats.Failing = true
		c.revision++ // the next commit then shows whether recording works
		c.attempts++
	})
	c.batch = batch{}
	c.answerFlushes(errPanicked)
}

// locked calls f under the Writer's lock, which a panic must not leave held.
func (c *committer) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}
