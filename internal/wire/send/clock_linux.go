package send

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An fdClock waits on a timerfd. It wakes the runtime's poller to the microsecond,
// with no thread of its own and no spinning.
type fdClock struct {
	fd          int
	file        *os.File
	expirations [8]byte
}

func newSystemClock() (Clock, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &fdClock{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (c *fdClock) SetAlarm(at time.Time) {
	// Zero would disarm it. Nothing else can fail on an open timerfd.
	after := unix.NsecToTimespec(max(1, int64(time.Until(at))))
	_ = unix.TimerfdSettime(c.fd, 0, &unix.ItimerSpec{Value: after}, nil)
}

func (*fdClock) Now() time.Time { return time.Now() }
func (c *fdClock) WaitAlarm()   { _, _ = c.file.Read(c.expirations[:]) }
func (c *fdClock) Close()       { _ = c.file.Close() }
