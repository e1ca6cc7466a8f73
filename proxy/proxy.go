// Package proxy relays HTTP to an inference server, byte for byte and chunk by
// chunk, and records each POST as an exchange in a capture.
//
// Recording may fail; serving goes on. What could not be kept is counted in the
// capture, the log and the metrics.
//
// To follow a request, read serve.go (connections are accepted), client.go (fasthttp
// parses a head), relay.go (the exchange from start to end), upload.go and reply.go
// (its two directions), and recording.go (the copy goes to the capture).
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// What the zero values of Options stand for.
const (
	DefaultBuffer        = 256 << 20
	DefaultMaxBody       = 256 << 20
	DefaultClientTimeout = 30 * time.Second
)

// Options configure a Proxy. Upstream and Capture are required.
type Options struct {
	// Upstream is the engine's http or https URL. Its path, less a final /v1, is
	// put before each request's.
	Upstream string
	// UpstreamCA is a PEM file of the CAs that may vouch for the engine. Empty
	// means the system's.
	UpstreamCA string
	// TLS, if not nil, is spoken to clients.
	TLS *tls.Config

	// MaxBody is the size past which a request's body gets a 413.
	MaxBody int64
	// ClientTimeout bounds the wait for a request's head and any pause in its
	// body. A connection may idle four times as long between requests. Replies
	// have no time limit.
	ClientTimeout time.Duration
	// Drain is how long Serve waits for the requests in flight when it stops.
	// Zero cuts them at once.
	Drain time.Duration
	// RefuseWebSockets answers 426 to a WebSocket handshake, at which some clients
	// turn to HTTP. Otherwise it is relayed, and counted but not recorded.
	RefuseWebSockets bool

	// Capture is the folder to record in. It need not be writable yet.
	Capture string
	// Buffer bounds the memory for recording, in bytes.
	Buffer int64
	// Sample is the share of sessions that is stored, and of the exchanges that have
	// no session's id. Zero means all. The metrics count all in any case.
	Sample float64
	// Labels are given as NAME=SOURCE, where SOURCE is header:NAME, body:PATH,
	// text:VALUE or key, a short hash of the request's credential.
	Labels []string
	// KeepHeaders names further request headers to store, which a replay then sends.
	// Those that carry credentials are refused.
	KeepHeaders []string
	// ShapeKey, if not empty, makes the capture hold keyed hashes and sizes in
	// place of any content. It is never stored.
	ShapeKey []byte
	// KeepCredentials stores the credentials in bodies, targets and error
	// messages as they came, and not masked. Those of headers are still left out.
	KeepCredentials bool
	// EngineMetrics stores the engine's queue, KV use and cache hits, which Serve
	// reads every second. An engine that gives none is only logged.
	EngineMetrics bool
	// MaxSize, MaxAge, SealEvery and Shipper are those of [capture.WriterOptions].
	MaxSize           int64
	MaxAge, SealEvery time.Duration
	Shipper           capture.Shipper

	// Log gets faults, and never a prompt or a header. The zero Logger discards them.
	// Requests wait for its writer, which therefore must not block.
	Log zerolog.Logger
}

// A Proxy stands in front of one engine and writes one run.
type Proxy struct {
	options   Options
	pool      *upstream.Pool
	recording *recording
	metrics   *metrics
	faults    zerolog.Logger // keeps an engine that comes and goes from flooding the log

	// ctx ends when the time to drain is over.
	ctx    context.Context
	cancel context.CancelFunc

	serving, draining, engineDown atomic.Bool

	// warnedOfRoom belongs to the goroutine that accepts.
	warnedOfRoom time.Time

	connections sync.WaitGroup
	mu          sync.Mutex
	clients     map[*client]struct{}
}

// New checks the options and begins a run in the capture. The caller must Close
// the Proxy.
func New(o Options) (*Proxy, error) {
	switch {
	case o.Capture == "":
		return nil, errors.New("the proxy needs a capture folder")
	case !(o.Sample >= 0 && o.Sample <= 1):
		return nil, fmt.Errorf("the share to sample is %v, but must be from 0 to 1", o.Sample)
	case min(o.Buffer, o.MaxBody, o.MaxSize) < 0 || min(o.ClientTimeout, o.Drain, o.MaxAge, o.SealEvery) < 0:
		return nil, errors.New("the proxy's sizes and durations cannot be negative")
	}
	o.Buffer, o.MaxBody = cmp.Or(o.Buffer, DefaultBuffer), cmp.Or(o.MaxBody, DefaultMaxBody)
	o.ClientTimeout, o.Sample = cmp.Or(o.ClientTimeout, DefaultClientTimeout), cmp.Or(o.Sample, 1)
	if o.TLS != nil {
		o.TLS = o.TLS.Clone()
		o.TLS.NextProtos = []string{"http/1.1"}
	}
	rules, err := identity.NewRules(o.Labels, o.KeepHeaders, query.IsField)
	if err != nil {
		return nil, err
	}
	pool, err := upstream.NewPool(o.Upstream, upstream.Options{CAFile: o.UpstreamCA, Control: keepReserve})
	if err != nil {
		return nil, err
	}
	p := &Proxy{options: o, pool: pool, metrics: newMetrics(), clients: map[*client]struct{}{}}
	p.faults = o.Log.Sample(&zerolog.BurstSampler{Burst: 20, Period: time.Minute})
	if p.recording, err = startRecording(o, rules, p.metrics.count); err != nil {
		pool.Close()
		return nil, err
	}
	p.metrics.watch(p.recording)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, nil
}

// Close stores what is still in memory and seals the capture's live segment.
// Serve must have returned. The error says that the end of the run was not stored.
func (p *Proxy) Close() error {
	p.cancel()
	p.pool.Close()
	return p.recording.close()
}
