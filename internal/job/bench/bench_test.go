package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
	"github.com/tokentape/tokentape/replay/trace"
)

const smallTokenizer = "../../api/tokenizer/testdata/bytelevel"

func TestMain(m *testing.M) {
	// Only a test that starts a Hub of its own may reach one.
	if err := os.Setenv("HF_HUB_OFFLINE", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func options(d Data, count int) Options {
	d.MaxSeconds = math.Inf(1)
	return Options{
		Backend: dialect.CompletionsBackend, Endpoint: "/v1/completions", Model: "org/model", Tokenizer: smallTokenizer,
		Data: d, NumPrompts: count, Arrivals: arrival.Pattern{Rate: math.Inf(1), Burstiness: 1},
		Notef: func(string, ...any) {},
	}
}

func listen(o *Options) *strings.Builder {
	var notes strings.Builder
	o.Notef = func(format string, args ...any) { fmt.Fprintf(&notes, format+"\n", args...) }
	return &notes
}

func wantNotes(t *testing.T, notes string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(notes, want) {
			t.Errorf("no %q in:\n%s", want, notes)
		}
	}
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func prepare(t *testing.T, client *engine.Client, o Options) *Benchmark {
	t.Helper()
	b, err := newBenchmark(t.Context(), client, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.close(t.Context()) })
	return b
}

type builtRequest struct {
	*trace.Request
	body gjson.Result
}

func requests(t *testing.T, b *Benchmark) (list []builtRequest) {
	t.Helper()
	for r, err := range b.Trace.Requests() {
		if err != nil {
			t.Fatal(err)
		}
		body, err := r.Body.Bytes()
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, builtRequest{r, gjson.ParseBytes(body)})
	}
	return list
}

// field returns the value at a gjson path in each body, joined by "|".
func field(t *testing.T, b *Benchmark, path string) string {
	t.Helper()
	var values []string
	for _, r := range requests(t, b) {
		values = append(values, r.body.Get(path).String())
	}
	return strings.Join(values, "|")
}

