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

// A scribe is the goroutine of a Writer that touches the disk.
type scribe struct {
	*Writer
	packer  *segment.Packer
	batcher batcher
	// live is nil from a seal until there is something more to write.
	live *liveSegment
	// segments counts those that got a commit.
	segments int
	// sealed describes those that were sealed.
	sealed tally
	// reserve is nil until a commit has succeeded.
	reserve *segment.Reserve
	// limit is batchSize, or less after a failure, to fit what room a disk has.
	limit int64
	// sampled is the time of the last engine sample that was stored.
	sampled time.Time
	// storedRevision is that of the last run record that was stored.
	storedRevision int64
	// tidyAt is when a segment next grows too old; zero if none will.
	tidyAt time.Time
}

type liveSegment struct {
	*segment.Appender
	number int
	holds  tally
	// sealAt is zero until the segment holds more than its run's first record.
	sealAt time.Time
}

func newScribe(w *Writer) *scribe {
	return &scribe{Writer: w, packer: segment.NewPacker(), limit: w.batchSize}
}

func (s *scribe) work() error {
	s.tidy()
	for failed := false; ; {
		s.pause(failed)
		s.mu.Lock()
		flushes, closed := s.flushes, s.closed
		s.flushes = nil
		s.mu.Unlock()

		err := s.drain()
		for _, result := range flushes {
			result <- err
		}
		if closed {
			return s.end(err)
		}
		if due := s.sealAt(); !due.IsZero() && !time.Now().Before(due) {
			s.rotate()
		}
		if failed = err != nil; failed || !s.tidyAt.IsZero() && !time.Now().Before(s.tidyAt) {
			s.tidy()
		}
	}
}

func (s *scribe) sealAt() time.Time {
	if s.live == nil {
		return time.Time{}
	}
	return s.live.sealAt
}

// alarm returns a channel that fires at t, or never if t is zero.
func alarm(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}

// pause returns when there is something to do. An idle writer stays here.
func (s *scribe) pause(failed bool) {
	delay := retryDelay
	if !failed {
		delay = commitDelay
		select {
		case <-s.wake:
		case <-alarm(s.sealAt()):
			return
		case <-alarm(s.tidyAt):
			return
		}
	}
	for timeout := time.After(delay); ; {
		s.mu.Lock()
		urgent := s.closed || len(s.flushes) > 0 || !failed && s.queue.size >= s.batchSize
		s.mu.Unlock()
		if urgent {
			return
		}
		select {
		case <-timeout:
			return
		case <-s.hurry:
		}
	}
}

// drain commits what was queued when it began, and the run if it has changed.
func (s *scribe) drain() error {
	s.mu.Lock()
	left, changed := len(s.queue.exchanges), s.revision != s.storedRevision
	s.mu.Unlock()
	for left > 0 || changed {
		s.mu.Lock()
		batch, size := s.queue.take(s.limit)
		s.mu.Unlock()
		err := s.commit(batch)
		s.settle(batch, size, err)
		if err != nil {
			s.limit = max(s.limit/4, 1)
			if s.live != nil {
				// A full disk often has room left inside the file for the count of drops.
				_ = s.commitTo(s.live, nil, false)
			}
			return err
		}
		s.limit = min(s.limit*4, s.batchSize)
		if s.live.Size() >= s.options.segmentSize() {
			s.rotate()
		}
		if left, changed = left-len(batch), false; len(batch) == 0 {
			break
		}
	}
	return nil
}

// settle accounts for a commit, and logs a fault once as it begins and ends.
func (s *scribe) settle(batch []*Exchange, size int64, err error) {
	s.mu.Lock()
	if err == nil {
		s.queue.release(size)
		s.stats.Written += int64(len(batch))
		s.overflowing = s.overflowing && s.queue.size > s.queue.limit/8
	} else {
		s.queue.putBack(batch)
	}
	wasFailing, dropped := s.stats.Failing, s.run.Dropped
	s.stats.Failing = err != nil
	s.steps++
	s.mu.Unlock()
	switch log := s.options.Log; {
	case err != nil && !wasFailing:
		log.Error().Err(err).Str("folder", s.dir).Msg("cannot write the capture: exchanges wait in memory while it is tried again")
	case err == nil && wasFailing:
		log.Info().Str("folder", s.dir).Int64("dropped", dropped).Msg("recording has resumed")
	}
}

