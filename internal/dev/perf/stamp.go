//go:build linux

package main

import (
	"encoding/binary"
	"io"
	"net"
	"syscall"
	"time"
)

// A stampedReader notes when the kernel received the bytes of its last read. It
// is written apart from the product's reader, whose times it is used to judge.
type stampedReader struct {
	conn    syscall.RawConn
	control [64]byte
	arrived int64 // Unix nanoseconds
}

func askForStamps(_, _ string, conn syscall.RawConn) (err error) {
	if failed := conn.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1)
	}); failed != nil {
		return failed
	}
	return err
}

func newStampedReader(conn net.Conn) *stampedReader {
	raw, _ := conn.(*net.TCPConn).SyscallConn()
	return &stampedReader{conn: raw}
}

func (s *stampedReader) Read(p []byte) (n int, err error) {
	var controlLen int
	if failed := s.conn.Read(func(fd uintptr) bool {
		n, controlLen, _, _, err = syscall.Recvmsg(int(fd), p, s.control[:], 0)
		return err != syscall.EAGAIN
	}); failed != nil {
		return 0, failed
	}
	switch {
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	case controlLen == 0:
		s.arrived = time.Now().UnixNano()
	default:
		stamp := s.control[syscall.CmsgLen(0):]
		s.arrived = int64(binary.NativeEndian.Uint64(stamp))*1e9 + int64(binary.NativeEndian.Uint64(stamp[8:]))
	}
	return n, nil
}
