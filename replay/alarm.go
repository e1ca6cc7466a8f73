package replay

import "time"

// An alarm wakes one waiting goroutine at a set time. Any goroutine may set it,
// and the latest setting replaces the one before.
type alarm interface {
	// set rings at once for a time that has passed.
	set(at time.Time)
	wait()
	close()
}

// A timerAlarm works everywhere. The runtime rounds an idle process's timers
// up to a millisecond.
type timerAlarm struct{ timer *time.Timer }

func newTimerAlarm() alarm {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return timerAlarm{timer}
}

func (a timerAlarm) set(at time.Time) { a.timer.Reset(time.Until(at)) }
func (a timerAlarm) wait()            { <-a.timer.C }
func (a timerAlarm) close()           { a.timer.Stop() }
