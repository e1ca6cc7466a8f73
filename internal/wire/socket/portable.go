package socket

import (
	"errors"
	"net"
	"os"
	"time"
)

// portable is the transport made of any net.Conn.
type portable struct {
	net.Conn
	under transport // what TLS reads from; nil without TLS

	// A plain Read needs its buffer while it waits, so it gets a small one
	// unless the last read suggests that more is there already.
	small   [2 << 10]byte
	lent    Buffer
	flowing bool
}

func (p *portable) receive() (*Buffer, error) {
	b, space := &p.lent, p.small[:]
	if p.flowing {
		b = newBuffer()
		space = b.space[:]
	}
	n, err := p.Read(space)
	if n == 0 && err != nil {
		b.Release()
		return nil, err
	}
	// An error that came with bytes comes again with the next read.
	p.flowing = n >= len(p.small)
	b.Bytes, b.At = space[:n], p.stamp()
	return b, nil
}

// TLS reads from the socket only when it lacks a whole record, so the last
// read is the one that completed the record.
func (p *portable) stamp() Stamp {
	if !p.overNative() {
		return Stamp{Time: time.Now()}
	}
	return p.under.stamp()
}

func (p *portable) tryWrite([]byte) int { return 0 }

func (p *portable) filled() bool { return true }

func (p *portable) quiet() bool {
	if !p.overNative() {
		return p.readsNothing()
	}
	// Bytes under TLS may be only session tickets, which a read takes in. On a
	// busy machine its deadline can pass before it has looked, so the socket decides.
	for tries := 0; !p.under.quiet(); tries++ {
		if tries == 4 || !p.readsNothing() {
			return false
		}
	}
	return true
}

func (p *portable) readsNothing() bool {
	// A deadline that has passed would fail the read without a look at the socket.
	_ = p.SetReadDeadline(time.Now().Add(time.Millisecond))
	n, err := p.Read(p.small[:1])
	_ = p.SetReadDeadline(time.Time{})
	return n == 0 && errors.Is(err, os.ErrDeadlineExceeded)
}

// overNative reports whether this is TLS over the system's own transport.
func (p *portable) overNative() bool {
	_, plain := p.under.(*portable)
	return p.under != nil && !plain
}

func (p *portable) hungUp() bool { return false }

func (p *portable) closeWrite() {
	if half, ok := p.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

func (p *portable) discardOnClose() {
	if tcp, ok := p.Conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
}

func (p *portable) shutdown() { _ = p.Close() }
