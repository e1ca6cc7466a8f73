package proxy

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestMessagesCrossUnchanged(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: {host}\r\n\r\n"
	multipart := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\n\x00\xff\r\n--b--\r\nepilogue"
	cases := [][]string{
		{"GET /a//b/../c%2Fd%7e%zz?q=1&q=%20;x HTTP/1.1\r\nHost: {host}\r\nz-LAST:first\r\nCookie: a=1\r\nCookie: b=2\r\nEmpty:\r\nAuthorization: Bearer  k \r\n\r\n",
			"HTTP/1.1 299 Odd Words\r\nx-b: 1\r\nSet-Cookie: a\r\nx-a:  2\r\nSet-Cookie: b\r\ncontent-length: 2\r\n\r\n", "o", "k"},
		{"GET //elsewhere.example/x HTTP/1.1\r\nHost: {host}\r\nBig: " + strings.Repeat("h", 40_000) + "\r\n\r\n",
			"HTTP/1.1 200\r\nBig: " + strings.Repeat("h", 40_000) + "\r\nContent-Length: 0\r\n\r\n"},
		{fmt.Sprintf("POST /upload HTTP/1.1\r\nHost: {host}\r\nContent-Type: multipart/form-data; boundary=b\r\nContent-Length: %d\r\n\r\n%s", len(multipart), multipart), plainOK},
		{"POST /none HTTP/1.1\r\nHost: {host}\r\n\r\n", plainOK},
		{"GET /body HTTP/1.1\r\nHost: {host}\r\nContent-Length: 2\r\n\r\nhi", plainOK},
		{"PURGE /x HTTP/1.1\r\nHost: {host}\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n"},
		{"OPTIONS * HTTP/1.1\r\nHost: {host}\r\n\r\n", plainOK},
		{"HEAD / HTTP/1.1\r\nHost: {host}\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n"},
		{get, "HTTP/1.1 304 Not Modified\r\nContent-Length: 500\r\n\r\n"},
		{get, "HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n"},
		{get, "HTTP/1.1 102 Processing\r\n\r\n", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", plainOK},
		{"GET / HTTP/1.1\r\nHost: {host}\r\nTE: trailers\r\n\r\n",
			"HTTP/1.1 200 OK\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n", "00", "2;ext=1\r", "\nh", "i\r\n", "0\r\nX-Sum: 7\r\n", "\r\n"},
	}
	for i, c := range cases {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			eachSetup(t, Options{}, func(_ *testing.T, r *rig) {
				client, engine := r.open(c[0])
				r.pass(engine, client, c[1:]...)
				// Nothing was left over, and the connection still serves.
				engine.Close()
				time.Sleep(10 * time.Millisecond)
				client.Send(fromClient(get))
				engine = r.engines.Accept()
				engine.Expect(r.atEngine(get))
				r.pass(engine, client, plainOK)
			})
		})
	}
}

func TestWhatIsMeantForOneHopStaysThere(t *testing.T) {
	for name, c := range map[string]struct{ sent, arrives, reply, returns string }{
		"hop-by-hop fields": {
			"POST / HTTP/1.1\r\nA: 1\r\nhost: chat.example\r\nConnection: X-Hop, content-length\r\nx-hop: 1\r\nKeep-Alive: 5\r\nProxy-Authorization: s\r\nTE: gzip\r\nContent-Length: 1\r\n\r\nx",
			"POST / HTTP/1.1\r\nHost: {host}\r\nA: 1\r\nContent-Length: 1\r\n\r\nx",
			"HTTP/1.1 200 OK\r\nKeep-Alive: timeout=5\r\nConnection: close, x-hop\r\nX-Hop: 1\r\nContent-Length: 0\r\n\r\n",
			"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
		},
		"an offer of h2c": {
			"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n",
			"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n", plainOK, plainOK,
		},
		"an absolute target": {
			"GET http://elsewhere.example:81/v1/models?u=http://x/y HTTP/1.1\r\nHost: other.example\r\n\r\n",
			"GET /v1/models?u=http://x/y HTTP/1.1\r\nHost: {host}\r\n\r\n", plainOK, plainOK,
		},
		"an absolute target without a path": {
			"GET http://elsewhere.example?a=/b HTTP/1.1\r\nHost: a\r\n\r\n",
			"GET /?a=/b HTTP/1.1\r\nHost: {host}\r\n\r\n", plainOK, plainOK,
		},
		"a client that closes": {
			"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n", "GET / HTTP/1.1\r\nHost: {host}\r\n\r\n",
			plainOK, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok",
		},
		"a reply that its close ends": {
			"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "GET / HTTP/1.1\r\nHost: {host}\r\n\r\n",
			"HTTP/1.0 200 OK\r\n\r\nall", "HTTP/1.0 200 OK\r\nConnection: close\r\n\r\nall",
		},
		"HTTP/1.0 gets no chunks and no 1xx": {
			"POST / HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\nx",
			"POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: 1\r\n\r\nx",
			"HTTP/1.1 103 Hints\r\n\r\n" + streamHead + chunk("a") + chunk("b") + "0\r\nX: y\r\n\r\n",
			"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\nab",
		},
		"HTTP/1.0 with keep-alive": {
			"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "GET / HTTP/1.1\r\nHost: {host}\r\n\r\n",
			plainOK, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\nok",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, Options{})
			client := r.dial()
			client.Send(c.sent)
			engine := r.engines.Accept()
			engine.Expect(r.atEngine(c.arrives))
			engine.Send(c.reply)
			engine.Close()
			client.Expect(c.returns)
			if strings.Contains(c.returns, "Connection: close") {
				if rest, orderly := client.Rest(); rest != "" || !orderly {
					t.Errorf("then came %q; an orderly end: %v", rest, orderly)
				}
			}
		})
	}
}

