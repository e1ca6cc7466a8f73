package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type peer = sockettest.Peer

var chunk = sockettest.Chunk

const (
	chatPath   = "/v1/chat/completions"
	chatBody   = `{"model":"m","stream":true,"messages":[{"role":"user","content":"zebra crossing"}]}`
	streamHead = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
	finish     = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":4}}}` + "\n\ndata: [DONE]\n\n"
	lastChunk  = "0\r\n\r\n"
	plainOK    = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	// flowing is more chunks than a stream needs to be moved to the shared loop.
	flowing = 8
)

func token(text string) string {
	return fmt.Sprintf(`data: {"choices":[{"index":0,"delta":{"content":%q}}]}`+"\n\n", text)
}

// post writes a request as the client sends it. With {host} for its Host, it is
// also what the engine must get.
func post(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: {host}\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

// A rig is a proxy between a client and an engine that the test plays.
type rig struct {
	*Proxy
	t         *testing.T
	addr      string
	engines   *sockettest.Server // nil if the test brought its own upstream
	clientTLS *tls.Config
	log       syncBuffer
	signal    context.CancelFunc // as SIGTERM does
	stop      func() error
}

type syncBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.String()
}

// A setup is one of the ways in which the bytes can travel.
type setup struct {
	tls, portable bool
	plainEngine   bool         // TLS ends at the proxy, whose Loop then writes to it
	listener      net.Listener // nil for a new one
}

func eachSetup(t *testing.T, o Options, test func(t *testing.T, r *rig)) {
	for name, s := range map[string]setup{"plain": {}, "TLS": {tls: true}, "TLS to the proxy": {tls: true, plainEngine: true}, "portable": {portable: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s.start(t, o))
		})
	}
}

func start(t *testing.T, o Options) *rig { return setup{}.start(t, o) }

// wrapping hides that its connections are TCP, so they get the portable transport.
type wrapping struct{ net.Listener }

func (w wrapping) Accept() (net.Conn, error) {
	c, err := w.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ *net.TCPConn }{c.(*net.TCPConn)}, nil
}

func (s setup) start(t *testing.T, o Options) *rig {
	t.Helper()
	r := &rig{t: t}
	if s.tls {
		cert := sockettest.NewCertificate(t)
		o.TLS, o.UpstreamCA, r.clientTLS = cert.Server, cert.CertFile, cert.Client
	}
	if o.Upstream == "" {
		engineTLS := o.TLS
		if s.plainEngine {
			engineTLS, o.UpstreamCA = nil, ""
		}
		r.engines = sockettest.Listen(t, engineTLS)
		o.Upstream = r.engines.URL
	}
	if o.Capture == "" {
		o.Capture = t.TempDir()
	}
	o.Log = zerolog.New(&r.log)
	var err error
	l := s.listener
	if l == nil {
		if l, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			t.Fatal(err)
		}
	}
	if r.addr = l.Addr().String(); s.portable {
		l = wrapping{l}
	}
	if r.Proxy, err = New(o); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- r.Serve(ctx, l) }()
	r.signal, r.stop = cancel, sync.OnceValue(func() error {
		cancel()
		if err := <-served; err != nil {
			t.Errorf("serving: %v", err)
		}
		return r.Close()
	})
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func (r *rig) dial() *peer { return sockettest.Dial(r.t, r.addr, r.clientTLS) }

func fromClient(request string) string { return strings.ReplaceAll(request, "{host}", "proxy.example") }

func (r *rig) atEngine(request string) string {
	return strings.ReplaceAll(request, "{host}", r.engines.Addr)
}

// open sends a request, or its beginning, and checks that it arrives unchanged.
func (r *rig) open(request string) (client, engine *peer) {
	r.t.Helper()
	client = r.dial()
	client.Send(fromClient(request))
	engine = r.engines.Accept()
	engine.Expect(r.atEngine(request))
	return client, engine
}

// pass checks that each piece arrives, unchanged, before the next is sent.
func (r *rig) pass(from, to *peer, pieces ...string) {
	r.t.Helper()
	for _, piece := range pieces {
		from.Send(piece)
		to.Expect(piece)
	}
}

// stream opens a chat stream and passes so many tokens.
func (r *rig) stream(tokens int) (client, engine *peer) {
	r.t.Helper()
	client, engine = r.open(post(chatPath, chatBody))
	r.pass(engine, client, streamHead)
	for range tokens {
		r.pass(engine, client, chunk(token("a")))
	}
	return client, engine
}

// settle waits until no request is in flight.
func (r *rig) settle() {
	r.t.Helper()
	sockettest.Eventually(r.t, "the requests end", func() bool { return r.metrics.inFlight.Load() == 0 })
}

// recorded stops the proxy and returns its capture.
func (r *rig) recorded() (exchanges []*capture.Exchange, run capture.Run) {
	r.t.Helper()
	if err := r.stop(); err != nil {
		r.t.Fatal(err)
	}
	reader, err := capture.Open(r.options.Capture)
	if err != nil {
		r.t.Fatal(err)
	}
	defer reader.Close()
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true, ReplyBodies: true}) {
		if err != nil {
			r.t.Fatal(err)
		}
		exchanges = append(exchanges, x)
	}
	return exchanges, reader.Runs()[0]
}

// only returns the one exchange of the capture, which must have this outcome.
func (r *rig) only(outcome capture.Outcome) *capture.Exchange {
	r.t.Helper()
	r.settle()
	exchanges, _ := r.recorded()
	if len(exchanges) != 1 {
		r.t.Fatalf("%d exchanges were recorded", len(exchanges))
	}
	if x := exchanges[0]; x.Outcome != outcome {
		r.t.Fatalf("the outcome is %s (%s), want %s", x.Outcome, x.ErrorMessage, outcome)
	}
	return exchanges[0]
}

// expectRefusal reads an error of the proxy's own and the connection's end.
func (r *rig) expectRefusal(client *peer, status int, kind string) {
	r.t.Helper()
	resp, err := http.ReadResponse(client.In, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := client.Rest()
	client.Close()
	if resp.StatusCode != status || resp.Header.Get("Content-Type") != "application/json" || !resp.Close ||
		resp.ContentLength != int64(len(body)) || !gjson.Valid(body) ||
		gjson.Get(body, "error.type").Str != kind || gjson.Get(body, "error.message").Str == "" {
		r.t.Fatalf("got %s %v %s, want %d %s", resp.Status, resp.Header, body, status, kind)
	}
}

func (r *rig) admin(path string) (status int, body string) {
	w := httptest.NewRecorder()
	r.Admin().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Code, w.Body.String()
}

func (r *rig) awaitMetric(line string) {
	r.t.Helper()
	sockettest.Eventually(r.t, line, func() bool {
		_, page := r.admin("/metrics")
		return strings.Contains(page, "\n"+line+"\n")
	})
}
