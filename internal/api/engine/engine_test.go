package engine

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func clientAt(t *testing.T, url string, header http.Header) *Client {
	c, err := New(url, header, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func serving(t *testing.T, h http.HandlerFunc) *Client {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return clientAt(t, s.URL+"/v1/", http.Header{"Authorization": {"Bearer key"}})
}

// answering serves the given text at each path, to a client with the key.
func answering(t *testing.T, answers map[string]string) *Client {
	return serving(t, func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := answers[r.URL.Path]; ok && r.Header.Get("Authorization") == "Bearer key" {
			fmt.Fprint(w, answer)
		} else {
			http.NotFound(w, r)
		}
	})
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func TestKind(t *testing.T) {
	owned := func(owner string) string { return `{"data":[{"id":"m","owned_by":"` + owner + `"}]}` }
	for want, answers := range map[dialect.Engine]map[string]string{
		dialect.VLLMEngine:    {"/v1/models": owned("vllm")},
		dialect.SGLangEngine:  {"/v1/models": owned("sglang")},
		dialect.TGIEngine:     {"/v1/models": owned("meta"), "/info": `{"router":"text-generation-router"}`},
		dialect.OllamaEngine:  {"/v1/models": owned("library"), "/api/version": `{"version":"0.9.0"}`},
		dialect.UnknownEngine: {"/v1/models": "<html>", "/info": "<html>", "/api/version": "<html>"},
	} {
		if got := answering(t, answers).Describe(t.Context()).Kind; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFirstModelExplainsItsFailure(t *testing.T) {
	_, err := answering(t, map[string]string{"/v1/models": `{"data":[]}`}).FirstModel(t.Context())
	wantError(t, err, "lists no model; name one with --model")
	_, err = serving(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }).FirstModel(t.Context())
	wantError(t, err, "OPENAI_API_KEY")
	_, err = serving(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) }).FirstModel(t.Context())
	wantError(t, err, "answered 302")
	addr, _ := testenv.Addr(t)
	_, err = clientAt(t, "http://"+addr, nil).FirstModel(t.Context())
	wantError(t, err, "cannot reach the engine")
}

func TestSideRoutesUnderAnotherVersion(t *testing.T) {
	for base, want := range map[string][2]string{
		"/team":          {"/team/v1/models", "/team/metrics"},
		"/api/v3":        {"/api/v3/models", "/api/metrics"},
		"/v1beta/openai": {"/v1beta/openai/models", "/metrics"},
	} {
		c := clientAt(t, "http://engine"+base, nil)
		if models, metrics := c.url("/v1/models"), c.url("/metrics"); models != "http://engine"+want[0] || metrics != "http://engine"+want[1] {
			t.Errorf("%s: got %s and %s", base, models, metrics)
		}
	}
}

func TestSilentEngineIsWaitedForOnce(t *testing.T) {
	for name, look := range map[string]func(*Client){
		"kind":     func(c *Client) { c.Describe(t.Context()) },
		"metrics":  func(c *Client) { _, _ = c.Meter(t.Context()) },
		"tokenize": func(c *Client) { _, _ = c.Tokenizer(t.Context(), "m") },
	} {
		var calls atomic.Int64
		c := serving(t, func(_ http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			_, _ = io.ReadAll(r.Body)
			<-r.Context().Done()
		}).AtMost(100 * time.Millisecond)
		if look(c); c.CacheCounters(t.Context()) != nil || calls.Load() > 1 {
			t.Errorf("%s: %d calls", name, calls.Load())
		}
	}
}

func TestWaitReady(t *testing.T) {
	var calls atomic.Int64
	c := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) <= 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	wantError(t, c.WaitReady(t.Context(), 0), "not ready")
	if err := c.WaitReady(t.Context(), time.Minute); err != nil || calls.Load() != 3 {
		t.Errorf("after %d calls: %v", calls.Load(), err)
	}
}

