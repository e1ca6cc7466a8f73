package socket

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type kind struct{ portable, tls bool }

func (k kind) connect(t testing.TB) (*Conn, *sockettest.Peer) {
	t.Helper()
	var cert sockettest.Certificate
	if k.tls {
		cert = sockettest.NewCertificate(t)
	}
	server := sockettest.Listen(t, cert.Server)
	tcp, err := net.Dial("tcp", server.Addr)
	if err != nil {
		t.Fatal(err)
	}
	c := New(tcp)
	if k.portable {
		c.top = &portable{Conn: tcp}
		c.tcp = c.top
	}
	t.Cleanup(c.Close)
	if k.tls {
		if err := c.Handshake(t.Context(), tls.Client, cert.Client); err != nil {
			t.Fatal(err)
		}
	}
	return c, server.Accept()
}

func eachKind(t *testing.T, test func(t *testing.T, k kind, c *Conn, peer *sockettest.Peer)) {
	for name, k := range map[string]kind{"native": {}, "native TLS": {tls: true}, "portable": {portable: true}, "portable TLS": {true, true}} {
		t.Run(name, func(t *testing.T) {
			c, peer := k.connect(t)
			test(t, k, c, peer)
		})
	}
}

func readAll(c *Conn) (string, error) {
	var got strings.Builder
	for {
		b, err := c.Read()
		if err != nil {
			return got.String(), err
		}
		got.Write(b.Bytes)
		b.Release()
	}
}

func TestBytesCrossBothWays(t *testing.T) {
	text := strings.Repeat("0123456789abcdefg", 500_000)
	eachKind(t, func(t *testing.T, _ kind, c *Conn, peer *sockettest.Peer) {
		go func() {
			_, _ = io.Copy(peer.Conn, peer.In)
			peer.Close()
		}()
		wrote := make(chan error)
		go func() {
			err := c.Write([]byte(text)[c.TryWrite([]byte(text)):])
			c.CloseWrite()
			wrote <- err
		}()
		got, err := readAll(c)
		if err := <-wrote; err != nil {
			t.Error(err)
		}
		if got != text || !errors.Is(err, io.EOF) {
			t.Errorf("got %d of %d bytes, then %v", len(got), len(text), err)
		}
	})
}

func TestStampIsTheArrivalAndNotTheRead(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind, c *Conn, peer *sockettest.Peer) {
		wantKernel := runtime.GOOS == "linux" && !k.portable
		// The kernel begins to stamp a moment after the first socket asks for it.
		sockettest.Eventually(t, "a stamp of the expected kind", func() bool {
			sent := time.Now()
			peer.Send("x")
			time.Sleep(30 * time.Millisecond)
			read := time.Now()
			b, err := c.Read()
			if err != nil {
				t.Fatal(err)
			}
			defer b.Release()
			if b.At.Before(sent.Add(-time.Millisecond)) {
				t.Fatalf("stamped %v before it was sent", sent.Sub(b.At.Time))
			}
			return b.At.Kernel == wantKernel && b.At.Before(read) == wantKernel
		})
	})
}

func TestQuietEndsWithBytesOrAClose(t *testing.T) {
	for name, disturb := range map[string]func(*sockettest.Peer){
		"bytes": func(p *sockettest.Peer) { p.Send("x") },
		"close": func(p *sockettest.Peer) { p.Close() },
		"reset": (*sockettest.Peer).Reset,
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, _ kind, c *Conn, peer *sockettest.Peer) {
				if !c.Quiet() {
					t.Fatal("a new connection is not quiet")
				}
				disturb(peer)
				sockettest.Eventually(t, "the check fails", func() bool { return !c.Quiet() })
			})
		})
	}
}

func TestShutdownEndsAReadAndAWrite(t *testing.T) {
	eachKind(t, func(t *testing.T, _ kind, c *Conn, peer *sockettest.Peer) {
		ended := make(chan error)
		go func() { _, err := c.Read(); ended <- err }()
		go func() { ended <- c.Write(make([]byte, 32<<20)) }()
		peer.Expect("\x00")
		c.Shutdown()
		if a, b := <-ended, <-ended; a == nil || b == nil {
			t.Errorf("the errors are %v and %v", a, b)
		}
		peer.Rest()
	})
}

func TestResetIsNotAnOrderlyEnd(t *testing.T) {
	eachKind(t, func(t *testing.T, _ kind, c *Conn, peer *sockettest.Peer) {
		c.Reset()
		if _, orderly := peer.Rest(); orderly {
			t.Error("the peer saw an orderly end")
		}
	})
}