func TestUploadStreamsThroughAndStaysChunked(t *testing.T) {
	eachSetup(t, Options{}, func(t *testing.T, r *rig) {
		client, engine := r.open("POST /x HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: chunked\r\nTrailer: X-Sum\r\n\r\n")
		r.pass(client, engine, "3;a=b\r\none\r\n", "3\r", "\ntw", "o\r\n")
		time.Sleep(20 * time.Millisecond)
		lastByte := time.Now()
		r.pass(client, engine, "0\r\nX-Sum: 1\r\n\r\n")
		r.pass(engine, client, plainOK)
		x := r.only(capture.OK)
		if string(x.Request.Body) != "onetwo" || x.Start.Before(lastByte.Add(-time.Millisecond)) || x.Lag.Upload+x.Lag.Connect < 19*time.Millisecond {
			t.Errorf("body %q, started %v after the last byte, lag %+v", x.Request.Body, x.Start.Sub(lastByte), x.Lag)
		}
	})
}

func TestReplyFlowsDuringTheUpload(t *testing.T) {
	eachSetup(t, Options{}, func(t *testing.T, r *rig) {
		client, engine := r.open("POST /x HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: chunked\r\n\r\n")
		engine.Send(streamHead)
		client.Expect(strings.TrimSuffix(streamHead, "\r\n") + "Connection: close\r\n\r\n")
		for range flowing {
			r.pass(client, engine, chunk("up"))
			r.pass(engine, client, chunk("down"))
		}
		r.pass(client, engine, lastChunk)
		r.pass(engine, client, chunk("down"), chunk("down"), lastChunk)
		client.Close()
		if x := r.only(capture.OK); x.Request.Size != 2*flowing || x.Reply.Size != 4*(flowing+2) {
			t.Errorf("recorded %d bytes up and %d down", x.Request.Size, x.Reply.Size)
		}
	})
}

func TestEarlyErrorReachesAClientThatSendsEverythingFirst(t *testing.T) {
	eachSetup(t, Options{}, func(t *testing.T, r *rig) {
		const size = 16 << 20
		client, engine := r.open(fmt.Sprintf("POST /x HTTP/1.1\r\nHost: {host}\r\nContent-Length: %d\r\n\r\n", size))
		engine.Send("HTTP/1.1 401 No\r\nContent-Length: 2\r\n\r\nno")
		engine.ExpectEnd()
		client.Send(strings.Repeat("x", size))
		client.Expect("HTTP/1.1 401 No\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno")
		client.Close()
		if x := r.only(capture.HTTPError); x.Lost.RequestBody || len(x.Request.Body) != size {
			t.Errorf("%d bytes of the request were kept", len(x.Request.Body))
		}
	})
}

func TestRedirectStaysAtTheProxy(t *testing.T) {
	engines := sockettest.Listen(t, nil)
	for base, locations := range map[string]map[string]string{
		"/v1": {
			engines.URL + "/v1/models?a=b": "/v1/models?a=b",
			engines.URL + "/":              "/",
			engines.URL + "0/x":            "",
			engines.URL + "//evil.example": "",
			"https://elsewhere.example/x":  "",
			"//elsewhere.example/x":        "",
			"/v1/models":                   "",
			"models":                       "",
			"":                             "",
		},
		"/team/v1/": {
			engines.URL + "/team/v1/models": "/v1/models",
			"/team/v1/models":               "/v1/models",
			engines.URL + "/teams/x":        "",
			"/team/\\evil.example":          "",
		},
	} {
		client := start(t, Options{Upstream: engines.URL + base}).dial()
		for location, want := range locations {
			const reply = "HTTP/1.1 307 Go\r\nlocation: %s\r\nContent-Length: 0\r\n%s\r\n"
			client.Send("GET /v1/models/ HTTP/1.1\r\nHost: a\r\n\r\n")
			engine := engines.Accept()
			engine.Expect("GET " + strings.TrimSuffix(base, "/") + "/models/ HTTP/1.1\r\n")
			engine.Send(fmt.Sprintf(reply, location, "Connection: close\r\n"))
			client.Expect(fmt.Sprintf(reply, cmp.Or(want, location), ""))
		}
	}
}

