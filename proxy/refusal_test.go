package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

const chunkedPost = "POST /x HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: chunked\r\n\r\n"

func TestDoubtfulRequestsNeverReachTheEngine(t *testing.T) {
	const line = "POST / HTTP/1.1\r\nHost: a\r\n"
	r := start(t, Options{MaxBody: 100})
	refused := func(status int, kind string, requests ...string) {
		for _, request := range requests {
			t.Logf("%.100q", request)
			client := r.dial()
			client.Send(fromClient(request))
			r.expectRefusal(client, status, kind)
		}
	}
	refused(http.StatusBadRequest, "invalid_request",
		line+"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		line+"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
		line+"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
		line+"Content-Length: -1\r\n\r\n",
		line+"Content-Length: 1, 1\r\n\r\na",
		line+"Content-Length : 1\r\n\r\na",
		line+"Transfer-Encoding: identity\r\n\r\n",
		line+"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
		line+"A: b\r\n Content-Length: 1\r\n\r\na",
		line+"A: b\rContent-Length: 1\r\n\r\na",
		line+"A b: c\r\n\r\n",
		line+"Host: b\r\n\r\n",
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"GET / HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.1\nHost: a\n\n",
		"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
		"not HTTP\r\n",
		chunkedPost+"zz\r\nab\r\n0\r\n\r\n",
		chunkedPost+"1\r\nab\r\n0\r\n\r\n",
		chunkedPost+"1\na\r\n0\r\n\r\n",
		chunkedPost+"fffffffffffffffff1\r\na\r\n0\r\n\r\n",
	)
	refused(http.StatusNotImplemented, "invalid_request", "CONNECT elsewhere.example:443 HTTP/1.1\r\nHost: elsewhere.example:443\r\n\r\n")
	refused(http.StatusHTTPVersionNotSupported, "invalid_request", "GET / HTTP/2.0\r\n\r\n")
	refused(http.StatusRequestHeaderFieldsTooLarge, "header_too_large", line+"A: "+strings.Repeat("b", 70_000)+"\r\n\r\n")
	refused(http.StatusRequestEntityTooLarge, "request_too_large",
		line+"Content-Length: 101\r\n\r\n",
		line+"Content-Length: 101\r\nExpect: 100-continue\r\n\r\n",
		post("/", strings.Repeat("x", 8<<20)),
	)
	if n := r.engines.Waiting(); n > 0 {
		t.Errorf("the engine got %d connections", n)
	}
	client, engine := r.open(post("/", strings.Repeat("x", 100)))
	r.pass(engine, client, plainOK)
}

func TestUploadThatGoesWrongIsBrokenOffAtTheEngine(t *testing.T) {
	for _, c := range []struct {
		next, kind string
		status     int
	}{
		{"zz\r\n" + lastChunk, "invalid_request", http.StatusBadRequest},
		{chunk(strings.Repeat("x", 98)) + lastChunk, "request_too_large", http.StatusRequestEntityTooLarge},
	} {
		t.Run(c.kind, func(t *testing.T) {
			eachSetup(t, Options{MaxBody: 100}, func(t *testing.T, r *rig) {
				client, engine := r.open(chunkedPost + chunk("one"))
				client.Send(c.next)
				r.expectRefusal(client, c.status, c.kind)
				engine.ExpectEnd()
				if x := r.only(capture.HTTPError); x.Reply.Status != c.status || !x.Lost.RequestBody {
					t.Errorf("recorded %+v", x)
				}
			})
		})
	}
}

const shortTimeout = 600 * time.Millisecond

func TestSlowClientsTimeOut(t *testing.T) {
	for name, c := range map[string]struct{ first, drip string }{
		"stops in the head":  {"POST / HTTP/1.1\r\nHo", ""},
		"drips its head":     {"POST / HTTP/1.1\r\nHost: a\r\n", "A: b\r\n"},
		"stops in the body":  {"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\nx", ""},
		"drips its body":     {"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n", "x"},
		"drips only framing": {fromClient(chunkedPost) + "1;", "extension"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, Options{ClientTimeout: shortTimeout})
			began := time.Now()
			client := r.dial()
			client.Send(c.first)
			go func() {
				for err := error(nil); err == nil && c.drip != ""; time.Sleep(shortTimeout / 5) {
					_, err = io.WriteString(client, c.drip)
				}
			}()
			r.expectRefusal(client, http.StatusRequestTimeout, "request_timeout")
			if waited := time.Since(began); waited < shortTimeout {
				t.Errorf("timed out after %v", waited)
			}
		})
	}
}

func TestSilentConnectionIsClosed(t *testing.T) {
	eachSetup(t, Options{ClientTimeout: shortTimeout}, func(_ *testing.T, r *rig) {
		r.clientTLS = nil // not even a handshake
		r.dial().ExpectEnd()
	})
}

func TestNoTimeoutCutsASlowReply(t *testing.T) {
	t.Parallel()
	r := start(t, Options{ClientTimeout: shortTimeout})
	client, engine := r.open(post(chatPath, chatBody))
	time.Sleep(2 * shortTimeout)
	r.pass(engine, client, streamHead)
	time.Sleep(idleTimeouts * shortTimeout)
	ended := time.Now()
	r.pass(engine, client, chunk(finish)+lastChunk)
	client.ExpectEnd()
	if idled := time.Since(ended); idled < idleTimeouts*shortTimeout {
		t.Errorf("the idle connection was closed after %v", idled)
	}
	r.only(capture.OK)
}
