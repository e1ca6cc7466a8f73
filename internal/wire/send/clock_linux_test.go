package send

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A slow machine can only shorten the time that is left, so this bound is exact.
func TestTimerfdIsNotSetLate(t *testing.T) {
	c, err := newSystemClock()
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.SetAlarm(c.Now().Add(time.Hour))
	var setting unix.ItimerSpec
	if err := unix.TimerfdGettime(c.(*fdClock).fd, &setting); err != nil {
		t.Fatal(err)
	}
	if left := time.Duration(setting.Value.Nano()); left <= 0 || left > time.Hour {
		t.Errorf("an alarm for an hour from now rings in %v", left)
	}
}
