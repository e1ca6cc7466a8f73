package socket

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Loop reads many connections on one goroutine. For each chunk it avoids a
// goroutine's wake-up and, being level-triggered, the second read with which
// Go's edge-triggered poller must find the socket empty.
type Loop struct {
	epoll, stop int
	pause       time.Duration
	done        chan struct{}

	mu      sync.Mutex
	streams []*stream // by descriptor
	open    int
}

type stream struct {
	conn  *tcp
	take  func([]byte, Stamp) bool
	began time.Time
	reads int
	ended chan error
}

// NewLoop starts a Loop. With a pause above zero it may sleep up to that long
// between rounds, which saves wake-ups and leaves the kernel's stamps as they
// are. Whoever passes the bytes on wants no pause.
func NewLoop(pause time.Duration) (*Loop, error) {
	l := &Loop{pause: pause, done: make(chan struct{})}
	var err error
	if l.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, fmt.Errorf("creating an epoll instance: %w", err)
	}
	if l.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err == nil {
		err = l.watch(l.stop)
	}
	if err != nil {
		_, _ = unix.Close(l.epoll), unix.Close(l.stop)
		return nil, fmt.Errorf("creating an eventfd: %w", err)
	}
	go l.run()
	return l, nil
}

func (l *Loop) watch(fd int) error {
	return unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

// Serve gives each read of c to take, on the Loop's goroutine, until take
// returns false or the read fails. Take must not block or keep the bytes, and
// meanwhile nothing but Shutdown may be called on c. Serve may also decline, as
// it does under TLS, and return nil at once: the caller then reads on by itself.
func (l *Loop) Serve(c *Conn, take func(p []byte, at Stamp) (more bool)) error {
	t, ok := c.top.(*tcp)
	if !ok || !t.leavePoller() {
		return nil
	}
	defer t.rejoinPoller()
	s := &stream{conn: t, take: take, began: t.last.Time, ended: make(chan error, 1)}
	l.mu.Lock()
	l.streams = append(l.streams, make([]*stream, max(0, t.fd+1-len(l.streams)))...)
	l.streams[t.fd] = s
	l.open++
	l.mu.Unlock()
	if l.watch(t.fd) != nil {
		l.forget(s)
		return nil
	}
	return <-s.ended
}

func (l *Loop) forget(s *stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams[s.conn.fd] = nil
	l.open--
}

// Close stops the Loop. Every Serve must have returned.
func (l *Loop) Close() {
	_, _ = unix.Write(l.stop, []byte{1, 0, 0, 0, 0, 0, 0, 1})
	<-l.done
	_, _ = unix.Close(l.epoll), unix.Close(l.stop)
}

func (l *Loop) run() {
	defer close(l.done)
	events := make([]unix.EpollEvent, 256)
	ready := make([]*stream, 0, len(events))
	space := make([]byte, bufferSize)
	yielded := time.Now()
	for {
		// With a valid descriptor the only error is EINTR.
		n, _ := unix.EpollWait(l.epoll, events, -1)
		if n <= 0 {
			continue
		}
		if int(events[0].Fd) == l.stop {
			return
		}
		l.mu.Lock()
		open := l.open
		for _, event := range events[:n] {
			ready = append(ready, l.streams[event.Fd])
		}
		l.mu.Unlock()

		// Few streams save little by a pause, and a full round leaves more to read.
		const worthPausing = 32
		pause := l.pause
		if open < worthPausing || n == len(events) {
			pause = 0
		}
		woke := false
		for _, s := range ready {
			if !l.read(s, space) {
				woke = true
			} else if pause > 0 {
				pause = min(pause, s.maxPause())
			}
		}
		clear(ready)
		ready = ready[:0]
		// A woken goroutine is queued on this processor, which a system call holds
		// on to. And if we keep it for 10 ms the runtime takes it by force, after
		// which its monitor thread wakes every 20 µs for a while.
		if woke || time.Since(yielded) > 8*time.Millisecond {
			runtime.Gosched()
			yielded = time.Now()
		}
		if pause > 0 {
			span := unix.NsecToTimespec(int64(pause))
			_ = unix.Nanosleep(&span, nil)
		}
	}
}

// read reads s once, and reports whether s stays in the Loop.
func (l *Loop) read(s *stream, space []byte) bool {
	n, err := s.conn.recv(space)
	if wouldBlock(err) {
		return true
	}
	if err == nil && s.take(space[:n], s.conn.last) {
		s.reads++
		return true
	}
	_ = unix.EpollCtl(l.epoll, unix.EPOLL_CTL_DEL, s.conn.fd, nil)
	l.forget(s)
	s.ended <- err
	return false
}

// maxPause is how long the stream can be left unread. A read has one stamp, so
// that must be far below the gap between its chunks.
func (s *stream) maxPause() time.Duration {
	if !s.conn.last.Kernel || s.reads == 0 {
		return 0
	}
	return s.conn.last.Sub(s.began) / time.Duration(s.reads) / 10
}
