package proxy

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestStreamIsRecordedWithItsTimes(t *testing.T) {
	eachSetup(t, Options{}, func(t *testing.T, r *rig) {
		const role = `data: {"choices":[{"index":0,"delta":{"role":"assistant"}}]}` + "\n\n"
		client, engine := r.open(strings.Replace(post(chatPath+"?key=sesame", chatBody), "Content-", "Authorization: Bearer sesame\r\nContent-", 1))
		r.pass(engine, client, streamHead, chunk(role))
		var sent, received [flowing]time.Time
		for i := range flowing {
			time.Sleep(5 * time.Millisecond)
			sent[i] = time.Now()
			r.pass(engine, client, chunk(token("a")))
			received[i] = time.Now()
		}
		r.pass(engine, client, chunk(finish)+lastChunk)

		x := r.only(capture.OK)
		if string(x.Request.Body) != chatBody || string(x.Reply.Body) != role+strings.Repeat(token("a"), flowing)+finish ||
			x.Usage.Input.Tokens != 7 || x.Usage.Output.Tokens != 3 || len(x.Reply.Events) != flowing {
			t.Fatalf("recorded %+v", x)
		}
		for i, event := range x.Reply.Events {
			// Stored times have no monotonic clock, and are cut to microseconds.
			const slack = time.Millisecond
			if at := x.Start.Add(event.At); at.Before(sent[i].Add(-slack)) || at.After(received[i].Add(slack)) {
				t.Errorf("token %d was sent at %v, received at %v and recorded at %v", i, sent[i], received[i], at)
			}
		}
		if strings.Contains(fmt.Sprint(x.Request.Target, x.Request.Header, r.log.String()), "sesame") {
			t.Errorf("the credential is in %+v or the log", x.Request)
		}
	})
}

func TestKernelStampsTheChunksOnLinux(t *testing.T) {
	eachSetup(t, Options{}, func(t *testing.T, r *rig) {
		client, engine := r.open(post(chatPath, chatBody))
		// The kernel begins to stamp a moment after the first socket asks for it.
		time.Sleep(300 * time.Millisecond)
		r.pass(engine, client, streamHead, chunk(token("a")), chunk(finish)+lastChunk)
		if x := r.only(capture.OK); x.KernelTimes != (runtime.GOOS == "linux") {
			t.Errorf("kernel times: %v", x.KernelTimes)
		}
	})
}

// call sends a request and returns the reply's body.
func (r *rig) call(client *peer, request string) string {
	r.t.Helper()
	client.Send(fromClient(request))
	resp, err := http.ReadResponse(client.In, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(body)
}

func TestOnlyPostsAreRecordedAndAdminRoutesAreTheEngines(t *testing.T) {
	r := start(t, Options{Upstream: serve(t, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, "engine ", req.URL) })})
	client := r.dial()
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		if got := r.call(client, "GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n"); got != "engine "+path {
			t.Errorf("%s gives %q", path, got)
		}
	}
	r.call(client, post("/unknown", "x"))
	if x := r.only(capture.OK); x.Request.Target != "/unknown" || x.Reply.Finish == 0 {
		t.Errorf("recorded %+v", x)
	}
}

func TestSampleStoresAShareAndCountsAll(t *testing.T) {
	r := start(t, Options{Upstream: serve(t, echo), Sample: 0.25})
	client := r.dial()
	for range 800 {
		r.call(client, post("/x", "a"))
	}
	r.awaitMetric(`tokentape_exchanges_total{gen_ai_operation_name="other",gen_ai_request_model="",outcome="ok"} 800`)
	exchanges, run := r.recorded()
	// 200, give or take eight standard deviations.
	if n := len(exchanges); n < 100 || n > 300 || run.Settings["sample"] != "0.25" || run.Dropped != 0 {
		t.Errorf("%d exchanges in %+v", n, run)
	}
}

func TestShapeKeepsNoContent(t *testing.T) {
	r := start(t, Options{ShapeKey: []byte("sixteen byte key")})
	client, engine := r.stream(0)
	r.pass(engine, client, chunk(token("zebra")), chunk(finish)+lastChunk)
	x := r.only(capture.OK)
	if x.Request.Body != nil || x.Reply.Body != nil || !json.Valid(x.Request.Shape) || bytes.Contains(x.Request.Shape, []byte("zebra")) ||
		len(x.Reply.Events) != 1 || x.Usage.Input.Tokens != 7 {
		t.Errorf("recorded %+v", x)
	}
}

func TestReplyTooLargeToKeepIsStillRelayedWhole(t *testing.T) {
	var plain, packed bytes.Buffer
	for i := range 200_000 {
		plain.WriteString(token(fmt.Sprint(i * 7919)))
	}
	bomb, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = bomb.Write(bytes.Repeat([]byte(token("a")), 400_000))
	bomb.Close()
	for encoding, body := range map[string]string{"identity": plain.String(), "gzip": packed.String()} {
		r := start(t, Options{Buffer: 1 << 20, Upstream: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Content-Encoding", encoding)
			_, _ = io.WriteString(w, body)
		})})
		if got := r.call(r.dial(), post(chatPath, chatBody)); got != body {
			t.Errorf("%s: got %d of %d bytes", encoding, len(got), len(body))
		}
		r.awaitMetric("tokentape_records_partial_total 1")
		if exchanges, _ := r.recorded(); !exchanges[0].Lost.Times || exchanges[0].Reply.Size != int64(len(body)) {
			t.Errorf("%s: lost %+v of %d bytes", encoding, exchanges[0].Lost, exchanges[0].Reply.Size)
		}
	}
}

