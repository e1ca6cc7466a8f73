// Package sockettest lets a test play either end of a connection, byte by byte.
package sockettest

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits for what must happen before it fails.
const Patience = time.Minute

// A Peer is one end of a connection. Its methods fail the test, so they belong
// on the test's goroutine.
type Peer struct {
	net.Conn
	In *bufio.Reader
	t  testing.TB
}

// NewPeer closes c when the test ends.
func NewPeer(t testing.TB, c net.Conn) *Peer {
	_ = c.SetDeadline(time.Now().Add(Patience))
	t.Cleanup(func() { _ = c.Close() })
	return &Peer{Conn: c, In: bufio.NewReader(c), t: t}
}

// Dial connects to addr, under TLS if config is not nil.
func Dial(t testing.TB, addr string, config *tls.Config) *Peer {
	t.Helper()
	c, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	if config != nil {
		c = tls.Client(c, config)
	}
	return NewPeer(t, c)
}

// Send writes text in one piece.
func (p *Peer) Send(text string) {
	p.t.Helper()
	if _, err := io.WriteString(p, text); err != nil {
		p.t.Fatalf("sending %.80q: %v", text, err)
	}
}

// Expect reads exactly want.
func (p *Peer) Expect(want string) {
	p.t.Helper()
	for i := range len(want) {
		if b, err := p.In.ReadByte(); err != nil || b != want[i] {
			rest, _ := p.In.Peek(p.In.Buffered())
			p.t.Fatalf("after %q got %.200q (%v), want %.200q", want[max(0, i-200):i], append([]byte{b}, rest...), err, want[i:])
		}
	}
}

// Until reads up to and including end.
func (p *Peer) Until(end string) string {
	p.t.Helper()
	var got strings.Builder
	for !strings.HasSuffix(got.String(), end) {
		b, err := p.In.ReadByte()
		if err != nil {
			p.t.Fatalf("got %.200q and %v, want %q", got.String(), err, end)
		}
		got.WriteByte(b)
	}
	return got.String()
}

// Rest reads until the connection ends, and reports whether it ended in order.
func (p *Peer) Rest() (rest string, orderly bool) {
	p.t.Helper()
	data, err := io.ReadAll(p.In)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("the connection is still open after %.200q", data)
	}
	return string(data), err == nil
}

// ExpectEnd fails unless the connection ends without another byte.
func (p *Peer) ExpectEnd() {
	p.t.Helper()
	if rest, _ := p.Rest(); rest != "" {
		p.t.Fatalf("got %.200q, want the connection's end", rest)
	}
}

// Reset closes the connection with an RST.
func (p *Peer) Reset() {
	c := p.Conn
	if secured, ok := c.(*tls.Conn); ok {
		c = secured.NetConn()
	}
	_ = c.(*net.TCPConn).SetLinger(0)
	_ = c.Close()
}

// A Server hands the test the connections made to it.
type Server struct {
	Addr, URL string
	t         testing.TB
	accepted  chan net.Conn
}

// Listen listens on loopback until the test ends, with TLS if config is not nil.
func Listen(t testing.TB, config *tls.Config) *Server {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Addr: l.Addr().String(), URL: "http://" + l.Addr().String(), t: t, accepted: make(chan net.Conn, 4096)}
	if config != nil {
		s.URL, l = "https://"+s.Addr, tls.NewListener(l, config)
	}
	go func() {
		defer close(s.accepted)
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			if secured, ok := c.(*tls.Conn); ok {
				_ = secured.Handshake() // a failure shows at the first read
			}
			s.accepted <- c
		}
	}()
	t.Cleanup(func() {
		_ = l.Close()
		for c := range s.accepted {
			_ = c.Close()
		}
	})
	return s
}

// Accept returns the next connection.
func (s *Server) Accept() *Peer {
	s.t.Helper()
	select {
	case c := <-s.accepted:
		return NewPeer(s.t, c)
	case <-time.After(Patience):
		s.t.Fatal("nothing connected")
		return nil
	}
}

// Waiting returns the number of connections that Accept has yet to return.
func (s *Server) Waiting() int { return len(s.accepted) }

// Chunk frames data as one chunk of a chunked body.
func Chunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

// A Certificate is a self-signed one for 127.0.0.1.
type Certificate struct {
	CertFile, KeyFile string
	// Server presents the certificate and Client trusts it.
	Server, Client *tls.Config
}

// NewCertificate makes a Certificate and its files.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)

	dir := t.TempDir()
	c := Certificate{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	check(os.WriteFile(c.CertFile, certPEM, 0o600))
	check(os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	c.Server = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	c.Client = &tls.Config{ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()}
	c.Client.RootCAs.AppendCertsFromPEM(certPEM)
	return c
}

// Eventually waits until holds returns true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}
