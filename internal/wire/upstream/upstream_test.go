package upstream

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	emptyOK    = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	streamHead = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
)

func newPool(t *testing.T, url string, o Options) *Pool {
	t.Helper()
	p, err := NewPool(url, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// A call is a request whose reply is received in the background.
type call struct {
	*Conn
	pieces chan string
	ended  chan error
}

func (c *call) Head(_ Stamp, h *Head)  { c.pieces <- fmt.Sprintf("<%d>", h.Status) }
func (c *call) Body(_ Stamp, p []byte) { c.pieces <- string(p) }

func send(t *testing.T, p *Pool, method string, body []byte) *call {
	t.Helper()
	conn, err := p.Get(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c := &call{conn, make(chan string, 100), make(chan error, 1)}
	conn.Send(AppendHeaderAndBody(p.AppendRequestLine(nil, method, "/x"), method, nil, body))
	go func() {
		_, err := conn.Receive(method, c)
		conn.Release()
		close(c.pieces)
		c.ended <- err
	}()
	return c
}

func (c *call) wait() (got string, err error) {
	for piece := range c.pieces {
		got += piece
	}
	return got, <-c.ended
}

func TestBaseURLs(t *testing.T) {
	for url, want := range map[string]string{
		"http://engine:8000":        "POST /v1/x HTTP/1.1\r\nHost: engine:8000\r\n",
		"engine:8000/":              "POST /v1/x HTTP/1.1\r\nHost: engine:8000\r\n",
		"HTTP://[::1]:1/v1/":        "POST /v1/x HTTP/1.1\r\nHost: [::1]:1\r\n",
		"https://engine/a%20b/v1":   "POST /a%20b/v1/x HTTP/1.1\r\nHost: engine\r\n",
		"https://engine/team/v2":    "POST /team/v2/v1/x HTTP/1.1\r\nHost: engine\r\n",
		"https://engine/v1/v1":      "POST /v1/v1/x HTTP/1.1\r\nHost: engine\r\n",
		"https://engine/team/llama": "POST /team/llama/v1/x HTTP/1.1\r\nHost: engine\r\n",
	} {
		got := string(AppendHeaderAndBody(newPool(t, url, Options{}).AppendRequestLine(nil, "POST", "/v1/x"), "POST", []byte("A: b\r\n"), []byte("{}")))
		if want += "A: b\r\nContent-Length: 2\r\n\r\n{}"; got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
	for _, url := range []string{"", "ftp://engine", "http://", "http://me:secret@engine", "http://engine?key=secret", "http://engine:99999", "http://secret:x"} {
		if _, err := NewPool(url, Options{}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: the error is %v", url, err)
		}
	}
}

func TestRepliesEndAsTheirFramingSays(t *testing.T) {
	for _, c := range []struct {
		method, wire, want string
		whole              bool
	}{
		{"GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", "<200>hi", true},
		{"GET", "HTTP/1.1 103 Hints\r\n\r\n" + streamHead + "1\r\nh\r\n1\r\ni\r\n0\r\nA: b\r\n\r\n", "<103><200>hi", true},
		{"GET", "HTTP/1.0 200 OK\r\n\r\nhi", "<200>hi", true},
		{"GET", "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", "<304>", true},
		{"HEAD", streamHead, "<200>", true},
		{"GET", "", "", false},
		{"GET", "HTTP/1.1 200 OK\r\nContent-", "", false},
		{"GET", "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nhi", "<200>hi", false},
		{"GET", streamHead + "2\r\nhi\r\n", "<200>hi", false},
		{"GET", streamHead + "2\r\nhi\r\nzz\r\n0\r\n\r\n", "<200>hi", false},
		{"GET", "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("b", 70_000) + "\r\n\r\n", "", false},
	} {
		server := sockettest.Listen(t, nil)
		call := send(t, newPool(t, server.URL, Options{}), c.method, nil)
		engine := server.Accept()
		engine.Until("\r\n\r\n")
		_, _ = io.WriteString(engine, c.wire)
		engine.Close()
		if got, err := call.wait(); got != c.want || (err == nil) != c.whole {
			t.Errorf("%.80q: got %q, %v", c.wire, got, err)
		}
	}
}

func TestConnectionIsReusedOnlyWhenThatIsSafe(t *testing.T) {
	for name, c := range map[string]struct {
		reply       string
		engineClose bool
		reused      bool
	}{
		"plain":                 {emptyOK, false, true},
		"stream":                {streamHead + "0\r\n\r\n", false, true},
		"closed after a stream": {streamHead + "0\r\n\r\n", true, false},
		"close announced":       {"HTTP/1.1 204 None\r\nConnection: close\r\n\r\n", false, false},
		"bytes after the reply": {emptyOK + "HTTP/1.1 500", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := sockettest.Listen(t, nil)
			p := newPool(t, server.URL, Options{})
			call := send(t, p, "GET", nil)
			engine := server.Accept()
			engine.Until("\r\n\r\n")
			replied := time.Now()
			engine.Send(c.reply)
			if _, err := call.wait(); err != nil {
				t.Fatal(err)
			}
			if c.engineClose {
				engine.Close()
			}
			call.Abort() // too late to matter
			conn := p.takeIdle()
			if conn != nil && strings.HasPrefix(c.reply, streamHead) && time.Since(replied) < restAfterStream {
				t.Error("the connection had no rest")
			}
			if conn == nil {
				time.Sleep(restAfterStream)
				conn = p.takeIdle()
			}
			if (conn != nil) != c.reused && time.Since(replied) < maxIdle {
				t.Errorf("reused: %v", conn != nil)
			}
			if conn != nil {
				conn.Release()
			}
		})
	}
}

func TestWarmConnectionsServeAndThenExpire(t *testing.T) {
	t.Parallel()
	cert := sockettest.NewCertificate(t)
	server := sockettest.Listen(t, cert.Server)
	p := newPool(t, server.URL, Options{CAFile: cert.CertFile})
	began := time.Now()
	if err := p.Warm(t.Context(), 3); err != nil {
		t.Fatal(err)
	}
	conn, err := p.Get(t.Context())
	if err != nil || conn.Connect != 0 && time.Since(began) < maxIdle {
		t.Fatalf("got %+v, %v", conn, err)
	}
	conn.Release()
	for range 3 {
		server.Accept().ExpectEnd()
	}
	if time.Since(began) < maxIdle {
		t.Error("the idle connections were closed early")
	}
}

func TestCertificateIsChecked(t *testing.T) {
	server := sockettest.Listen(t, sockettest.NewCertificate(t).Server)
	for o, trusted := range map[*Options]bool{{}: false, {CAFile: sockettest.NewCertificate(t).CertFile}: false, {Insecure: true}: true} {
		conn, err := newPool(t, server.URL, *o).Get(t.Context())
		if (err == nil) != trusted {
			t.Errorf("%+v: the error is %v", o, err)
		}
		if err == nil {
			conn.Release()
		}
	}
}

func TestDialErrorKeepsItsCause(t *testing.T) {
	addr, _ := testenv.Addr(t)
	_, err := newPool(t, addr, Options{}).Get(t.Context())
	if _, ok := errors.AsType[syscall.Errno](err); !ok {
		t.Errorf("the error is %v", err)
	}
}

func TestAbortClosesAStreamAtAnyStage(t *testing.T) {
	for _, chunks := range []int{0, 1, 3 * trickleReads} {
		server := sockettest.Listen(t, nil)
		call := send(t, newPool(t, server.URL, Options{Batch: true}), "GET", nil)
		engine := server.Accept()
		engine.Until("\r\n\r\n")
		if chunks > 0 {
			// Without framing, our own shutdown reads like the body's end.
			engine.Send("HTTP/1.1 200 OK\r\n\r\n")
			<-call.pieces
		}
		for range chunks {
			engine.Send("x")
			<-call.pieces
		}
		call.Abort()
		engine.ExpectEnd()
		if _, err := call.wait(); !errors.Is(err, ErrAborted) {
			t.Errorf("after %d chunks the error is %v", chunks, err)
		}
	}
}

func TestTimeoutCountsFromTheLastByte(t *testing.T) {
	t.Parallel()
	const timeout = 400 * time.Millisecond
	server := sockettest.Listen(t, nil)
	call := send(t, newPool(t, server.URL, Options{Timeout: timeout}), "GET", nil)
	engine := server.Accept()
	_, _ = io.WriteString(engine, streamHead)
	last := time.Now()
	for range 12 {
		time.Sleep(timeout / 8)
		if time.Since(last) > timeout/2 {
			break // the machine stalled, and the engine may rightly count as silent
		}
		last = time.Now()
		engine.Send(sockettest.Chunk("x"))
	}
	if _, err := call.wait(); !errors.Is(err, ErrTimeout) || time.Since(last) < timeout-time.Millisecond {
		t.Errorf("%v, %v after the last byte", err, time.Since(last))
	}
}

func TestReplyIsReceivedWhileALargeRequestIsStuck(t *testing.T) {
	server := sockettest.Listen(t, nil)
	p := newPool(t, server.URL, Options{})
	call := send(t, p, "POST", make([]byte, 32<<20))
	server.Accept().Send("HTTP/1.1 413 Large\r\nContent-Length: 2\r\n\r\nno")
	if got, err := call.wait(); got != "<413>no" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if p.takeIdle() != nil {
		t.Error("a connection with half a request in it was kept")
	}
}
