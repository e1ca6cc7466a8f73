package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
)

// withoutCachedTokens hides that count, as vLLM and SGLang do by default.
type withoutCachedTokens struct{ http.ResponseWriter }

func (w withoutCachedTokens) Write(p []byte) (int, error) {
	return w.ResponseWriter.Write(bytes.ReplaceAll(p, []byte("cached_tokens"), []byte("unused_number")))
}

func (w withoutCachedTokens) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func TestCachedShareFromTheEnginesCounters(t *testing.T) {
	simulated := sim.New(sim.Options{})
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		simulated.ServeHTTP(withoutCachedTokens{w}, r)
	}))
	t.Cleanup(engine.Close)
	runScripts(t, "testdata/counters", []string{"ENGINE=" + engine.URL})
}
