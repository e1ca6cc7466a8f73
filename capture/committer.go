package capture

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

const (
	// commitDelay leaves room, within a second of an exchange's end, for it to be
	// decoded before and synced after.
	commitDelay = 400 * time.Millisecond
	retryDelay  = time.Second
)

// A committer is the goroutine of a Writer that touches the disk.
type committer struct {
	*Writer
	packer  *segment.Packer
	batcher batcher
	// live is nil from a seal until there is something more to write.
	live *liveSegment
	// segments counts those that got a commit.
	segments int
	// sealed describes those that were sealed.
	sealed segmentTotals
	// reserve is nil until a commit has succeeded.
	reserve *segment.Reserve
	// limit is batchSize, or less after a failure, to fit what room a disk has.
	limit int64
	// lastSampleAt is the time of the last engine sample that was stored.
	lastSampleAt time.Time
	// storedRevision is that of the last run record that was stored.
	storedRevision int64
	// cleanUpAt is when a segment next grows too old; zero if none will.
	cleanUpAt time.Time
	watchdog  watchdog
	// panicLoggedAt keeps a bug that strikes every commit from flooding the log.
	panicLoggedAt time.Time

	// What a panic would leave unfinished:
	batch   batch
	waiting []chan error
	ending  bool
}

// A batch is the exchanges of one commit, from when they leave the queue until
// they are accounted for.
type batch struct {
	exchanges []*Exchange
	size      int64
	// stored says that readers see them.
	stored bool
}

type liveSegment struct {
	*segment.Appender
	number int
	holds  segmentTotals
	// sealAt is zero until the segment holds more than its run's first record.
	sealAt time.Time
}

func newCommitter(w *Writer) *committer {
	return &committer{Writer: w, packer: segment.NewPacker(), limit: w.batchSize, watchdog: watchdog{writer: w}}
}

func (c *committer) answerFlushes(err error) {
	for _, result := range c.waiting {
		result <- err
	}
	c.waiting = nil
}

func (c *committer) work(restarted bool) error {
	if c.watchdog.restart(); !restarted {
		c.cleanUp()
	}
	for failed := restarted; ; {
		c.watchdog.stop()
		c.waitForWork(failed)
		c.watchdog.restart()
		c.locked(func() { c.waiting, c.flushes, c.ending = c.flushes, nil, c.closed })

		err := c.drain()
		if c.answerFlushes(err); c.ending {
			return c.end(err)
		}
		if due := c.sealAt(); !due.IsZero() && !time.Now().Before(due) {
			c.rotate()
		}
		if failed = err != nil; failed || !c.cleanUpAt.IsZero() && !time.Now().Before(c.cleanUpAt) {
			c.cleanUp()
		}
	}
}

func (c *committer) sealAt() time.Time {
	if c.live == nil {
		return time.Time{}
	}
	return c.live.sealAt
}

// timerAt returns a channel that fires at t, or never if t is zero.
func timerAt(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}

// waitForWork returns when there is something to do. An idle writer stays here.
func (c *committer) waitForWork(failed bool) {
	delay := retryDelay
	if !failed {
		delay = commitDelay
		select {
		case <-c.wake:
		case <-timerAt(c.sealAt()):
			return
		case <-timerAt(c.cleanUpAt):
			return
		}
	}
	for timeout := time.After(delay); ; {
		c.mu.Lock()
		urgent := c.closed || len(c.flushes) > 0 || !failed && c.queue.size >= c.batchSize
		c.mu.Unlock()
		if urgent {
			return
		}
		select {
		case <-timeout:
			return
		case <-c.commitNow:
		}
	}
}

// drain commits what was queued when it began, and the run if it has changed.
func (c *committer) drain() error {
	c.mu.Lock()
	left, changed := len(c.queue.exchanges), c.revision != c.storedRevision
	c.mu.Unlock()
	for left > 0 || changed {
		c.locked(func() { c.batch.exchanges, c.batch.size = c.queue.take(c.limit) })
		taken := len(c.batch.exchanges)
		err := c.commit(c.batch.exchanges)
		c.watchdog.restart()
		c.recordCommit(err)
		if err != nil {
			c.limit = max(c.limit/4, 1)
			if c.live != nil {
				// A full disk often has room left inside the file for the count of drops.
				_ = c.commitTo(c.live, nil, false)
			}
			return err
		}
		c.limit = min(c.limit*4, c.batchSize)
		if c.full() {
			c.rotate()
		}
		if left, changed = left-taken, false; taken == 0 {
			break
		}
	}
	return nil
}

// recordCommit accounts for a commit, and logs a fault once as it begins and ends.
func (c *committer) recordCommit(err error) {
	var wasFailing bool
	var dropped int64
	c.locked(func() {
		if err == nil || c.batch.stored {
			c.queue.release(c.batch.size)
			c.stats.Written += int64(len(c.batch.exchanges))
			c.overflowing = c.overflowing && c.queue.size > c.queue.limit/8
		} else {
			c.queue.putBack(c.batch.exchanges)
		}
		wasFailing, dropped = c.stats.Failing, c.run.Dropped
		c.stats.Failing = err != nil
		c.attempts++
	})
	c.batch = batch{}
	switch log := c.options.Log; {
	case err != nil && !wasFailing:
		log.Error().Err(err).Str("folder", c.dir).Msg("cannot write the capture: exchanges wait in memory while it is tried again")
	case err == nil && wasFailing:
		log.Info().Str("folder", c.dir).Int64("dropped", dropped).Msg("recording has resumed")
	}
}

