//go:build !unix

package proxy

import (
	"net"
	"syscall"
)

// These systems have no limit on descriptors to keep a reserve of.

func keepReserve(_, _ string, _ syscall.RawConn) error { return nil }

func (p *Proxy) awaitRoom(conn net.Conn) net.Conn { return conn }
