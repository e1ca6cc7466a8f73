package main

import (
	"crypto/tls"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/rs/zerolog"
)

// A certificate is the last good pair that was read from two files.
type certificate struct {
	certFile, keyFile string
	pair              atomic.Pointer[tls.Certificate]
}

func (c *certificate) load() error {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("reading --tls-cert %s and --tls-key %s: %w", c.certFile, c.keyFile, err)
	}
	c.pair.Store(&pair)
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.pair.Load(), nil }

// reloadOnSIGHUP keeps SIGHUP from ending the process. c is nil without TLS.
func reloadOnSIGHUP(c *certificate, log zerolog.Logger) (stop func()) {
	hangups, stopped := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangups, syscall.SIGHUP)
	// Nothing waits for this goroutine: a read from a stalled disk must not hold up the exit.
	go func() {
		for {
			select {
			case <-stopped:
				return
			case <-hangups:
			}
			if c == nil {
				log.Info().Msg("SIGHUP: there is no certificate to reload")
			} else if err := c.load(); err != nil {
				log.Error().Err(err).Msg("SIGHUP: keeping the old certificate")
			} else {
				log.Info().Msg("SIGHUP: reloaded the certificate")
			}
		}
	}()
	return func() { close(stopped) }
}
