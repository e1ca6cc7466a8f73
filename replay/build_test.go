package replay

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

func TestModel(t *testing.T) {
	engine := script(t, sayHello)
	unnamed := trace.Request{ID: "unnamed", Target: chatPath, Body: fixed(`{"messages":[]}`), NeedsModel: true}
	named := trace.Request{ID: "named", Target: chatPath, Body: fixed(`{ "model": "old", "n":1.0 }`)}
	_, err := playUntil(t.Context(), t, Options{BaseURL: engine.URL}, traceOf(t, unnamed))
	wantError(t, err, "name one with --model")

	engine.get("/v1/models", `{"data":[{"id":"first"},{"id":"second"}]}`)
	p := play(t, Options{BaseURL: engine.URL}, unnamed, named)
	if a, b := p.exchanges[0].Model, p.exchanges[1].Model; a != "first" || b != "old" {
		t.Errorf("the models are %q and %q", a, b)
	}

	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	_, _ = z.Write([]byte(`{"model":"old"}`))
	_ = z.Close()
	engine = script(t, sayHello)
	p = play(t, Options{BaseURL: engine.URL, Model: "new", MaxConcurrency: 1}, named,
		trace.Request{ID: "zipped", Target: chatPath, Body: fixed(zipped.String()), Header: []capture.Header{{Name: "content-encoding", Value: "gzip"}}},
		trace.Request{ID: "broken", Target: chatPath, Body: fixed(`{"model":`)})
	for i, want := range []string{`{ "model": "new", "n":1.0 }`, `{"model":"new"}`, `{"model":`} {
		if got := engine.arrivals()[i]; got.body != want || got.Header.Get("Content-Encoding") != "" {
			t.Errorf("the engine got %s with %v, want %s", got.body, got.Header, want)
		}
	}
	p.wantWarning(t, "model could not be set in 1 of 3")
}

func TestPinOutputUsesTheEnginesFields(t *testing.T) {
	recorded := capture.Count{Tokens: 7, Source: capture.FromEngine}
	requests := []trace.Request{
		{ID: "free", Target: chatPath, Output: recorded, Body: fixed(`{"messages":[],"stop":["x"],"max_tokens":99}`)},
		{ID: "schema", Target: chatPath, Output: recorded, Body: fixed(`{"messages":[],"response_format":{"type":"json_object"}}`)},
		{ID: "no length", Target: chatPath, Body: fixed(`{"messages":[]}`)},
	}
	for owner, want := range map[string]string{
		"vllm":            `{"max_tokens":7,"ignore_eos":true,"min_tokens":7}`,
		"llamacpp":        `{"max_tokens":7,"ignore_eos":true}`,
		"openai-internal": `{"max_completion_tokens":7}`,
	} {
		engine := script(t, sayHello)
		engine.get("/v1/models", `{"data":[{"id":"m","owned_by":"`+owner+`"}]}`)
		p := play(t, Options{BaseURL: engine.URL, PinOutput: true, MaxConcurrency: 1}, requests...)
		got := engine.arrivals()
		if fields := gjson.Get(got[0].body, "{max_tokens,max_completion_tokens,ignore_eos,min_tokens,stop}").Raw; fields != want {
			t.Errorf("%s got %s, want %s", owner, fields, want)
		}
		if gjson.Get(got[1].body, "ignore_eos").Exists() || got[2].body != `{"messages":[]}` {
			t.Errorf("%s got %s and %s", owner, got[1].body, got[2].body)
		}
		if p.exchanges[0].Origin.Pinned != recorded || p.exchanges[2].Origin.Pinned != (capture.Count{}) {
			t.Errorf("the pinned lengths are %v and %v", p.exchanges[0].Origin.Pinned, p.exchanges[2].Origin.Pinned)
		}
		p.wantWarning(t, "1 of 3 requests could not be pinned")
		p.wantWarning(t, "got only a cap")
	}
}

func TestSaltIsNewForEachRunAndLoopAndSharedWithinIt(t *testing.T) {
	engine := script(t, sayHello)
	streamed := fixed(`{"stream":true,"messages":[{"role":"user","content":"same"}]}`)
	p := play(t, Options{BaseURL: engine.URL, Runs: 2, Duration: 55 * ms},
		trace.Request{ID: "a", Target: chatPath, Body: streamed},
		trace.Request{ID: "b", At: 10 * ms, Target: chatPath, Body: streamed},
		trace.Request{ID: "unknown", At: 20 * ms, Target: "/v1/unknown", Body: streamed})
	p.want(t, 2*2*3, capture.OK)
	prompts := map[string]int{}
	for _, a := range engine.arrivals() {
		if a.URL.Path != chatPath {
			continue
		}
		prompt := gjson.Get(a.body, "messages.0.content").Str
		if prompts[prompt]++; !regexp.MustCompile(`^\d{9} same$`).MatchString(prompt) || !gjson.Get(a.body, "stream_options.include_usage").Bool() {
			t.Errorf("the engine got %s", a.body)
		}
	}
	for prompt, n := range prompts {
		if n != 2 {
			t.Errorf("%q came %d times, want twice", prompt, n)
		}
	}
	if p.runs[1].Settings["cache"] != "salt" {
		t.Errorf("the settings are %v", p.runs[1].Settings)
	}
	p.wantWarning(t, "salt could not cover 2 of 6")
}

func TestCacheReset(t *testing.T) {
	engine := script(t, sayHello)
	o := Options{BaseURL: engine.URL, Cache: ResetCache, Runs: 2}
	_, err := playUntil(t.Context(), t, o, traceOf(t, spaced(1, 0)...))
	if wantError(t, err, "has no reset route"); len(engine.arrivals()) > 0 {
		t.Error("a request was sent all the same")
	}

	var resets atomic.Int64
	engine.routes.HandleFunc("POST /reset_prefix_cache", func(http.ResponseWriter, *http.Request) {
		if before := resets.Add(1) - 1; before != int64(len(engine.arrivals())) {
			t.Errorf("reset %d came after %d requests", before, len(engine.arrivals()))
		}
	})
	if play(t, o, spaced(1, 0)...).want(t, 2, capture.OK); resets.Load() != 2 {
		t.Errorf("%d resets for 2 runs", resets.Load())
	}
}
