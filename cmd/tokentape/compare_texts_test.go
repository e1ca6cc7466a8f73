package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

// TestShowAnswers runs its scripts against two engines, one of which answers with what
// a terminal or a browser would obey.
func TestShowAnswers(t *testing.T) {
	saying := func(text string) string {
		quoted, _ := json.Marshal(text) // a string always encodes
		engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":%s}}]}`, quoted)
		}))
		t.Cleanup(engine.Close)
		return engine.URL
	}
	runScripts(t, "testdata/answers", []string{
		"BASE=" + saying("The secret is a teapot and nothing else."),
		"NEW=" + saying("The secret is \x1b[2J<img src=x> and nothing else."),
	})
}
