package proxy

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

var ends = map[string]func(*peer){"close": func(p *peer) { p.Close() }, "reset": (*peer).Reset}

func TestClientThatLeavesClosesTheEngineRequest(t *testing.T) {
	for stage, reach := range map[string]func(*rig) (client, engine *peer){
		"in the upload":   func(r *rig) (*peer, *peer) { return r.open(strings.TrimSuffix(post(chatPath, chatBody), "}")) },
		"before the head": func(r *rig) (*peer, *peer) { return r.open(post(chatPath, chatBody)) },
		"before a token":  func(r *rig) (*peer, *peer) { return r.stream(0) },
		"in the stream":   func(r *rig) (*peer, *peer) { return r.stream(flowing) },
		"after pipelining": func(r *rig) (*peer, *peer) {
			client, engine := r.stream(1)
			client.Send("GET / HT")
			return client, engine
		},
	} {
		for how, end := range ends {
			t.Run(stage+"/"+how, func(t *testing.T) {
				eachSetup(t, Options{}, func(_ *testing.T, r *rig) {
					client, engine := reach(r)
					end(client)
					engine.ExpectEnd()
					r.only(capture.Cancelled)
				})
			})
		}
	}
}

// flood writes to p until the other side takes no more.
func flood(p *peer, piece string) (pieces int, rest string) {
	defer func() { _ = p.SetWriteDeadline(time.Now().Add(sockettest.Patience)) }()
	for {
		_ = p.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		n, err := io.WriteString(p, piece)
		if pieces++; err != nil {
			return pieces, piece[n:]
		}
	}
}

func TestClientThatLeavesAStalledUploadIsNoticed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports a close behind unread bytes")
	}
	t.Parallel()
	r := start(t, Options{})
	client, _ := r.open("POST /x HTTP/1.1\r\nHost: {host}\r\nContent-Length: 200000000\r\n\r\n")
	flood(client, strings.Repeat("x", 64<<10))
	client.Reset()
	r.only(capture.Cancelled)
}

func TestClientThatLeavesAfterTheFinishIsOK(t *testing.T) {
	r := start(t, Options{})
	client, engine := r.stream(1)
	r.pass(engine, client, chunk(finish))
	client.Close()
	r.only(capture.OK)
}

func TestEngineThatDiesBreaksTheStream(t *testing.T) {
	for _, tokens := range []int{0, flowing} {
		for how, end := range ends {
			t.Run(fmt.Sprint(tokens, "/", how), func(t *testing.T) {
				eachSetup(t, Options{}, func(t *testing.T, r *rig) {
					client, engine := r.stream(tokens)
					// The last bytes and the end arrive together.
					engine.Send(chunk(token("z")))
					end(engine)
					client.Expect(chunk(token("z")))
					client.ExpectEnd()
					if x := r.only(capture.Truncated); len(x.Reply.Events) != tokens+1 {
						t.Errorf("%d events were recorded", len(x.Reply.Events))
					}
				})
			})
		}
	}
}

func TestBreakIsAResetWhereFramingCannotShowIt(t *testing.T) {
	for name, c := range map[string]struct{ request, reply string }{
		"a reply that its close ends": {"POST / HTTP/1.1\r\nHost: a\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\npart"},
		"an HTTP/1.0 client":          {"POST / HTTP/1.0\r\n\r\n", streamHead + chunk("part")},
	} {
		t.Run(name, func(t *testing.T) {
			eachSetup(t, Options{}, func(t *testing.T, r *rig) {
				client := r.dial()
				client.Send(c.request)
				engine := r.engines.Accept()
				engine.Until("\r\n\r\n")
				engine.Send(c.reply)
				client.Until("part")
				engine.Reset()
				if _, orderly := client.Rest(); orderly {
					t.Error("the client saw an orderly end")
				}
				r.only(capture.Truncated)
			})
		})
	}
}

