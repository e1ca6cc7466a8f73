package replay

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/send"
	"github.com/tokentape/tokentape/replay/trace"
)

// barrier answers nobody until n requests have come.
func barrier(n int) func(http.ResponseWriter, arrived) {
	var count atomic.Int64
	all := make(chan struct{})
	return func(w http.ResponseWriter, a arrived) {
		if count.Add(1) == int64(n) {
			close(all)
		}
		select {
		case <-all:
			say(w, "hello")
		case <-a.Context().Done():
		}
	}
}

func TestKeepsSendingThoughTheEngineAnswersNothing(t *testing.T) {
	engine := script(t, barrier(10))
	p := play(t, Options{BaseURL: engine.URL, Speed: 4}, spaced(10, 100*ms)...)
	p.want(t, 10, capture.OK)
	origin := p.exchanges[0].Due
	for i, x := range p.exchanges {
		want := time.Duration(i) * 25 * ms
		if x.Origin.ID != fmt.Sprint(i) || (x.Due.Sub(origin)-want).Abs() > 5*time.Microsecond || x.Start.Before(x.Due) {
			t.Errorf("request %d is %s, due at %v and started at %v; want it due at %v", i, x.Origin.ID, x.Due.Sub(origin), x.Start.Sub(origin), want)
		}
	}
	if last := engine.arrivals()[9].at.Sub(origin); last < 225*ms {
		t.Errorf("the last request arrived after %v, before its time", last)
	}
}

func TestBurstHasItsConnectionsOpenedAhead(t *testing.T) {
	const n = 100
	engine := script(t, barrier(n))
	p := play(t, Options{BaseURL: engine.URL}, spaced(n, 0)...)
	p.want(t, n, capture.OK)
	for i, x := range p.exchanges {
		if x.Lag != (capture.Lag{}) || x.Origin.ID != fmt.Sprint(i) || i > 0 && x.Start.Before(p.exchanges[i-1].Start) {
			t.Fatalf("request %d is %s, with the lag %+v", i, x.Origin.ID, x.Lag)
		}
	}
}

func TestRequestGoesByteForByte(t *testing.T) {
	engine := script(t, sayHello)
	body := "{ \"messages\" :[],\r\n\"model\":\"a\\u0041\", \"x\":1.50}" + strings.Repeat(" ", 5<<20)
	out := t.TempDir()
	p := play(t,
		Options{BaseURL: engine.URL + "/gateway/v1/", Out: out, Header: http.Header{"authorization": {"Bearer s3cret"}, "User-Agent": {"ours"}, "Host": {"front.example"}}},
		trace.Request{ID: "a", Target: chatPath + "?api-version=1", Body: fixed(body), Header: []capture.Header{{Name: "user-agent", Value: "theirs"}, {Name: "Anthropic-Version", Value: "7"}}})
	p.want(t, 1, capture.OK)
	got := engine.arrivals()[0]
	if got.body != body || string(p.exchanges[0].Request.Body) != body {
		t.Error("the body changed")
	}
	if have, want := fmt.Sprint(got.Host, got.RequestURI, got.Header), fmt.Sprint("front.example/gateway/v1/chat/completions?api-version=1", http.Header{
		"Anthropic-Version": {"7"}, "Authorization": {"Bearer s3cret"}, "User-Agent": {"ours"}, "Content-Length": {fmt.Sprint(len(body))},
	}); have != want {
		t.Errorf("the engine got\n%s, want\n%s", have, want)
	}
	if stored := fmt.Sprint(p.runs, p.exchanges[0].Request.Header); strings.Contains(stored, "s3cret") {
		t.Errorf("the key was stored: %s", stored)
	}
}

func TestStreamIsTimedFromItsFirstText(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, _ arrived) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, frame := range []string{`{"delta":{"role":"assistant"}}`, `{"delta":{"content":"a"}}`, `{"delta":{"content":"b"},"finish_reason":"stop"}`} {
			fmt.Fprintf(w, "data: {\"choices\":[%s]}\n\n", frame)
			w.(http.Flusher).Flush()
			time.Sleep(60 * ms)
		}
	})
	p := play(t, Options{BaseURL: engine.URL}, spaced(1, 0)...)
	p.want(t, 1, capture.OK)
	if events := p.exchanges[0].Reply.Events; len(events) != 2 || events[0].At < 60*ms || events[1].At < 120*ms {
		t.Errorf("the events are %+v, want one after 60 ms and one after 120", events)
	}
}

