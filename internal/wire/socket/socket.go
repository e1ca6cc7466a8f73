// Package socket reads TCP connections together with the time at which the
// bytes arrived, and holds no buffer for a connection that is silent.
//
// Every system call sits behind the transport interface. Linux has its own
// implementation, with the kernel's receive times; everywhere else, and above
// TLS, plain reads and our own clock serve.
package socket

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// A Stamp is when the last byte of a read arrived.
type Stamp struct {
	time.Time
	// Kernel says that the kernel took the time, and not our clock at the read.
	Kernel bool
}

const bufferSize = 32 << 10

// A Buffer holds what one read returned, until Release.
type Buffer struct {
	Bytes []byte
	At    Stamp
	space *[bufferSize]byte // nil if Bytes belongs to the connection
}

var buffers = sync.Pool{New: func() any { return &Buffer{space: new([bufferSize]byte)} }}

func newBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release ends the use of Bytes. It must come before the connection's next Read.
func (b *Buffer) Release() {
	if b.space != nil {
		buffers.Put(b)
	}
}

// A transport is a net.Conn with what a relay needs beyond one. Conn documents
// the methods.
type transport interface {
	net.Conn
	receive() (*Buffer, error)
	// stamp returns the time of the bytes that Read last returned.
	stamp() Stamp
	tryWrite(p []byte) int
	filled() bool
	quiet() bool
	hungUp() bool
	closeWrite()
	discardOnClose()
	shutdown()
}

// A Conn is a TCP connection, with or without TLS. One goroutine may read while
// another writes. Close must wait until both have returned; Shutdown makes them.
type Conn struct {
	top transport // carries the plain text
	tcp transport // the same as top without TLS
}

// New takes over c.
func New(c net.Conn) *Conn {
	t := native(c)
	return &Conn{top: t, tcp: t}
}

// Handshake puts the connection under TLS. Side is tls.Client or tls.Server.
func (c *Conn) Handshake(ctx context.Context, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) error {
	s := &secured{records: recordWriter{transport: c.tcp}}
	conn := side(&s.records, config)
	// HandshakeContext would Close the connection under a running read.
	stop := context.AfterFunc(ctx, c.Shutdown)
	err := conn.Handshake()
	if !stop() {
		return ctx.Err()
	}
	if err == nil {
		s.Conn, s.under = conn, c.tcp
		c.top = s
	}
	return err
}

// Read waits for bytes. The peer's orderly close is io.EOF.
func (c *Conn) Read() (*Buffer, error) { return c.top.receive() }

// Write waits until the kernel has taken all of p.
func (c *Conn) Write(p []byte) error {
	_, err := c.top.Write(p)
	return err
}

// TryWrite writes as much of p as is certain to need no waiting, which may be
// nothing. It leaves any error for Write to find. The rest of p must be the next
// bytes written, since TLS may have encrypted them already.
func (c *Conn) TryWrite(p []byte) int { return c.top.tryWrite(p) }

// Filled reports whether a Write since the last call may have waited for the
// peer. One that did not can still have been slow, on a busy processor.
func (c *Conn) Filled() bool { return c.tcp.filled() }

// Quiet reports whether the connection is open and has nothing to read. One
// that is not may have lost bytes to the check.
func (c *Conn) Quiet() bool { return c.top.quiet() }

// HungUp reports whether the peer is known to have closed the connection, even
// behind bytes that are still unread. It may be called beside a Read.
func (c *Conn) HungUp() bool { return c.tcp.hungUp() }

// RemoteAddr is that of net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.tcp.RemoteAddr() }

// SetReadDeadline is that of net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) { _ = c.tcp.SetReadDeadline(t) }

// CloseWrite tells the peer that nothing more will be written.
func (c *Conn) CloseWrite() { c.top.closeWrite() }

// Shutdown ends every read and write, present and future, and tells the peer.
// Any goroutine may call it, also after Close.
func (c *Conn) Shutdown() { c.tcp.shutdown() }

// Close frees the connection.
func (c *Conn) Close() { _ = c.top.Close() }

// Reset closes the connection so that the peer reads an error and not an end.
func (c *Conn) Reset() {
	c.tcp.discardOnClose()
	_ = c.tcp.Close()
}
