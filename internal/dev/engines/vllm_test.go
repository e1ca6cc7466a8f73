package engines

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/load"
)

func TestVLLM(t *testing.T) {
	t.Setenv("VLLM_ENABLE_RESPONSES_API_STORE", "1")
	e := newTarget(t, testenv.VLLM(t, "--enable-prompt-tokens-details"))
	t.Run("listens only on loopback", func(t *testing.T) { checkLoopback(t, e.url) })
	t.Run("records each API", e.vllmRecords)
	t.Run("replays", e.vllmReplays)
	t.Run("salt fits a full context", e.vllmFullContext)
	t.Run("salt covers tools", e.vllmTools)
	t.Run("scale keeps the cached share", e.vllmScale)
	t.Run("stateful turns continue its replies", e.vllmStoring)
	t.Run("bench against the client", e.vllmBench)
}

// totals are the counts that both vLLM's /metrics and a summary have.
type totals struct{ requests, input, output, cached int }

func (r result) totals() totals {
	return totals{r.count("completed"), r.count("total_input_tokens"), r.count("total_output_tokens"), r.count("cached_tokens")}
}

func (a totals) minus(b totals) totals {
	return totals{a.requests - b.requests, a.input - b.input, a.output - b.output, a.cached - b.cached}
}

func (e target) vllmMetrics(t *testing.T) totals {
	t.Helper()
	resp, err := client.Get(e.url + "/metrics")
	sums := map[string]float64{}
	for line := range strings.Lines(string(readBody(t, resp, err))) {
		name, _, _ := strings.Cut(line, "{")
		if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " ")+1:]), 64); err == nil {
			sums[name] += value
		}
	}
	return totals{
		int(sums["vllm:request_success_total"]), int(sums["vllm:prompt_tokens_total"]),
		int(sums["vllm:generation_tokens_total"]), int(sums["vllm:prefix_cache_hits_total"]),
	}
}

// counted checks the totals of a run against the growth of vLLM's counters.
func (e target) counted(t *testing.T, run func() result) result {
	t.Helper()
	before := e.vllmMetrics(t)
	r := run()
	if engine := e.vllmMetrics(t).minus(before); engine != r.totals() {
		t.Errorf("the summary has %+v, and /metrics %+v", r.totals(), engine)
	}
	return r
}

// countedAfterTrial is for a run that adds fields, and so first tries one small
// request that is in no figure.
func (e target) countedAfterTrial(t *testing.T, run func() result) result {
	t.Helper()
	before := e.vllmMetrics(t)
	r := run()
	trial := e.vllmMetrics(t).minus(before).minus(r.totals())
	if trial.requests != 1 || trial.output != load.TrialCap || trial.input < 1 || trial.input > 40 || trial.cached != 0 {
		t.Errorf("the summary has %+v, and /metrics %+v more", r.totals(), trial)
	}
	return r
}

var withUsage = object{"include_usage": true}

func (e target) vllmRecords(t *testing.T) {
	var calls []call
	recorded := e.counted(t, func() result {
		return e.record(t, func(url string) {
			system := strings.Repeat("Answer in a few words. ", 10)
			calls = []call{
				post(t, url+"/v1/chat/completions", object{"messages": chat(system, "Rivers?"), "max_tokens": 12, "stream": true, "stream_options": withUsage}),
				post(t, url+"/v1/chat/completions", object{"messages": chat(system, "Hills?"), "max_completion_tokens": 7}),
				post(t, url+"/v1/completions", object{"prompt": "Once upon a time", "max_tokens": 9, "stream": true, "stream_options": withUsage}),
				post(t, url+"/v1/completions", object{"prompt": []int{100, 200, 300}, "max_tokens": 5}),
				post(t, url+"/v1/responses", object{"input": "Trees?", "max_output_tokens": 19}),
			}
		})
	})
	checkRecorded(t, recorded, calls)
	if recorded.count("cached_tokens") == 0 {
		t.Error("the second chat found nothing of the first in the cache")
	}
}

// endsEarly makes Qwen's end token likely, as random weights would never choose it.
// Lengths then differ from run to run.
var endsEarly = object{"151645": 10.5}

func (e target) vllmReplays(t *testing.T) {
	const requests = 12
	production := e.counted(t, func() result {
		return e.record(t, func(url string) {
			// About half of each prompt is shared with the others.
			system := strings.Repeat("You are a careful guide. ", 30)
			for i := range requests {
				post(t, url+"/tokenize", object{"prompt": system})
				post(t, url+"/v1/chat/completions", object{
					"messages":   chat(system, strings.Repeat(fmt.Sprintf("Tell me about place %c. ", 'A'+i), 30)),
					"max_tokens": 40, "min_tokens": 2, "logit_bias": endsEarly, "stream": true, "stream_options": withUsage,
				})
			}
		})
	})
	cold := production.summary.Get("cached_share").Float()
	if cold < 0.3 || cold > 0.6 {
		t.Fatalf("production's cached share is %.2f", cold)
	}

	t.Run("as recorded", func(t *testing.T) {
		replayed := e.counted(t, func() result { return e.replay(t, production) })
		if same := sameLengths(production, replayed); same == requests {
			t.Error("the lengths are the same without --pin-output, so they cannot show that it works")
		}
		// Production also counted tokens, which is no inference.
		compared := e.json(t, "compare", production.dir, replayed.dir)
		if got := compared.Get("[base.requests,new.requests,pairs.requests]").Raw; got != "[12,12,12]" {
			t.Errorf("compared %s requests: %s", got, compared.Get("reason"))
		}
	})
	// Each follows a run of the same prompts, so the cache is warm.
	for _, test := range []struct {
		cache       string
		least, most float64
	}{{"keep", 0.9, 1}, {"salt", cold - 0.04, cold + 0.04}, {"reset", cold, cold}} {
		t.Run("pinned with --cache "+test.cache, func(t *testing.T) {
			replayed := e.countedAfterTrial(t, func() result { return e.replay(t, production, "--pin-output", "--cache", test.cache) })
			if same, obeyed := sameLengths(production, replayed), replayed.count("pinned.obeyed"); same != requests || obeyed != requests {
				t.Errorf("of %d lengths, %d are the recorded ones and %d are said to be", requests, same, obeyed)
			}
			share := replayed.summary.Get("cached_share").Float()
			t.Logf("cached share %.3f; production's was %.3f", share, cold)
			if share < test.least || share > test.most {
				t.Errorf("want a cached share of %.3f to %.3f", test.least, test.most)
			}
		})
	}
}