func TestMaxConcurrency(t *testing.T) {
	var open, most atomic.Int64
	engine := script(t, func(w http.ResponseWriter, _ arrived) {
		if n := open.Add(1); n > most.Load() {
			most.Store(n)
		}
		time.Sleep(30 * ms)
		open.Add(-1)
		say(w, "hello")
	})
	p := play(t, Options{BaseURL: engine.URL, MaxConcurrency: 3}, spaced(12, 0)...)
	p.want(t, 12, capture.OK)
	if most.Load() > 3 {
		t.Errorf("%d requests were open at once", most.Load())
	}
	for i, x := range p.exchanges {
		if least := time.Duration(i/3) * 30 * ms; x.Lag.Slot < least || i < 3 && x.Lag.Slot != 0 || x.Lag.Slot > x.Start.Sub(x.Due)+ms {
			t.Errorf("request %d waited %v for a slot, of a lag of %v; want at least %v", i, x.Lag.Slot, x.Start.Sub(x.Due), least)
		}
	}
}

func TestLookAheadStaysBoundedBehindAStalledEngine(t *testing.T) {
	for name, c := range map[string]struct{ slots, size, most int }{
		"by count": {slots: 2, size: 10, most: 2*2 + 64 + 2},
		"by bytes": {slots: 2, size: send.AheadBytes / 8, most: 8 + 2 + 1},
	} {
		t.Run(name, func(t *testing.T) {
			engine := script(t, staySilent)
			var builds atomic.Int64
			data := make([]byte, c.size)
			body := trace.NewBody(func() ([]byte, error) { builds.Add(1); return data, nil })
			requests := spaced(500, 0)
			for i := range requests {
				requests[i].Body = body
			}
			tr := traceOf(t, requests...)
			builds.Store(0)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			_, err := Run(ctx, tr, Options{BaseURL: engine.URL, Out: t.TempDir(), MaxConcurrency: c.slots, OnProgress: func(Progress) {
				if len(engine.arrivals()) == c.slots {
					stop()
				}
			}})
			if n := builds.Load(); !errors.Is(err, context.Canceled) || n > int64(c.most) {
				t.Errorf("built %d requests, want at most %d; error %v", n, c.most, err)
			}
		})
	}
}

func TestHangsUpWhereTheRecordedClientDid(t *testing.T) {
	left := make(chan struct{})
	engine := script(t, func(_ http.ResponseWriter, a arrived) {
		<-a.Context().Done()
		close(left)
	})
	r := chat("a", 0, "hi")
	r.HangUp = 80 * ms
	p := play(t, Options{BaseURL: engine.URL, Speed: 100}, r)
	p.want(t, 1, capture.Cancelled)
	if <-left; p.exchanges[0].Reply.End < 80*ms {
		t.Errorf("hung up after %v", p.exchanges[0].Reply.End)
	}
}

func TestFailuresAreRecordedAndNeverRetried(t *testing.T) {
	for name, c := range map[string]struct {
		answer  func(http.ResponseWriter, arrived)
		timeout time.Duration
		want    capture.Outcome
	}{
		"silence": {staySilent, 200 * ms, capture.Timeout},
		"a close": {func(http.ResponseWriter, arrived) { panic(http.ErrAbortHandler) }, 0, capture.Truncated},
		"redirect": {func(w http.ResponseWriter, a arrived) {
			http.Redirect(w, a.Request, "/v1/other", http.StatusTemporaryRedirect)
		}, 0, capture.HTTPError},
	} {
		t.Run(name, func(t *testing.T) {
			engine := script(t, c.answer)
			play(t, Options{BaseURL: engine.URL, Timeout: c.timeout}, spaced(3, ms)...).want(t, 3, c.want)
			if engine.Close(); len(engine.arrivals()) > 3 {
				t.Errorf("the engine got %d requests", len(engine.arrivals()))
			}
		})
	}
}

func TestUnreachableEngineIsOneErrorAndNoRun(t *testing.T) {
	addr, _ := testenv.Addr(t)
	out := filepath.Join(t.TempDir(), "out")
	runs, err := Run(t.Context(), traceOf(t, spaced(1000, 0)...), Options{BaseURL: "http://" + addr, Out: out})
	wantError(t, err, "cannot reach the engine at http://"+addr)
	if _, statErr := os.Stat(out); len(runs) > 0 || statErr == nil {
		t.Error("a run was begun")
	}
}

