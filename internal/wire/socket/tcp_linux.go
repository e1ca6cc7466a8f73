package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// polled is a descriptor that Go's poller watches: a *net.TCPConn at first, an
// *os.File once it has been through a Loop.
type polled interface {
	io.WriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// tcp is the transport of Linux. Its reads and first attempts to write are raw
// system calls: they cannot block, so the scheduler need not hear of them.
type tcp struct {
	fd   int // -1 once closed
	last Stamp

	net.Conn // for the addresses

	mu   sync.Mutex // keeps shutdown from a descriptor that is being closed
	file polled
	raw  syscall.RawConn
	full atomic.Bool // a Write found no room

	// The state of a read lives here because a closure would be allocated anew
	// for each one.
	attempt func(uintptr) bool
	into    []byte // nil asks for a pooled buffer
	buffer  *Buffer
	n       int
	err     error
}

func native(c net.Conn) transport {
	conn, ok := c.(*net.TCPConn)
	if !ok {
		return &portable{Conn: c}
	}
	t := &tcp{Conn: c, last: Stamp{Time: time.Now()}}
	t.attempt = t.attemptRead
	t.adopt(conn)
	// If this fails the reads carry no stamp, and say so.
	_ = unix.SetsockoptInt(t.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
	return t
}

func (t *tcp) adopt(file polled) {
	t.file, t.fd = file, -1
	t.raw, _ = file.SyscallConn() // fails only for a nil file
	_ = t.raw.Control(func(fd uintptr) { t.fd = int(fd) })
}

// leavePoller takes the socket from Go's poller, which would otherwise wake a
// thread for each chunk that a Loop is about to read. The poller lets go only
// of what is closed, so the socket lives on in a duplicate.
func (t *tcp) leavePoller() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	fd, err := unix.FcntlInt(uintptr(t.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false
	}
	_ = t.file.Close()
	t.fd = fd
	return true
}

func (t *tcp) rejoinPoller() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.adopt(os.NewFile(uintptr(t.fd), "tcp"))
}

// recv reads once without waiting, and notes the stamp.
func (t *tcp) recv(p []byte) (int, error) {
	var control struct {
		unix.Cmsghdr
		at unix.Timespec
	}
	vector := unix.Iovec{Base: &p[0]}
	vector.SetLen(len(p))
	message := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	message.SetControllen(int(unsafe.Sizeof(control)))
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(t.fd), uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT)
	switch {
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	t.last = arrival(time.Now(), control.at.Nano(), t.last.Time)
	return int(n), nil
}

// arrival moves a kernel stamp, which is wall-clock time or 0 for none, onto the
// monotonic clock. The result is after previous and not after now.
func arrival(now time.Time, wall int64, previous time.Time) Stamp {
	age := time.Duration(now.UnixNano() - wall)
	// Bytes can be a little older than the previous read or the accept. Much
	// older, or from the future, means that the wall clock was set.
	const slack = 100 * time.Millisecond
	sincePrevious := now.Sub(previous)
	if wall == 0 || age < 0 || age > sincePrevious+slack {
		return Stamp{Time: now}
	}
	return Stamp{Time: now.Add(-max(0, min(age, sincePrevious-1))), Kernel: true}
}

func wouldBlock(err error) bool { return err != nil && errors.Is(err, unix.EAGAIN) }

func (t *tcp) attemptRead(uintptr) (done bool) {
	if t.into != nil {
		t.n, t.err = t.recv(t.into)
		return !wouldBlock(t.err)
	}
	t.buffer = newBuffer()
	if t.n, t.err = t.recv(t.buffer.space[:]); t.err != nil {
		t.buffer.Release()
		t.buffer = nil
	}
	return !wouldBlock(t.err)
}

func (t *tcp) receive() (*Buffer, error) {
	if err := t.raw.Read(t.attempt); err != nil {
		return nil, err
	}
	if t.err != nil {
		return nil, t.err
	}
	b := t.buffer
	t.buffer = nil
	b.Bytes, b.At = b.space[:t.n], t.last
	return b, nil
}

func (t *tcp) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.into = p
	err := t.raw.Read(t.attempt)
	t.into = nil
	if err != nil {
		return 0, err
	}
	return t.n, t.err
}

func (t *tcp) stamp() Stamp { return t.last }

func (t *tcp) tryWrite(p []byte) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(t.fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func (t *tcp) Write(p []byte) (int, error) {
	n := t.tryWrite(p)
	if n == len(p) {
		return n, nil
	}
	t.full.Store(true)
	rest, err := t.file.Write(p[n:])
	return n + rest, err
}

func (t *tcp) filled() bool { return t.full.Swap(false) }

// signals reports whether the socket has failed or shows one of the events.
func (t *tcp) signals(events int16) bool {
	request := unix.PollFd{Fd: int32(t.fd), Events: events}
	for {
		var noWait unix.Timespec
		n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&request)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
		if errno != unix.EINTR {
			return n != 0
		}
	}
}

func (t *tcp) quiet() bool { return !t.signals(unix.POLLIN) }

func (t *tcp) hungUp() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fd < 0 || t.signals(unix.POLLRDHUP)
}

func (t *tcp) closeWrite() { _ = unix.Shutdown(t.fd, unix.SHUT_WR) }

func (t *tcp) discardOnClose() {
	_ = unix.SetsockoptLinger(t.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

func (t *tcp) shutdown() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = unix.Shutdown(t.fd, unix.SHUT_RDWR)
}

func (t *tcp) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fd = -1
	return t.file.Close()
}

func (t *tcp) SetReadDeadline(at time.Time) error  { return t.file.SetReadDeadline(at) }
func (t *tcp) SetWriteDeadline(at time.Time) error { return t.file.SetWriteDeadline(at) }
func (t *tcp) SetDeadline(at time.Time) error {
	return errors.Join(t.SetReadDeadline(at), t.SetWriteDeadline(at))
}