func TestTheEngineAnswersAnExpectation(t *testing.T) {
	const head = "POST /x HTTP/1.1\r\nHost: {host}\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
	eachSetup(t, Options{}, func(_ *testing.T, r *rig) {
		client, engine := r.open(head)
		engine.Send("HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n")
		client.Expect("HTTP/1.1 417 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
		client.ExpectEnd()

		client, engine = r.open(head)
		r.pass(engine, client, "HTTP/1.1 100 Continue\r\n\r\n")
		r.pass(client, engine, "hi")
		r.pass(engine, client, plainOK)
	})
}

func echo(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	if req.URL.Path == "/slow" {
		time.Sleep(10 * watchAfter)
	}
	w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	_, _ = w.Write(body)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	eachSetup(t, Options{Upstream: serve(t, echo)}, func(t *testing.T, r *rig) {
		var requests, replies string
		const count = 40
		for i := range count {
			path, body := "/quick", strings.Repeat(fmt.Sprint(i, ","), 1+i*40)
			if i%15 == 0 {
				path = "/slow"
			}
			requests += fromClient(post(path, body))
			replies += fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		}
		client := r.dial()
		go func() { _, _ = io.WriteString(client, requests) }()
		client.Expect(replies)
		r.settle()
		if exchanges, _ := r.recorded(); len(exchanges) != count {
			t.Errorf("%d exchanges were recorded", len(exchanges))
		}
	})
}

func TestRequestSplitAtEveryByte(t *testing.T) {
	eachSetup(t, Options{Upstream: serve(t, echo)}, func(_ *testing.T, r *rig) {
		client := r.dial()
		for range 2 {
			for _, b := range "\r\n" + fromClient(post("/", "hi")) {
				client.Send(string(b))
				time.Sleep(time.Millisecond)
			}
			client.Expect("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
		}
	})
}

func TestBytesNextToAnUpgradeAreKept(t *testing.T) {
	const upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
	eachSetup(t, Options{}, func(_ *testing.T, r *rig) {
		client, engine := r.open("GET /v1/realtime HTTP/1.1\r\nHost: {host}\r\n" + upgrade)
		client.Send("early")
		r.pass(engine, client, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade+"hello")
		engine.Expect("early")
		r.pass(client, engine, "ping")
		r.pass(engine, client, "pong")
		client.Close()
		engine.ExpectEnd()
	})
}

func TestWebSocket(t *testing.T) {
	r := start(t, Options{Upstream: serve(t, func(w http.ResponseWriter, req *http.Request) {
		if conn, err := websocket.Accept(w, req, nil); err == nil {
			kind, message, _ := conn.Read(req.Context())
			_ = conn.Write(req.Context(), kind, message)
			_ = conn.Close(websocket.StatusGoingAway, "bye")
		}
	})})
	conn, _, err := websocket.Dial(t.Context(), "ws://"+r.addr, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	want := strings.Repeat("audio", 6000)
	if err := conn.Write(t.Context(), websocket.MessageBinary, []byte(want)); err != nil {
		t.Fatal(err)
	}
	if _, got, err := conn.Read(t.Context()); string(got) != want {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	if _, _, err := conn.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("the end is %v", err)
	}
}

// fasthttp's client would stop at 512.
func TestManyStreamsAtOnce(t *testing.T) {
	r := start(t, Options{})
	const streams = 600
	var clients, engines [streams]*peer
	for i := range streams {
		clients[i], engines[i] = r.stream(3)
	}
	r.awaitMetric(fmt.Sprint("tokentape_streams_in_flight ", streams))
	for _, piece := range []func(int) string{
		func(i int) string { return chunk(token(fmt.Sprint(i))) },
		func(int) string { return chunk(finish) + lastChunk },
	} {
		for i, engine := range engines {
			engine.Send(piece(i))
		}
		for i, client := range clients {
			client.Expect(piece(i))
		}
	}
	r.awaitMetric(fmt.Sprint(`tokentape_exchanges_total{gen_ai_operation_name="chat",gen_ai_request_model="m",outcome="ok"} `, streams))
}
