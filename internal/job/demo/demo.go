// Package demo does the product's main job against simulated engines, on
// loopback ports of its own.
package demo

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/proxy"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// Production is the engine that is recorded, and Candidate the slower one that
// the recording is replayed against.
var (
	Production = sim.Options{TTFT: 30 * time.Millisecond, Prefill: 50 * time.Microsecond, ITL: 8 * time.Millisecond, Slots: 32}
	Candidate  = sim.Options{TTFT: 50 * time.Millisecond, Prefill: 200 * time.Microsecond, ITL: 13 * time.Millisecond, Slots: 32}
)

// Record sends chat traffic through the proxy to Production, and leaves the
// capture in dir.
func Record(ctx context.Context, dir string) error {
	return withEngine(ctx, Production, func(engineURL string) error {
		p, err := proxy.New(proxy.Options{Upstream: engineURL, Capture: dir, Drain: 5 * time.Second})
		if err != nil {
			return err
		}
		err = while(ctx, p.Serve, func(proxyURL string) error { return sendTraffic(ctx, proxyURL) })
		return errors.Join(err, p.Close(), ctx.Err())
	})
}

// Replay sends the capture in from to Candidate, and leaves the new one in to.
func Replay(ctx context.Context, from, to string) error {
	t, err := trace.Open(ctx, []string{from}, trace.Options{})
	if err != nil {
		return err
	}
	defer t.Close()
	return withEngine(ctx, Candidate, func(engineURL string) error {
		_, err := replay.Run(ctx, t, replay.Options{BaseURL: engineURL, Out: to, EngineMetrics: true})
		return err
	})
}

func withEngine(ctx context.Context, o sim.Options, use func(url string) error) error {
	return while(ctx, func(ctx context.Context, l net.Listener) error { return sim.Serve(ctx, l, sim.New(o)) }, use)
}

// while runs a server for as long as use takes.
func while(ctx context.Context, serve func(context.Context, net.Listener) error, use func(url string) error) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- serve(ctx, l) }()
	err = use("http://" + l.Addr().String())
	stop()
	return errors.Join(err, <-served)
}