// serve points o at an engine.
func serve(t *testing.T, o *Options, handler http.HandlerFunc) *engine.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	o.Replay.BaseURL, o.Replay.Out = server.URL, t.TempDir()
	client, err := engine.New(server.URL, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// runeRoutes is an engine whose tokens are characters, and which lists one model.
func runeRoutes(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Prompt string
		Tokens []rune
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	_ = json.NewEncoder(w).Encode(map[string]any{
		"tokens": []rune(body.Prompt), "prompt": string(body.Tokens),
		"data": []map[string]string{{"id": "alias", "root": "org/loaded"}},
	})
}

func TestTokenizerFallbacks(t *testing.T) {
	small, err := os.ReadFile(smallTokenizer + "/tokenizer.json")
	if err != nil {
		t.Fatal(err)
	}
	h := hubtest.New(t)
	h.Setenv(t)
	h.AddModel("org/loaded", hubtest.Repo{Files: map[string][]byte{"tokenizer.json": small}})
	h.AddModel("org/gated", hubtest.Repo{Gated: true})
	// The small tokenizer has a token for each of these words.
	chat := write(t, "chat.json", `[{"conversations":[{"from":"human","value":"We the the the"},{"from":"gpt","value":"We the the the the"}]}]`)
	for _, c := range []struct {
		model   string
		handler http.HandlerFunc
		want    [2]int
		source  capture.CountSource
		says    string
	}{
		{"", runeRoutes, [2]int{4, 5}, capture.FromTokenizer, "Model: alias"},
		{"org/gated", runeRoutes, [2]int{14, 18}, capture.FromTokenizer, "engine's tokenize route"},
		{"org/gated", http.NotFound, [2]int{4, 5}, capture.Estimated, "are estimates"},
	} {
		o := shareGPTOptions(chat, "", 1, 0)
		o.Model = c.model
		notes := listen(&o)
		b := prepare(t, serve(t, &o, c.handler), o)
		if got := lengths(t, b)[0]; got != c.want || requests(t, b)[0].Input.Source != c.source {
			t.Errorf("%s: got %v, want %v from the %s", c.says, got, c.want, c.source)
		}
		wantNotes(t, notes.String()+strings.Join(b.Trace.Warnings(), "\n"), c.says)
		if c.model == "" && (b.Model != "org/loaded" || b.Tokenizer != "org/loaded" || field(t, b, "model") != "alias") {
			t.Errorf("the model is %s, the tokenizer %s, and the body names %s", b.Model, b.Tokenizer, field(t, b, "model"))
		}
	}
	if _, err := newBenchmark(t.Context(), nil, shareGPTOptions(chat, "org/gated", 1, 0)); err == nil || !strings.Contains(err.Error(), "gated") {
		t.Errorf("a tokenizer that was asked for must not be replaced; got %v", err)
	}
}

func TestGeneratedPromptsAreSizedByTheEnginesRoute(t *testing.T) {
	o := options(Data{Dataset: PrefixRepetition, InputLen: 30, PrefixLen: 20, Prefixes: 2}, 7)
	o.Tokenizer, o.SkipTokenizer = "", true
	prefixes, suffixes := map[string]int{}, map[string]int{}
	for _, r := range requests(t, prepare(t, serve(t, &o, runeRoutes), o)) {
		text := r.body.Get("prompt").Str
		if len(text) != 50 || r.Input.Tokens != 50 || r.body.Get("ignore_eos").Exists() {
			t.Fatalf("%s is counted as %d", r.body, r.Input.Tokens)
		}
		prefixes[text[:20]]++
		suffixes[text[20:]]++
	}
	if len(prefixes) != 2 || len(suffixes) != 6 {
		t.Errorf("the prefixes are %v and the suffixes %v", prefixes, suffixes)
	}
}

func TestBatchesForEmbeddingsAndRerank(t *testing.T) {
	o := options(Data{Dataset: Random, InputLen: 20, BatchSize: 2}, 5)
	o.Tokenizer, o.SkipTokenizer = "", true
	client := serve(t, &o, runeRoutes)
	for api, path := range map[dialect.Backend]string{dialect.EmbeddingsBackend: "input.#", dialect.RerankBackend: "documents.#"} {
		o.Backend = api
		b := prepare(t, client, o)
		if got := field(t, b, path); got != "2|2|1" || requests(t, b)[0].Input.Tokens != 40 || field(t, b, "ignore_eos") != "||" {
			t.Errorf("%s: the batches are %s, and the first is %+v", api, got, requests(t, b)[0].Request)
		}
	}
}

func TestLoRAsShareTheRequests(t *testing.T) {
	o := options(Data{Dataset: Random, InputLen: 4}, 5)
	o.LoRAs, o.LoRAInTurn = []string{"a", "b"}, true
	if got := field(t, prepare(t, nil, o), "model"); got != "a|b|a|b|a" {
		t.Errorf("in turn: %s", got)
	}
	o.LoRAInTurn, o.NumPrompts = false, 200
	got := field(t, prepare(t, nil, o), "model")
	if n := strings.Count(got, "a"); n < 70 || n > 130 || !strings.Contains(got, "a|a") {
		t.Errorf("at random: %s", got)
	}
}

var trialPrompt = regexp.MustCompile(`^[0-9a-f]{12} (Reply|Count) .*`)

func TestOrderOfARun(t *testing.T) {
	o := options(Data{Dataset: Custom, SkipTemplate: true, OutputLen: 2, Path: write(t, "p.jsonl", `{"prompt":"one"}{"prompt":"two"}`)}, 2)
	o.NoShuffle, o.ReadyWithin, o.Warmups, o.Profile, o.RequestIDPrefix = true, time.Minute, 2, true, "id-"
	o.Replay.MaxConcurrency, o.Replay.Header = 1, http.Header{"X-Request-Id": {"mine"}}
	var mu sync.Mutex
	var seen []string
	simulated := sim.New(sim.Options{})
	b := prepare(t, serve(t, &o, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		if r.Method == http.MethodPost {
			seen = append(seen, strings.TrimSpace(fmt.Sprintln(r.URL.Path, trialPrompt.ReplaceAllString(gjson.GetBytes(body, "prompt").Str, "trial"), r.Header.Get("X-Request-Id"))))
		}
		loading := len(seen) == 1 || len(seen) == 2
		mu.Unlock()
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if loading {
			http.Error(w, "loading", http.StatusServiceUnavailable)
		} else if !strings.HasSuffix(r.URL.Path, "_profile") {
			simulated.ServeHTTP(w, r)
		}
	}), o)
	if err := b.warm(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := b.send(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := b.close(t.Context()); err != nil {
		t.Fatal(err)
	}
	// The trial and the test request fail once. Two warm-ups follow them.
	const trial, first = "/v1/completions trial", "/v1/completions one"
	want := []string{trial, first, trial, first, first, first, "/start_profile", "/v1/completions one id-0", "/v1/completions two id-1", "/stop_profile"}
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(seen, want) {
		t.Errorf(" got %q\nwant %q", seen, want)
	}
}

func TestUnheededLengthsAreWarnedOf(t *testing.T) {
	for _, c := range []struct {
		asked     int
		ignoreEOS bool
		warnings  int
	}{{3, true, 0}, {5, false, 0}, {5, true, 1}, {1, false, 1}} {
		o := options(Data{Dataset: Custom, SkipTemplate: true, OutputLen: c.asked, Path: write(t, "p.jsonl", `{"prompt":"one"}`)}, 2)
		o.IgnoreEOS = c.ignoreEOS
		b := prepare(t, serve(t, &o, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"choices":[{"text":"a b c","finish_reason":"stop"}],"usage":{"completion_tokens":3}}`)
		}), o)
		runs, err := b.send(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		all := strings.Join(append(b.caps.warnings(), runs[0].Warnings...), "\n")
		if strings.Count(all, "other work") != c.warnings {
			t.Errorf("%+v: got %q", c, all)
		}
	}
}

func TestFieldsThatTheEngineRefusesOrIgnoresAreReplaced(t *testing.T) {
	for backend, c := range map[dialect.Backend]struct{ want, says string }{
		dialect.CompletionsBackend: {`{"max_tokens":4,"top_k":1}`, "refuses repetition_penalty and ignore_eos in completions"},
		dialect.ChatBackend:        {`{"max_tokens":4,"top_k":1}`, "ignores max_completion_tokens in chat requests, so max_tokens"},
	} {
		o := options(Data{Dataset: Random, InputLen: 4, OutputLen: 4}, 1)
		o.Backend, o.Endpoint, o.Fields = backend, backend.Dialect().Path(), []dialect.Field{{Name: "top_k", Value: []byte("1")}}
		var last atomic.Value
		// This is how transformers serve behaves.
		b := prepare(t, serve(t, &o, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			last.Store(gjson.GetBytes(body, "{max_tokens,max_completion_tokens,ignore_eos,repetition_penalty,top_k}").Raw)
			if unknown := gjson.GetBytes(body, "{ignore_eos,repetition_penalty}|@keys"); len(unknown.Array()) > 0 {
				http.Error(w, "Unexpected fields in the request: "+unknown.Raw, http.StatusUnprocessableEntity)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"choices":[{"text":"a","finish_reason":"length"}],"usage":{"completion_tokens":%d}}`, cmp.Or(gjson.GetBytes(body, "max_tokens").Int(), 200))
		}), o)
		runs, err := b.send(t.Context())
		if err != nil || last.Load() != c.want {
			t.Fatalf("%s: the engine got %s (%v), want %s", backend, last.Load(), err, c.want)
		}
		wantNotes(t, strings.Join(runs[0].Warnings, "\n"), c.says)
	}
}

