package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/tokentape/tokentape/internal/wire/http1"
	"github.com/tokentape/tokentape/internal/wire/socket"
)

// Serve relays the connections of l until ctx ends or l is closed. It then
// closes l, turns unready and gives the requests in flight Options.Drain to
// finish. It may be called once.
func (p *Proxy) Serve(ctx context.Context, l net.Listener) error {
	stop := func() {
		p.draining.Store(true)
		_ = l.Close()
	}
	defer context.AfterFunc(ctx, stop)()
	if p.options.EngineMetrics {
		defer p.startEngineMetrics()()
	}
	p.serving.Store(true)
	err := p.accept(l, p.newServer())
	stop()
	p.drain()
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("accepting connections: %w", err)
}

func (p *Proxy) newServer() *fasthttp.Server {
	return &fasthttp.Server{
		Handler:        p.handle,
		HeaderReceived: hideBody,
		ErrorHandler:   p.handleBadHead,
		Concurrency:    math.MaxInt32,
		ReadBufferSize: http1.MaxHead,
		// The read buffer then goes back to its pool once the head is parsed.
		ReduceMemoryUsage:             true,
		DisableHeaderNamesNormalizing: true,
		DisablePreParseMultipartForm:  true,
		SecureErrorLogMessage:         true,
		NoDefaultServerHeader:         true,
		NoDefaultContentType:          true,
		NoDefaultDate:                 true,
	}
}

func (p *Proxy) handleBadHead(ctx *fasthttp.RequestCtx, err error) {
	c, fault := ctx.Conn().(*client), badHead
	if _, long := errors.AsType[*fasthttp.ErrSmallBuffer](err); long {
		fault = headTooLarge
	} else if c.timedOut {
		fault = tooSlow
	}
	p.refuse(c, "", fault)
}

// accept retries after every error but a closed listener: EMFILE, for one, clears
// when a stream ends.
func (p *Proxy) accept(l net.Listener, server *fasthttp.Server) error {
	var logged time.Time
	for {
		conn, err := l.Accept()
		if err == nil {
			conn = p.awaitRoom(conn)
		}
		switch {
		case err == nil:
			c := &client{Conn: conn, sock: socket.New(conn), timeout: p.options.ClientTimeout}
			p.mu.Lock()
			p.clients[c] = struct{}{}
			p.mu.Unlock()
			p.connections.Go(func() { p.serveClient(c, server) })
			continue
		case errors.Is(err, net.ErrClosed) || p.draining.Load():
			return err
		case time.Since(logged) > time.Minute:
			logged = time.Now()
			p.logFault(err, "cannot accept connections; trying again")
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (p *Proxy) serveClient(c *client, server *fasthttp.Server) {
	if p.options.TLS == nil || p.handshake(c) == nil {
		// Its errors are those of the client, which has been told.
		_ = server.ServeConn(c)
	}
	c.finish()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.clients, c)
}

func (p *Proxy) handshake(c *client) error {
	ctx, cancel := context.WithTimeout(p.ctx, c.timeout)
	defer cancel()
	c.idle.Store(true)
	return c.sock.Handshake(ctx, tls.Server, p.options.TLS)
}

// drain waits for the connections to end. It closes idle ones, after a moment
// in which a request that is already on the wire can arrive, and in the end all.
func (p *Proxy) drain() {
	p.options.Log.Info().Int64("in_flight", p.metrics.inFlight.Load()).Msg("draining")
	ended := make(chan struct{})
	go func() {
		p.connections.Wait()
		close(ended)
	}()
	const sweepEvery = 100 * time.Millisecond
	sweep, deadline := time.NewTicker(sweepEvery), time.NewTimer(p.options.Drain)
	defer sweep.Stop()
	defer deadline.Stop()
	for {
		select {
		case <-ended:
			return
		case <-sweep.C:
			p.eachClient(func(c *client) {
				if c.idle.Swap(false) || p.ctx.Err() != nil {
					c.sock.Shutdown()
				}
			})
		case <-deadline.C:
			if n := p.metrics.inFlight.Load(); n > 0 {
				p.options.Log.Warn().Int64("in_flight", n).Msg("the time to drain is over; cutting what is left")
			}
			p.cancel()
			// The clients' sockets get until the next sweep, in which time their
			// relays can end them in a way that shows the break.
			sweep.Reset(sweepEvery)
			p.eachClient(func(c *client) {
				if engine := c.engine.Load(); engine != nil {
					engine.Abort()
				}
			})
		}
	}
}

func (p *Proxy) eachClient(f func(*client)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.clients {
		f(c)
	}
}

// noteOutage logs when the engine stops and starts being reachable, and not for
// each request between.
func (p *Proxy) noteOutage(err error) {
	down := err != nil
	if p.engineDown.Load() == down || p.engineDown.Swap(down) == down {
		return
	}
	if down {
		p.logFault(err, "the engine cannot be reached; answering 502")
	} else {
		p.faults.Info().Msg("the engine can be reached again")
	}
}

func (p *Proxy) logFault(err error, message string) {
	if errors.Is(err, syscall.EMFILE) {
		message += " (each stream needs two file descriptors: raise the hard limit of ulimit -n)"
	}
	p.faults.Error().Err(err).Msg(message)
}
