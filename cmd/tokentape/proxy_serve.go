package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/tokentape/tokentape/internal/store/s3"
	"github.com/tokentape/tokentape/proxy"
)

// run is the life of the proxy's process: its log, listeners, shipping and shutdown.
func (p *proxyFlags) run(ctx context.Context) error {
	// A log collector that goes away or stops reading must not take the traffic with it.
	signal.Ignore(syscall.SIGPIPE)
	queue := newLogQueue(os.Stderr, func(dropped int64) {
		p.Log.Warn().Int64("lines", dropped).Msg("log lines were dropped while stderr was not being read")
	})
	defer queue.close()
	p.Log = newLog(queue)
	defer reloadOnSIGHUP(p.certificate, p.Log)()
	if os.Getenv("GOGC") == "" {
		limitHeapGrowth()
	}

	traffic, err := listen("--listen", p.listen)
	if err != nil {
		return err
	}
	defer traffic.Close()
	started := p.Log.Info().Stringer("listen", traffic.Addr())
	var admin net.Listener
	if p.admin != "" {
		if admin, err = listen("--admin", p.admin); err != nil {
			return err
		}
		defer admin.Close()
		started.Stringer("admin", admin.Addr())
	}

	if p.ship != "" {
		shipLast, err := p.startShipping()
		if err != nil {
			return err
		}
		defer p.finish(shipLast, "the last segments were not shipped")
	}

	server, err := proxy.New(p.Options)
	if err != nil {
		return err
	}
	if admin != nil {
		defer serveAdmin(admin, server.Admin(), p.Log)()
	}
	defer p.finish(server.Close, "the end of the capture was not stored")
	started.Str("upstream", p.Upstream).Str("capture", p.Capture).Str("record", p.record).Msg("relaying")
	return server.Serve(ctx, traffic)
}

// shipTimeout is how long shutdown waits for the last uploads.
const shipTimeout = 20 * time.Second

// startShipping ships each sealed segment. Call shipLast after closing the proxy.
func (p *proxyFlags) startShipping() (shipLast func() error, err error) {
	if !s3.Is(p.ship) {
		return nil, usageErrorf("--ship %s: want s3://bucket/prefix", p.ship)
	}
	prefix, err := s3.Open(p.ship)
	if err != nil {
		return nil, err
	}
	shipper := s3.Ship(p.Capture, prefix, p.Log)
	p.Shipper, p.SealEvery = shipper, p.shipEvery
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shipTimeout)
		defer cancel()
		return shipper.Close(ctx)
	}, nil
}

// finish runs a last step of recording. Its failure is logged and is not the
// process's: an exit status would fail a pod that has served every request.
func (p *proxyFlags) finish(step func() error, failure string) {
	if err := step(); err != nil {
		p.Log.Error().Err(err).Msg(failure)
	}
}

func serveAdmin(l net.Listener, handler http.Handler, faults zerolog.Logger) (stop func()) {
	faults = faults.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	server := &http.Server{
		Handler: handler, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: log.New(faults.With().Str(zerolog.LevelFieldName, "error").Logger(), "--admin: ", 0),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(l) // ends only with Close
	}()
	return func() {
		_ = server.Close()
		<-done
	}
}