func TestEngineThatDiesMidRun(t *testing.T) {
	var engine *scripted
	engine = script(t, func(w http.ResponseWriter, _ arrived) {
		_ = engine.Listener.Close()
		w.Header().Set("Connection", "close")
		say(w, "goodbye")
	})
	p := play(t, Options{BaseURL: engine.URL, Conversations: true}, chat("a", 0, "hi"), after("a", 2*send.ConnectAhead, chat("b", 0, "hi", "ho", "hum")))
	if a, b := p.exchanges[0], p.exchanges[1]; a.Outcome != capture.OK || b.Outcome != capture.Unreachable {
		t.Errorf("the outcomes are %s and %s", a.Outcome, b.Outcome)
	}
}

func TestConnectionThatClosedWhileItWaitedIsNotUsed(t *testing.T) {
	engine := unstarted(t, sayHello)
	var mu sync.Mutex
	var opened []net.Conn
	engine.Config.ConnState = func(c net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		if state == http.StateNew {
			opened = append(opened, c)
		}
	}
	engine.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		mu.Lock()
		defer mu.Unlock()
		for _, c := range opened {
			if c.RemoteAddr().String() != r.RemoteAddr {
				_ = c.Close()
			}
		}
		w.Header().Set("Connection", "close")
		say(w, "hello")
	})
	engine.Start()
	play(t, Options{BaseURL: engine.URL, MaxConcurrency: 1}, spaced(5, 0)...).want(t, 5, capture.OK)
}

func TestInterruptKeepsWhatWasMeasured(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		if strings.Contains(a.body, "first") {
			say(w, "hello")
			return
		}
		interrupt()
		staySilent(w, a)
	})
	p, err := playUntil(ctx, t, Options{BaseURL: engine.URL, MaxConcurrency: 1, Runs: 2},
		traceOf(t, chat("a", 0, "first"), chat("b", 0, "second"), chat("c", time.Hour, "third")))
	if !errors.Is(err, context.Canceled) || len(p.runs) != 1 || p.runs[0].Ended.IsZero() || len(p.exchanges) != 2 {
		t.Fatalf("got %d runs, %d exchanges and the error %v", len(p.runs), len(p.exchanges), err)
	}
	if a, b := p.exchanges[0].Outcome, p.exchanges[1].Outcome; a != capture.OK || b != capture.Cancelled {
		t.Errorf("the outcomes are %s and %s", a, b)
	}
	p.wantWarning(t, "stopped early, after 2 requests: it was interrupted")
	if got := reported(p.runs[0].Warnings, p.runs[0].Warnings); !strings.Contains(got, "stopped early, after 4 requests") {
		t.Errorf("two such shards are reported as:\n%s", got)
	}
}

func TestBodyThatCannotBeBuiltStopsTheRun(t *testing.T) {
	var broken atomic.Bool
	requests := spaced(3, 0)
	requests[2].Body = trace.NewBody(func() ([]byte, error) {
		if broken.Load() {
			return nil, errors.New("the file is gone")
		}
		return nil, nil
	})
	tr := traceOf(t, requests...)
	broken.Store(true)
	_, err := playUntil(t.Context(), t, Options{BaseURL: script(t, sayHello).URL}, tr)
	wantError(t, err, "building request 2: the file is gone")
}

func TestClosedLoopLastsForTheDuration(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, _ arrived) {
		time.Sleep(20 * ms)
		say(w, "hello")
	})
	began := time.Now()
	var last Progress
	p := play(t, Options{BaseURL: engine.URL, Duration: 500 * ms, MaxConcurrency: 2, OnProgress: func(now Progress) { last = now }}, spaced(1, 0)...)
	n := len(p.exchanges)
	p.want(t, n, capture.OK)
	if took := time.Since(began); took < 500*ms || n < 2 || n > 2*(1+int(took/(20*ms))) || p.exchanges[n-1].Origin.Loop != n-1 {
		t.Errorf("sent %d requests in %v", n, took)
	}
	if last.Elapsed = 0; last != (Progress{Run: 1, Runs: 1, Share: 1, Sent: n, Ended: n, Over: true}) {
		t.Errorf("the last progress is %+v", last)
	}
	p.wantWarning(t, "looped")
}

func TestTLS(t *testing.T) {
	engine := unstarted(t, sayHello)
	engine.Config.ErrorLog = log.New(io.Discard, "", 0)
	engine.StartTLS()
	engine.get("/v1/models", `{"data":[{"id":"served"}]}`)
	r := chat("a", 0, "hi")
	r.NeedsModel = true
	_, err := playUntil(t.Context(), t, Options{BaseURL: engine.URL}, traceOf(t, r))
	wantError(t, err, "certificate")

	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: engine.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	play(t, Options{BaseURL: engine.URL, CAFile: ca}, r).want(t, 1, capture.OK)
	play(t, Options{BaseURL: engine.URL, Insecure: true}, r).want(t, 1, capture.OK)
}

