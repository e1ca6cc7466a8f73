package engines

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// briefReplies returns a folder for --generation-config in which every other token
// ends a reply. Responses has no logit_bias to do that with.
func briefReplies(t *testing.T) string {
	var ends []int
	for token := 0; token < 151_000; token += 2 {
		ends = append(ends, token)
	}
	dir := t.TempDir()
	config, err := json.Marshal(object{"eos_token_id": ends})
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "generation_config.json"), config, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// By default, vLLM's replies say nothing of its cache.
func TestVLLMWithoutCachedTokens(t *testing.T) {
	e := newTarget(t, testenv.VLLM(t, "--generation-config", briefReplies(t)))

	t.Run("a warm cache is found in its counters", func(t *testing.T) {
		production := e.record(t, func(url string) {
			for _, word := range []string{" river", " hill", " lake"} {
				post(t, url+"/v1/completions", object{"prompt": strings.Repeat(word, 200), "max_tokens": 2})
			}
		})
		before := e.vllmMetrics(t)
		replayed := e.replay(t, production)
		engine := e.vllmMetrics(t).minus(before)
		got, want := replayed.summary.Get("cached_share").Float(), float64(engine.cached)/float64(engine.input)
		if want < 0.9 || math.Abs(got-want) > 1e-3 || !strings.Contains(replayed.warnings(), "--cache salt") {
			t.Errorf("the cached share is %.3f, and %.3f by /metrics; warnings: %s", got, want, replayed.warnings())
		}
		if salted := e.replay(t, production, "--cache", "salt").summary.Get("cached_share"); salted.Raw != "0" {
			t.Errorf("salted, the cached share is %s", salted.Raw)
		}
	})

	t.Run("stateful turns get their history", func(t *testing.T) { e.checkRebuilt(t, "refuses the id of its own reply") })

	t.Run("ignore_eos works on chat and not on Responses", func(t *testing.T) {
		replay := func(path string, body object) result {
			return e.replay(t, e.record(t, func(url string) { post(t, url+path, body) }), "--pin-output")
		}
		pinned := replay("/v1/chat/completions", object{"messages": chat("Be brief.", "Trees?"), "max_tokens": 30, "ignore_eos": true})
		if pinned.count("total_output_tokens") != 30 || strings.Contains(pinned.warnings(), "ignore_eos") {
			t.Errorf("chat: %+v; warnings: %s", pinned.totals(), pinned.warnings())
		}
		ignored := replay("/v1/responses", object{"input": "Trees?", "max_output_tokens": 30, "ignore_eos": true})
		if ignored.count("total_output_tokens") >= 30 || !strings.Contains(ignored.warnings(), "ignores ignore_eos") {
			t.Errorf("Responses: %+v; warnings: %s", ignored.totals(), ignored.warnings())
		}
	})
}