// commit stores a batch in the live segment or, failing that, in a new one. The
// old one is sealed only then, so that it can take the run's records meanwhile.
func (s *scribe) commit(batch []*Exchange) error {
	if s.live != nil && !s.live.Spent() && s.commitTo(s.live, batch, false) == nil {
		return nil
	}
	if s.live != nil && errors.Is(s.live.Present(), segment.ErrGone) {
		s.seal()
	}
	appender, err := segment.Create(s.dir, segment.Stem(s.id, s.segments+1), s.packer)
	if err != nil {
		return err
	}
	next := &liveSegment{Appender: appender, number: s.segments + 1}
	if err := s.commitTo(next, batch, false); err != nil {
		next.Abandon()
		return err
	}
	s.segments++
	s.seal()
	if s.live = next; s.reserve == nil {
		s.reserve = segment.NewReserve(s.dir)
	}
	return nil
}

// commitTo also stores the run if the segment lacks its present state.
func (s *scribe) commitTo(l *liveSegment, batch []*Exchange, continues bool) error {
	s.mu.Lock()
	revision, sampled := s.revision, s.sampled
	var record *runRecord
	if continues || revision != s.storedRevision || l.Size() == 0 {
		record = new(newRunRecord(&s.run, sampled))
	}
	s.mu.Unlock()
	if record == nil && len(batch) == 0 {
		return nil
	}
	if record != nil {
		record.Segment, record.Continues, record.Earlier = l.number, continues, s.sealed
		if s.live != nil && s.live != l {
			record.Earlier = s.sealed.plus(s.live.holds.Exchanges, s.live.holds.Last)
		}
		payload, err := json.Marshal(record)
		if err != nil {
			return fmt.Errorf("encoding the run: %w", err)
		}
		l.AddRun(payload)
		if n := len(record.Engine); n > 0 {
			sampled = record.Engine[n-1].At
		}
	}
	s.batcher.add(l.Appender, batch)
	if err := l.Commit(); err != nil {
		return err
	}
	if l.sealAt.IsZero() && (len(batch) > 0 || s.storedRevision > 0) {
		l.sealAt = time.Now().Add(s.options.sealEvery())
	}
	if n := len(batch); n > 0 { // the batcher has sorted it
		l.holds = l.holds.plus(int64(n), fromUnixNano(unixNano(batch[n-1].Start)))
	}
	s.storedRevision, s.sampled = revision, sampled
	return nil
}

// rotate seals the live segment of a run that goes on.
func (s *scribe) rotate() {
	_ = s.commitTo(s.live, nil, true) // the segment is sound without this last word
	s.seal()
}

// seal closes the live segment, if there is one.
func (s *scribe) seal() {
	l := s.live
	if l == nil {
		return
	}
	s.live = nil
	_, err := l.Seal()
	if !errors.Is(err, segment.ErrGone) {
		s.sealed = s.sealed.plus(l.holds.Exchanges, l.holds.Last)
	}
	switch {
	case errors.Is(err, segment.ErrGone):
		s.options.Log.Error().Str("folder", s.dir).Int64("dropped", l.holds.Exchanges).
			Msg("the live segment was deleted or changed from outside: recording goes on in a new one")
		s.Update(func(r *Run) { r.Dropped += l.holds.Exchanges })
	case err != nil:
		s.options.Log.Warn().Err(err).Str("folder", s.dir).Msg("cannot seal a segment: it stays readable, and is sealed later")
	case s.options.Shipper != nil:
		s.options.Shipper.Sealed()
	}
	s.tidy()
}

// end stores the run's last record and seals. If the last drain failed, it saves
// what it can: the exchanges without their bodies, or else the count of them.
func (s *scribe) end(drainErr error) error {
	if drainErr != nil {
		s.mu.Lock()
		s.queue.shrink(0)
		s.mu.Unlock()
		if drainErr = s.drain(); drainErr != nil {
			drainErr = s.dropQueued(drainErr)
		}
	}
	s.Update(func(r *Run) { r.Ended = time.Now() })
	s.reserve.Release()
	defer func() { s.reserve.Release() }() // the commit may make the first
	err := s.commit(nil)
	if err != nil && s.live != nil {
		err = s.commitTo(s.live, nil, false)
	}
	s.seal()
	return cmp.Or(drainErr, err)
}