// commit stores a batch in the live segment or, failing that, in a new one. The
// old one is sealed only then, so that it can take the run's records meanwhile.
// A failed commit that could not be taken back stays where readers see it.
func (c *committer) commit(batch []*Exchange) error {
	var liveErr error
	if c.live != nil && !c.live.Spent() {
		if liveErr = c.commitTo(c.live, batch, false); liveErr == nil || errors.Is(liveErr, segment.ErrUnsynced) {
			return liveErr
		}
	}
	if c.live != nil && errors.Is(c.live.Present(), segment.ErrGone) {
		liveErr = nil // sealing reports it
		c.seal(nil)
	}
	appender, err := segment.Create(c.dir, segment.Stem(c.id, c.segments+1), c.packer)
	if err != nil {
		return err
	}
	next := &liveSegment{Appender: appender, number: c.segments + 1}
	defer func() {
		if c.live != next {
			next.Abandon()
		}
	}()
	if err := c.commitTo(next, batch, false); err != nil {
		return err
	}
	if liveErr != nil {
		c.options.Log.Error().Err(liveErr).Str("folder", c.dir).Msg("a commit failed, and was stored in a new segment")
	}
	c.segments++
	if c.seal(next); c.reserve == nil {
		c.reserve = segment.NewReserve(c.dir)
	}
	return nil
}

// commitTo also stores the run if the segment lacks its present state.
func (c *committer) commitTo(l *liveSegment, batch []*Exchange, continues bool) error {
	var revision int64
	var record *runRecord
	lastSampleAt := c.lastSampleAt
	c.locked(func() {
		if revision = c.revision; continues || revision != c.storedRevision || l.Size() == 0 {
			record = new(newRunRecord(&c.run, lastSampleAt))
		}
	})
	if record == nil && len(batch) == 0 {
		return nil
	}
	if record != nil {
		record.Segment, record.Continues, record.Earlier = l.number, continues, c.sealed
		if c.live != nil && c.live != l {
			record.Earlier = c.sealed.plus(c.live.holds.Exchanges, c.live.holds.Last)
		}
		payload, err := json.Marshal(record)
		if err != nil {
			return fmt.Errorf("encoding the run: %w", err)
		}
		l.AddRun(payload)
		if n := len(record.Engine); n > 0 {
			lastSampleAt = record.Engine[n-1].At
		}
	}
	c.batcher.add(l.Appender, batch)
	err := l.Commit()
	if err != nil && !errors.Is(err, segment.ErrUnsynced) {
		return err
	}
	if l.sealAt.IsZero() && (len(batch) > 0 || c.storedRevision > 0) {
		l.sealAt = time.Now().Add(c.options.sealEvery())
	}
	if n := len(batch); n > 0 { // the batcher has sorted it
		c.batch.stored = true
		l.holds = l.holds.plus(int64(n), fromUnixNano(unixNano(batch[n-1].Start)))
	}
	c.storedRevision, c.lastSampleAt = revision, lastSampleAt
	return err
}

// rotate seals the live segment of a run that goes on.
func (c *committer) rotate() {
	if err := c.commitTo(c.live, nil, true); err != nil && !errors.Is(err, segment.ErrGone) && !c.Stats().Failing {
		c.options.Log.Warn().Err(err).Str("folder", c.dir).Msg("cannot store a segment's last run record: its exchanges are safe")
	}
	c.seal(nil)
}

// seal closes the live segment, if there is one, and puts next in its place.
func (c *committer) seal(next *liveSegment) {
	l := c.live
	if c.live = next; l == nil {
		return
	}
	_, err := l.Seal()
	if !errors.Is(err, segment.ErrGone) {
		c.sealed = c.sealed.plus(l.holds.Exchanges, l.holds.Last)
	}
	switch {
	case errors.Is(err, segment.ErrGone):
		c.options.Log.Error().Str("folder", c.dir).Int64("dropped", l.holds.Exchanges).
			Msg("the live segment was deleted or changed from outside: recording goes on in a new one")
		c.Update(func(r *Run) { r.Dropped += l.holds.Exchanges })
	case err != nil:
		c.options.Log.Warn().Err(err).Str("folder", c.dir).Msg("cannot seal a segment: it stays readable, and is sealed later")
	case c.options.Shipper != nil:
		c.options.Shipper.Sealed()
	}
	c.cleanUp()
}

// end stores the run's last record and seals. If the last drain failed, it saves
// what it can: the exchanges without their bodies, or else the count of them.
func (c *committer) end(drainErr error) error {
	if drainErr != nil {
		c.locked(func() { c.queue.shrink(0) })
		if drainErr = c.drain(); drainErr != nil {
			drainErr = c.dropQueued(drainErr)
		}
	}
	c.Update(func(r *Run) { r.Ended = time.Now() })
	c.reserve.Release()
	defer func() { c.reserve.Release() }() // the commit below may create the reserve
	err := c.commit(nil)
	if err != nil && c.live != nil {
		err = c.commitTo(c.live, nil, false)
	}
	c.seal(nil)
	return cmp.Or(drainErr, err)
}
