package engine

import (
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
)

func TestCacheCounters(t *testing.T) {
	vllm, err := os.ReadFile("testdata/vllm-metrics.txt")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string][2]string{
		"vLLM":                {string(vllm), "&{22976 88339}"},
		"vLLM with no cache":  {"vllm:prefix_cache_hits_total 0\nvllm:prefix_cache_queries_total 0\nvllm:prompt_tokens_total 70", "&{0 70}"},
		"vLLM with connector": {"vllm:prefix_cache_hits_total 5\nvllm:prefix_cache_queries_total 70\nvllm:external_prefix_cache_hits_total 30", "&{35 70}"},
		"SGLang, just up":     {"sglang:num_running_reqs 0", "&{0 0}"},
		"SGLang": {`sglang:cached_tokens_total{cache_source="device",priority=""} 10
sglang:cached_tokens_total{cache_source="host",priority="1"} 5
sglang:prompt_tokens_total{priority=""} 40
sglang:prompt_tokens_total{priority="1"} 20`, "&{15 60}"},
		"llama.cpp": {"llamacpp:prompt_tokens_cached_total 3\nllamacpp:prompt_tokens_total 4", "&{3 7}"},
		"TGI":       {"tgi_queue_size 0", "<nil>"},
		"a gateway": {"<html>", "<nil>"},
	} {
		if got := fmt.Sprint(answering(t, map[string]string{"/metrics": c[0]}).CacheCounters(t.Context())); got != c[1] {
			t.Errorf("%s: got %s, want %s", name, got, c[1])
		}
	}
}

func TestMeterOnSGLang(t *testing.T) {
	var scrapes atomic.Int64
	m, err := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		n := min(2, scrapes.Add(1))
		fmt.Fprintf(w, `sglang:num_queue_reqs{dp_rank="0",priority=""} 5
sglang:num_queue_reqs{dp_rank="0",priority="1"} 2
sglang:num_queue_reqs{dp_rank="0",priority="None"} 3
sglang:num_queue_reqs{dp_rank="1",priority=""} 1
sglang:num_running_reqs{priority=""} 4
sglang:num_running_reqs{priority="1"} 4
sglang:token_usage{priority=""} 0.5
sglang:cache_hit_rate{priority=""} 0
sglang:cached_tokens_total %d
sglang:prompt_tokens_total %d`, 300*n, 400*n)
	}).Meter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"[6,4,0.5,0.75]", "[6,4,0.5,null]"} {
		if got := reading(t, m); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestMeterOnDynamo(t *testing.T) {
	for page, want := range map[string]string{
		"dynamo_frontend_queued_requests{model=\"m\"} 3\ndynamo_frontend_inflight_requests{model=\"m\"} 10": "[3,7,null,null]",
		"dynamo_frontend_awaiting_first_token_requests 1\ndynamo_frontend_active_requests 2":                "[1,1,null,null]",
		"dynamo_frontend_disconnected_clients 0":                                                            "[null,null,null,null]",
	} {
		m, err := answering(t, map[string]string{"/metrics": page}).Meter(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if got := reading(t, m); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
