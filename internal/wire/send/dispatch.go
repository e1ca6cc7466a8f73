package send

import (
	"context"
	"time"
)

// Start sets the run's time zero and returns it. If at is zero, that is when
// the look-ahead is full and the first requests have their connections.
func (s *Sender) Start(sending context.Context, at time.Time) time.Time {
	var deadline <-chan time.Time
	if !at.IsZero() {
		deadline = time.After(at.Sub(s.now()) - 2*ConnectAhead)
	}
	select {
	case <-s.ahead.full:
	case <-deadline:
	}
	if at.IsZero() {
		s.awaitFirstConns(sending)
		// The dispatcher needs a moment to get to its first write.
		at = s.now().Add(time.Millisecond)
	}
	s.origin = at
	close(s.started)
	return at
}

func (s *Sender) now() time.Time         { return s.options.Clock.Now() }
func (s *Sender) elapsed() time.Duration { return s.now().Sub(s.origin) }

// Run dispatches until the input has ended and all of it has left, or sending
// ends. The requests in flight are cut off only when ctx ends.
func (s *Sender) Run(ctx, sending context.Context) {
	defer context.AfterFunc(sending, s.EndInput)()
	for sending.Err() == nil {
		switch j, done := s.next(sending); {
		case done:
			return
		case j == nil:
			s.options.Clock.WaitAlarm()
		default:
			s.launch(ctx, j)
		}
	}
}

// next returns a job to send now, with its upstream and a connection if one is
// open. Without a job it sets the alarm.
func (s *Sender) next(sending context.Context) (j *job, done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asleep = false
	now := s.elapsed()
	s.queue.advance(now)
	if s.queue.canPop() {
		if s.queue.inFlight < s.maxOpen {
			if j = s.queue.pop(); s.options.Route != nil {
				j.upstream = s.options.Route(&j.Request, s.inFlight)
			}
			s.inFlight[j.upstream]++
			j.conn = s.spares[j.upstream].take()
			return j, false
		}
		s.outOfSockets.Store(true)
	}
	if s.inputEnded && s.sent.Load()+s.ahead.cancelled.Load() == s.ahead.reserved.Load() || sending.Err() != nil {
		return nil, true
	}
	s.preconnect(sending)
	// Even with nothing due, spare connections have to be renewed.
	s.wakeAt, s.asleep = now+maxSpareAge/4, true
	if at, ok := s.queue.next(); ok {
		s.wakeAt = min(s.wakeAt, at)
	}
	s.options.Clock.SetAlarm(s.origin.Add(s.wakeAt))
	return nil, false
}

// update runs f under the lock, and wakes the dispatcher if f says so.
func (s *Sender) update(f func() (wake bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f() && s.asleep {
		s.asleep = false
		s.options.Clock.SetAlarm(s.now())
	}
}
