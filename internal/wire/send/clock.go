package send

import "time"

// A Clock tells the time and has one alarm, for which one goroutine waits.
type Clock interface {
	Now() time.Time
	// SetAlarm replaces the previous setting. Any goroutine may call it. A time
	// that has passed rings at once.
	SetAlarm(at time.Time)
	WaitAlarm()
	Close()
}

// A timerClock works everywhere. The runtime rounds an idle process's timers
// up to a millisecond.
type timerClock struct{ timer *time.Timer }

func newTimerClock() Clock {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return timerClock{timer}
}

func (timerClock) Now() time.Time          { return time.Now() }
func (c timerClock) SetAlarm(at time.Time) { c.timer.Reset(time.Until(at)) }
func (c timerClock) WaitAlarm()            { <-c.timer.C }
func (c timerClock) Close()                { c.timer.Stop() }
