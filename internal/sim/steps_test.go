package sim

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/analysis/steps"
)

func streamOf(word string, input, output int) string {
	return fmt.Sprintf(`{"prompt":%q,"max_tokens":%d,"stream":true}`, strings.Repeat(word+" ", input), output)
}

func wantMetrics(t *testing.T, e *Engine, lines ...string) {
	t.Helper()
	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range lines {
		if !strings.Contains(w.Body.String(), "vllm:"+line+"\n") {
			t.Errorf("no %q in:\n%s", line, w.Body)
		}
	}
}

func TestAProfilesRequestsShareItsSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{Profile: &steps.Profile{Costs: steps.Costs{Step: 10, Stream: 1, Prompt: 0.5, Request: 2}, BatchTokens: steps.Limit{Value: 101}}})
		var first *timedReply
		var wg sync.WaitGroup
		wg.Go(func() { first = post(t.Context(), e, "/v1/completions", streamOf("a", 20, 5)) })
		time.Sleep(25 * ms)
		second := post(t.Context(), e, "/v1/completions", streamOf("b", 150, 2))
		wg.Wait()
		// The long prompt takes two steps, and the first stream waits for both.
		if got, want := fmt.Sprint(first.times, second.times), "[22ms 33ms 94ms 130ms 142ms] [105ms 117ms]"; got != want {
			t.Errorf("frames at %s, want %s", got, want)
		}
		embedding := post(t.Context(), e, "/v1/embeddings", `{"input":"a b c d"}`)
		if embedding.times[0] != 14*ms {
			t.Errorf("an embedding took %v, want 14ms", embedding.times)
		}
	})
}

func TestAProfilesCacheHasItsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{Profile: &steps.Profile{Costs: steps.Costs{Step: 10, Prompt: 1}, CacheTokens: steps.Limit{Value: 64}}})
		var got []string
		for i, word := range []string{"a", "a", "b", "a", "a"} {
			if i == 4 {
				post(t.Context(), e, "/reset_prefix_cache", "")
			}
			r := post(t.Context(), e, "/v1/completions", fmt.Sprintf(`{"prompt":%q,"max_tokens":2}`, strings.Repeat(word+" ", 50)))
			got = append(got, fmt.Sprint(gjson.Get(r.writes[0], "usage.prompt_tokens_details.cached_tokens"), r.times))
		}
		if got, want := strings.Join(got, " "), "0 [70ms] 48 [22ms] 0 [70ms] 16 [54ms] 0 [70ms]"; got != want {
			t.Errorf("cached tokens and times: %s, want %s", got, want)
		}
		wantMetrics(t, e, "prefix_cache_hits_total 64", "prefix_cache_queries_total 250")
	})
}

func TestAClientThatLeavesFreesAProfilesSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{Profile: &steps.Profile{Costs: steps.Costs{Step: 10}, Slots: steps.Limit{Value: 1}, CacheTokens: steps.Limit{Value: 100}}})
		ctx, leave := context.WithCancel(t.Context())
		var second *timedReply
		var wg sync.WaitGroup
		wg.Go(func() { post(ctx, e, "/v1/completions", streamOf("a", 20, 1000)) })
		synctest.Wait()
		wg.Go(func() { second = post(t.Context(), e, "/v1/completions", streamOf("b", 1, 1)) })
		time.Sleep(25 * ms)
		wantMetrics(t, e, "num_requests_running 1", "num_requests_waiting 1", "kv_cache_usage_perc 0.22")
		leave()
		if wg.Wait(); second.times[0] != 40*ms {
			t.Errorf("the second request's token came at %v, want 40ms", second.times)
		}
		wantMetrics(t, e, "num_requests_running 0", "kv_cache_usage_perc 0")
	})
}

func TestAProfileCanPutSeveralTokensInAFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{Profile: &steps.Profile{Costs: steps.Costs{Step: 10}, TokensPerFrame: 2.5}})
		var words []int
		for _, frame := range post(t.Context(), e, "/v1/completions", streamOf("a", 1, 7)).writes {
			words = append(words, len(strings.Fields(gjson.Get(strings.TrimPrefix(frame, "data: "), "choices.0.text").Str)))
		}
		if got, want := fmt.Sprint(words), "[1 2 3 1]"; got != want {
			t.Errorf("frames of %s words, want %s", got, want)
		}
	})
}
