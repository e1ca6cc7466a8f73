package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func (s *sidecar) hangUp(logged string) {
	s.t.Helper()
	_ = s.Process.Signal(syscall.SIGHUP)
	sockettest.Eventually(s.t, logged, func() bool { return strings.Contains(s.logged(), logged) })
}

func TestProxyReloadsItsCertificateOnSIGHUP(t *testing.T) {
	t.Parallel()
	old, next := sockettest.NewCertificate(t), sockettest.NewCertificate(t)
	engines := sockettest.Listen(t, nil)
	s := startSidecar(t, "tokentape", engines.URL, t.TempDir(), "--tls-cert", old.CertFile, "--tls-key", old.KeyFile)
	open := func(trusted sockettest.Certificate) (finish func()) {
		client := sockettest.Dial(t, s.addr, trusted.Client)
		client.Send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
		engine := engines.Accept()
		return func() {
			engine.Send("HTTP/1.1 204 None\r\n\r\n")
			client.Expect("HTTP/1.1 204 None\r\n\r\n")
		}
	}
	replace := func(from, to string) {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	defer open(old)()
	replace(next.CertFile, old.CertFile)
	s.hangUp("keeping the old certificate")
	defer open(old)()
	replace(next.KeyFile, old.KeyFile)
	s.hangUp("reloaded the certificate")
	open(next)()
}

func TestProxyWithoutTLSOutlivesSIGHUP(t *testing.T) {
	t.Parallel()
	s := startSidecar(t, "tokentape", digestingEngine(t), t.TempDir())
	s.hangUp("no certificate to reload")
	if err := s.relay(noise(10)); err != nil {
		t.Error(err)
	}
	s.terminate()
}