func TestIgnoreEOSCanBeLeftOutOfRandom(t *testing.T) {
	disabled, removed := options(Data{Dataset: Random, InputLen: 4}, 1), options(Data{Dataset: Random, InputLen: 4}, 1)
	disabled.HonourEOS = true
	removed.Fields, _ = dialect.ParseFields([]byte(`{"ignore_eos":null}`))
	for _, o := range []Options{disabled, removed} {
		if b := prepare(t, nil, o); requests(t, b)[0].body.Get("ignore_eos").Exists() || b.caps != nil {
			t.Errorf("got %s", requests(t, b)[0].body)
		}
	}
}

func TestDetailsHaveTheTextsOfEncodedReplies(t *testing.T) {
	o := options(Data{Dataset: Custom, SkipTemplate: true, Path: write(t, "p.jsonl", `{"prompt":"one"}`)}, 2)
	b := prepare(t, serve(t, &o, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		fmt.Fprint(z, `data: {"choices":[{"text":"a b c","finish_reason":"stop"}]}`+"\n\n")
		z.Close()
	}), o)
	runs, err := b.send(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	details, err := b.Details(runs[0], false)
	if got, _ := render.Object(details).MarshalJSON(); err != nil || !strings.Contains(string(got), `"generated_texts":["a b c","a b c"]`) {
		t.Errorf("got %s, %v", got, err)
	}
}
