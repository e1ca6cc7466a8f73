//go:build unix

package proxy

import (
	"math"
	"net"
	"syscall"
	"time"
)

// The kernel gives out the lowest free descriptor. Keeping the traffic out of the
// highest numbers therefore reserves those for the admin routes and the capture,
// whatever else the process has open.

// descriptorLimits returns the numbers below which connections of clients, and
// those to the engine, must stay. The gap lets accepted clients reach the engine.
func descriptorLimits() (clients, engine int) {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return math.MaxInt, math.MaxInt
	}
	const reserve = 64
	limit := int(min(files.Cur, math.MaxInt32))
	engine = limit - min(reserve, limit/4)
	return engine - limit/8, engine
}

func descriptorBelow(c syscall.RawConn, limit int) (below bool) {
	return c.Control(func(fd uintptr) { below = int(fd) < limit }) != nil || below
}

// keepReserve refuses a socket to the engine that would use the reserve.
func keepReserve(_, _ string, c syscall.RawConn) error {
	if _, limit := descriptorLimits(); !descriptorBelow(c, limit) {
		return syscall.EMFILE
	}
	return nil
}

// awaitRoom holds an accepted connection, and so leaves the later ones in the
// listen queue, until it can be moved to a descriptor that a client may have.
func (p *Proxy) awaitRoom(conn net.Conn) net.Conn {
	for !p.draining.Load() {
		tcp, ok := conn.(*net.TCPConn)
		if !ok {
			break
		}
		limit, _ := descriptorLimits()
		if raw, err := tcp.SyscallConn(); err != nil || descriptorBelow(raw, limit) {
			break
		}
		if time.Since(p.warnedOfRoom) > time.Minute {
			p.warnedOfRoom = time.Now()
			p.logFault(syscall.EMFILE, "new connections must wait")
		}
		time.Sleep(20 * time.Millisecond)
		conn = renumber(tcp)
	}
	return conn
}

// renumber moves a connection to a lower descriptor, if two are free.
func renumber(conn *net.TCPConn) net.Conn {
	file, err := conn.File()
	if err != nil {
		return conn
	}
	defer file.Close()
	moved, err := net.FileConn(file)
	if err != nil {
		return conn
	}
	_ = conn.Close() // the socket stays open
	return moved
}
