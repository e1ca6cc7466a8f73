//go:build !linux

package send

func newSystemClock() (Clock, error) { return newTimerClock(), nil }
