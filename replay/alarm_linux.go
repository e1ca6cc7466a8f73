package replay

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An fdAlarm is a timerfd. It wakes the runtime's poller to the microsecond,
// with no thread of its own and no spinning.
type fdAlarm struct {
	fd    int
	file  *os.File
	rings [8]byte
}

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &fdAlarm{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (a *fdAlarm) set(at time.Time) {
	// Zero would disarm it. Nothing else can fail on an open timerfd.
	after := unix.NsecToTimespec(max(1, int64(time.Until(at))))
	_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: after}, nil)
}

func (a *fdAlarm) wait()  { _, _ = a.file.Read(a.rings[:]) }
func (a *fdAlarm) close() { _ = a.file.Close() }