// busy returns a proxy that has seen a good stream and a refused request.
func busy(t *testing.T) *rig {
	r := start(t, Options{})
	client, engine := r.open(post(chatPath, chatBody))
	time.Sleep(25 * time.Millisecond)
	r.pass(engine, client, streamHead, chunk(token("a")))
	time.Sleep(25 * time.Millisecond)
	r.pass(engine, client, chunk(token("b")), chunk(finish)+lastChunk)
	client.Send("not HTTP\r\n")
	r.expectRefusal(client, http.StatusBadRequest, "invalid_request")
	r.awaitMetric("tokentape_records_written_total 1")
	return r
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	const labels = `gen_ai_operation_name="chat",gen_ai_request_model="m"`
	_, page := busy(t).admin("/metrics")
	for _, line := range []string{
		`gen_ai_server_time_to_first_token_seconds_bucket{` + labels + `,le="0.02"} 0`,
		`gen_ai_server_time_to_first_token_seconds_count{` + labels + `} 1`,
		`gen_ai_server_time_per_output_token_seconds_bucket{` + labels + `,le="0.01"} 0`,
		`gen_ai_server_time_per_output_token_seconds_count{` + labels + `} 1`,
		`gen_ai_server_request_duration_seconds_bucket{error_type="",` + labels + `,le="0.04"} 0`,
		`gen_ai_server_request_duration_seconds_count{error_type="",` + labels + `} 1`,
		`tokentape_tokens_total{` + labels + `,gen_ai_token_type="input"} 7`,
		`tokentape_tokens_total{` + labels + `,gen_ai_token_type="output"} 3`,
		`tokentape_cached_tokens_total{` + labels + `} 4`,
		`tokentape_proxy_errors_total{type="invalid_request"} 1`,
		`tokentape_streams_in_flight 0`,
		`tokentape_records_dropped_total 0`,
	} {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("the page lacks %s", line)
		}
	}
	if strings.Contains(page, "zebra") {
		t.Error("the page quotes the prompt")
	}
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	t.Parallel()
	check := exec.Command(testenv.Program(t, "promtool"), "check", "metrics")
	_, page := busy(t).admin("/metrics")
	check.Stdin = strings.NewReader(page)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestModelLabelsAreCapped(t *testing.T) {
	r := start(t, Options{Upstream: serve(t, func(w http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); !bytes.Contains(body, []byte("served")) {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, `{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`)
	})})
	client, sent := r.dial(), 0
	ask := func(count int, model string) {
		for i := range count {
			r.call(client, post(chatPath, fmt.Sprintf(`{"model":"%s%d"}`, model, i)))
		}
		sent += count
		r.awaitMetric(fmt.Sprint("tokentape_records_written_total ", sent))
	}
	ask(1, "\xff\\\"\\n")
	ask(2*maxModels, "made-up")
	ask(2*maxModels, "served")
	_, page := r.admin("/metrics")
	// One more for "other", which has two outcomes.
	if n := strings.Count(page, "\ntokentape_exchanges_total{"); n != maxModels+2 || !strings.Contains(page, `"served`) {
		t.Errorf("%d series in %.2000s", n, page)
	}
}

func TestPanicInRecordingIsADrop(t *testing.T) {
	r := start(t, Options{Upstream: serve(t, echo)})
	r.metrics.mu.Lock()
	r.metrics.models = nil // the next model's name is written to it
	r.metrics.mu.Unlock()
	client := r.dial()
	for range 3 {
		r.call(client, post(chatPath, chatBody))
	}
	r.awaitMetric("tokentape_records_dropped_total 3")
	if _, run := r.recorded(); run.Dropped != 3 || strings.Count(r.log.String(), "nil map") != 1 {
		t.Errorf("%d dropped, and the log is %s", run.Dropped, r.log.String())
	}
}

type panickingShipper struct{ capture.Shipper }

func (panickingShipper) Sealed() { panic("in the writer") }

func TestRecordingStartsAgainAfterAPanicInStoring(t *testing.T) {
	r := start(t, Options{Upstream: serve(t, echo), Shipper: panickingShipper{}, SealEvery: time.Millisecond})
	client := r.dial()
	r.call(client, post("/x", "a"))
	r.awaitMetric("tokentape_capture_failing 1")
	r.call(client, post("/x", "b"))
	r.awaitMetric("tokentape_records_written_total 2")
	if err := r.stop(); err == nil || strings.Count(r.log.String(), "in the writer") != 1 || !strings.Contains(r.log.String(), `"written":2,"dropped":0`) {
		t.Errorf("Close returned %v, and the log is %s", err, r.log.String())
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	engine := sockettest.Listen(t, nil).URL
	for _, o := range []Options{
		{Capture: t.TempDir()},
		{Upstream: engine},
		{Upstream: engine, Capture: t.TempDir(), Sample: 2},
		{Upstream: engine, Capture: t.TempDir(), Drain: -1},
	} {
		if p, err := New(o); err == nil {
			_ = p.Close()
			t.Errorf("%+v was accepted", o)
		}
	}
}

func TestModelWithControlCharactersGetsNoLabel(t *testing.T) {
	m := newMetrics()
	for _, model := range []string{"a\x1b[2J", "a\x7f", "a\u009b", "a\u202e", "a\r"} {
		if label := m.modelLabel(&capture.Exchange{Model: model}); label != otherLabel {
			t.Errorf("the label is %q", label)
		}
	}
}