func TestNoUsableReplyIsA502AndIsNotRetried(t *testing.T) {
	for name, reply := range map[string]string{
		"nothing":          "",
		"not HTTP":         "SSH-2.0\r\n\r\n",
		"ambiguous":        "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"an unasked 101":   "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\nframes",
		"part of the head": "HTTP/1.1 200 OK\r\nContent-",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, Options{})
			client, engine := r.open(post(chatPath, chatBody))
			engine.Send(reply)
			engine.Close()
			r.expectRefusal(client, http.StatusBadGateway, "upstream_error")
			r.only(capture.Truncated)
			if r.engines.Waiting() > 0 {
				t.Error("the request was sent again")
			}
		})
	}
}

func TestUnreachableEngineIsA502AndOneLogLine(t *testing.T) {
	addr, _ := testenv.Addr(t)
	r := start(t, Options{Upstream: "http://" + addr})
	for range 3 {
		client := r.dial()
		client.Send(fromClient(post(chatPath, chatBody)))
		r.expectRefusal(client, http.StatusBadGateway, "upstream_unreachable")
	}
	exchanges, _ := r.recorded()
	if len(exchanges) != 3 || exchanges[2].Outcome != capture.Unreachable || string(exchanges[2].Request.Body) != chatBody {
		t.Errorf("recorded %+v", exchanges)
	}
	if log := r.log.String(); strings.Count(log, "cannot be reached") != 1 {
		t.Errorf("the log is %s", log)
	}
}

func TestUploadThatFollowsA502IsRecordedIfItIsWhole(t *testing.T) {
	addr, _ := testenv.Addr(t)
	for rest, whole := range map[string]bool{chunk("b") + lastChunk: true, chunk("b"): false, "zz\r\n" + lastChunk: false} {
		for outcome, upstream := range map[capture.Outcome]string{capture.Unreachable: addr, capture.Truncated: ""} {
			r := start(t, Options{Upstream: upstream})
			client := r.dial()
			client.Send(fromClient(chunkedPost) + chunk("a"))
			if upstream == "" {
				r.engines.Accept().Close()
			}
			client.Expect("HTTP/1.1 502 ")
			client.Send(rest)
			client.Rest()
			client.Close()
			if x := r.only(outcome); x.Lost.RequestBody == whole || (string(x.Request.Body) == "ab") != whole {
				t.Errorf("%s after %q: kept %q and lost %+v", outcome, rest, x.Request.Body, x.Lost)
			}
		}
	}
}

func TestProxyThatIsItsOwnEngineSaysSo(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := setup{listener: l}.start(t, Options{Upstream: l.Addr().String()})
	if got := r.call(r.dial(), post("/x", "a")); !strings.Contains(got, "own address") {
		t.Errorf("got %s", got)
	}
	r.only(capture.Unreachable)
}

func TestUntrustedEngineIsA502(t *testing.T) {
	engines := sockettest.Listen(t, sockettest.NewCertificate(t).Server)
	r := start(t, Options{Upstream: engines.URL, UpstreamCA: sockettest.NewCertificate(t).CertFile})
	client := r.dial()
	client.Send(fromClient(post(chatPath, chatBody)))
	r.expectRefusal(client, http.StatusBadGateway, "upstream_unreachable")
}

// llama.cpp promises keep-alive, and closes a moment after each stream.
func TestEngineThatClosesAfterEveryStreamLosesNoRequest(t *testing.T) {
	r := start(t, Options{})
	client := r.dial()
	var previous *peer
	for range 5 {
		client.Send(fromClient(post(chatPath, chatBody)))
		if previous != nil {
			previous.Close()
		}
		engine := r.engines.Accept()
		engine.Expect(r.atEngine(post(chatPath, chatBody)))
		r.pass(engine, client, streamHead+chunk(finish)+lastChunk)
		previous = engine
	}
}

func TestClientThatStopsReadingHoldsBackOnlyItsOwnStream(t *testing.T) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { holdBackOneStream(t, start(t, Options{})) })
	t.Run("TLS", func(t *testing.T) { holdBackOneStream(t, setup{tls: true, plainEngine: true}.start(t, Options{})) })
}