func TestEngineMetrics(t *testing.T) {
	sampled := make(chan struct{}, 16)
	engine := script(t, func(w http.ResponseWriter, _ arrived) {
		// The first reading only finds the route, the next is of the cache counters,
		// and the last may be cut off.
		for range 4 {
			<-sampled
		}
		say(w, "hello")
	})
	o := Options{BaseURL: engine.URL, EngineMetrics: true}
	_, err := playUntil(t.Context(), t, o, traceOf(t, spaced(1, 0)...))
	wantError(t, err, "GET /metrics answered 404")

	engine.routes.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "vllm:num_requests_waiting 7\nvllm:kv_cache_usage_perc 0.25")
		sampled <- struct{}{}
	})
	samples := play(t, o, spaced(1, 0)...).runs[0].Engine
	if len(samples) == 0 || *samples[0].Waiting != 7 || *samples[0].KVUse != 0.25 || samples[0].Running != nil {
		t.Errorf("the samples are %+v", samples)
	}
}

func TestWarm(t *testing.T) {
	engine := script(t, barrier(3))
	tr := traceOf(t, chat("a", time.Hour, "first"), chat("b", time.Hour, "second"))
	if n, err := Warm(t.Context(), tr, Options{BaseURL: engine.URL}, 3); n != 3 || err != nil {
		t.Errorf("%d succeeded, error %v", n, err)
	}
	for _, a := range engine.arrivals() {
		if !strings.Contains(a.body, "first") {
			t.Errorf("a warm-up was %s", a.body)
		}
	}

	engine = script(t, func(w http.ResponseWriter, _ arrived) {
		http.Error(w, `{"error":{"message":"no such model"}}`, http.StatusNotFound)
	})
	_, err := Warm(t.Context(), tr, Options{BaseURL: engine.URL}, 1)
	if wantError(t, err, "404: no such model"); !errors.Is(err, ErrFailed) {
		t.Errorf("%v is not ErrFailed", err)
	}
}

func TestStoredSettings(t *testing.T) {
	for i, c := range []struct {
		o      Options
		listed string
		want   map[string]string
	}{
		{want: map[string]string{"speed": "1", "cache": "keep"}},
		{
			o: Options{Speed: 1e-5, Runs: 2, Model: "m", MaxConcurrency: 3, Duration: time.Minute, PinOutput: true, Conversations: true},
			want: map[string]string{
				"speed": "1e-05", "cache": "salt", "model": "m", "max-concurrency": "3", "duration": "1m0s", "pin-output": "true", "conversations": "true",
			},
		},
		{
			o: Options{Settings: map[string]string{"speed": "2.0", "model": "theirs", "note": ""}}, listed: "served",
			want: map[string]string{"speed": "2.0", "cache": "keep", "model": "served", "note": ""},
		},
	} {
		r := replayer{Options: c.o.withDefaults(), listedModel: c.listed, trace: traceOf(t, spaced(1, 0)...)}
		if got := r.settings(); !maps.Equal(got, c.want) {
			t.Errorf("case %d stores %v, want %v", i, got, c.want)
		}
	}
}

func TestCheck(t *testing.T) {
	timed, untimed := traceOf(t, spaced(2, time.Second)...), traceOf(t, spaced(2, 0)...)
	for want, o := range map[string]Options{
		"--speed must":        {Speed: -1},
		"over 100 years":      {Speed: 1e-12},
		"cannot be negative":  {MaxConcurrency: -1},
		"keep, salt or reset": {Cache: "cold"},
		"holds a line break":  {Header: http.Header{"A": {"b\r\nC: d"}}},
		"header's name":       {Header: http.Header{"a b": {"c"}}},
		"cannot be given":     {Header: http.Header{"content-length": {"1"}}},
		"no shard 3 of 3":     {Shard: &Shard{Index: 3, Count: 3, RunID: "a"}},
		"--run-id must":       {Shard: &Shard{Count: 3, RunID: "../a"}},
		"3 shards none":       {Shard: &Shard{Count: 3, RunID: "a"}, MaxConcurrency: 2},
	} {
		wantError(t, o.Check(timed), want)
	}
	wantError(t, Options{Duration: time.Second}.Check(untimed), "--request-rate or --max-concurrency")
}