func TestTokenizerFindsEachForm(t *testing.T) {
	for _, form := range [][3]string{
		{"/tokenize", "prompt", `{"count":2,"tokens":[4,5]}`},
		{"/v1/tokenize", "prompt", `{"tokens":[4,5]}`},
		{"/tokenize", "inputs", `[{"id":4,"text":"a"},{"id":5,"text":"b"}]`},
	} {
		tokenizer, err := serving(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); r.URL.Path == form[0] && gjson.GetBytes(body, form[1]).Exists() {
				fmt.Fprint(w, form[2])
			} else {
				w.WriteHeader(http.StatusUnprocessableEntity)
			}
		}).Tokenizer(t.Context(), "m")
		if err != nil {
			t.Fatal(err)
		}
		if ids, err := tokenizer.Encode(t.Context(), "ab"); !slices.Equal(ids, []int{4, 5}) {
			t.Errorf("%v gives %v and %v", form, ids, err)
		}
	}
	_, err := answering(t, nil).Tokenizer(t.Context(), "m")
	wantError(t, err, "no tokenize route")
}

func TestResetCache(t *testing.T) {
	if _, err := answering(t, map[string]string{"/flush_cache": "Cache flushed."}).ResetCache(t.Context(), dialect.UnknownEngine); err != nil {
		t.Error(err)
	}
	_, err := answering(t, nil).ResetCache(t.Context(), dialect.VLLMEngine)
	wantError(t, err, "VLLM_SERVER_DEV_MODE=1")
	_, err = answering(t, map[string]string{"/reset_prefix_cache": `{"success":false}`}).ResetCache(t.Context(), dialect.VLLMEngine)
	wantError(t, err, "still in use")
}

func reading(t *testing.T, m *Meter) string {
	r, err := m.Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal([]*float64{r.Waiting, r.Running, r.KVUse, r.CacheHits})
	return string(text)
}

func TestMeterAddsCountsAndAveragesShares(t *testing.T) {
	var scrapes atomic.Int64
	m, err := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		n := min(2, scrapes.Add(1))
		fmt.Fprintf(w, `# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="a b}"} 3.0
# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="1"} 4.0
vllm:num_requests_running NaN
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.75
vllm:prefix_cache_hits_total %g
vllm:prefix_cache_queries_total %g`, 8e6+100*float64(n), 9e6+400*float64(n))
	}).Meter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"[7,null,0.5,0.25]", "[7,null,0.5,null]"} {
		if got := reading(t, m); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestMeterLooksPastJSON(t *testing.T) {
	m, err := answering(t, map[string]string{"/metrics": `[{"iter":1}]`, "/prometheus/metrics": "trtllm_kv_cache_hit_rate 0.5\n"}).Meter(t.Context())
	if err != nil || reading(t, m) != "[null,null,null,0.5]" {
		t.Errorf("error %v", err)
	}
	_, err = answering(t, map[string]string{"/metrics": "go_goroutines 8\n"}).Meter(t.Context())
	wantError(t, err, "no metric of a known engine")
}

func TestLlama(t *testing.T) {
	ctx, c := t.Context(), clientAt(t, testenv.Llama(t), nil)
	if model, err := c.FirstModel(ctx); model.ID != "tiny" || c.Describe(ctx).Kind != dialect.LlamaCppEngine {
		t.Errorf("the model is %q (%v) and the kind %q", model.ID, err, c.Describe(ctx).Kind)
	}
	tokenizer, err := c.Tokenizer(ctx, "tiny")
	if err != nil {
		t.Fatal(err)
	}
	ids, _ := tokenizer.Encode(ctx, "hello")
	if text, err := tokenizer.Decode(ctx, ids); !slices.Equal(ids, []int{376, 336, 388}) || text != "hello" {
		t.Errorf("got %v, %q and %v", ids, text, err)
	}
	m, err := c.Meter(ctx)
	if err != nil || !strings.HasPrefix(reading(t, m), "[0,0,") {
		t.Errorf("error %v", err)
	}
	_, err = c.ResetCache(ctx, dialect.LlamaCppEngine)
	wantError(t, err, "--slot-save-path")
}

func FuzzParseSeries(f *testing.F) {
	f.Add([]byte("# HELP a b\nvllm:num_requests_waiting{model=\"m\"} 1e3 17\n{\"a.b\",c=\"d\"} +Inf\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, _ := parseSeries(text)
		if _, err := json.Marshal(s); err != nil {
			t.Errorf("a value could not be stored: %v", err)
		}
	})
}