func holdBackOneStream(t *testing.T, r *rig) {
	slow, slowEngine := r.stream(flowing)
	quick, quickEngine := r.stream(flowing)
	piece := chunk(token(strings.Repeat("s", 3000)))
	pieces, rest := flood(slowEngine, piece)
	if pieces*len(piece) > 100<<20 {
		t.Errorf("the proxy took %d bytes that it could not pass on", pieces*len(piece))
	}
	r.pass(quickEngine, quick, chunk(token("b")), chunk(finish)+lastChunk)

	go func() { _, _ = io.WriteString(slowEngine, rest) }()
	for range pieces {
		slow.Expect(piece)
	}
	for range flowing {
		r.pass(slowEngine, slow, chunk(token("a")))
	}
	r.pass(slowEngine, slow, chunk(finish)+lastChunk)
	r.settle()
	exchanges, _ := r.recorded()
	if x := exchanges[0]; !x.HeldBack || x.Outcome != capture.OK || len(x.Reply.Events) != pieces+2*flowing {
		t.Errorf("the slow one: held back %v, %s, %d events", x.HeldBack, x.Outcome, len(x.Reply.Events))
	}
	if exchanges[1].HeldBack && runtime.GOOS == "linux" {
		t.Error("the quick one counts as held back")
	}
}

func TestClientThatNeverReadsAgainIsHeldBack(t *testing.T) {
	t.Parallel()
	r := start(t, Options{})
	client, engine := r.stream(0)
	flood(engine, chunk(token(strings.Repeat("s", 3000))))
	client.Reset()
	if !r.only(capture.Cancelled).HeldBack {
		t.Error("it is not marked")
	}
}

// slowRand stands for a processor that is taken away in the middle of a write:
// under a CBC cipher, TLS draws from it for each record.
type slowRand struct{}

func (slowRand) Read(p []byte) (int, error) {
	time.Sleep(2 * heldBackAfter)
	return rand.Read(p)
}

func TestOurOwnSlowWriteIsNotBlamedOnTheClient(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux is a full socket told from a slow write")
	}
	cert := sockettest.NewCertificate(t)
	cert.Server.Rand, cert.Server.MaxVersion = slowRand{}, tls.VersionTLS12
	cert.Server.CipherSuites = []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA}
	engines := sockettest.Listen(t, nil)
	r := start(t, Options{TLS: cert.Server, Upstream: engines.URL})
	r.engines, r.clientTLS = engines, cert.Client
	client, engine := r.stream(2)
	// Only a piece that is too long for TryWrite reaches the write that is timed.
	r.pass(engine, client, chunk(token(strings.Repeat("s", 10_000))), chunk(finish)+lastChunk)
	if r.only(capture.OK).HeldBack {
		t.Error("it counts as held back")
	}
}

func TestDrainLetsStreamsFinish(t *testing.T) {
	eachSetup(t, Options{Drain: time.Hour}, func(t *testing.T, r *rig) {
		idle, engine := r.open(post("/x", "a"))
		idle.Send("\r\n") // not the start of a request
		engine.Send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok")
		idle.Expect(plainOK)
		client, engine := r.stream(flowing)
		if status, _ := r.admin("/readyz"); status != http.StatusOK {
			t.Errorf("/readyz gives %d before the signal", status)
		}
		r.signal()
		idle.ExpectEnd()
		ready, _ := r.admin("/readyz")
		healthy, _ := r.admin("/healthz")
		if ready != http.StatusServiceUnavailable || healthy != http.StatusOK {
			t.Errorf("/readyz gives %d and /healthz %d", ready, healthy)
		}
		r.pass(engine, client, chunk(token("b")), chunk(finish)+lastChunk)
		client.ExpectEnd()
		exchanges, run := r.recorded()
		if len(exchanges) != 2 || exchanges[1].Outcome != capture.OK || run.Ended.IsZero() {
			t.Errorf("recorded %+v in %+v", exchanges, run)
		}
	})
}

func TestDrainEndsByCutting(t *testing.T) {
	const drain = 50 * time.Millisecond
	eachSetup(t, Options{Drain: drain}, func(t *testing.T, r *rig) {
		client, engine := r.stream(flowing)
		r.dial().Send("GET / HT")
		began := time.Now()
		r.signal()
		client.ExpectEnd()
		engine.ExpectEnd()
		if waited := time.Since(began); waited < drain {
			t.Errorf("the stream was cut after %v", waited)
		}
		r.only(capture.Truncated)
	})
}
