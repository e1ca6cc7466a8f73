package engine

import (
	"context"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// countersTimeout is short because every run reads the counters unasked.
const countersTimeout = 3 * time.Second

// CacheCounters returns what the engine's prefix cache has counted since it
// started, or nil if it does not say.
func (c *Client) CacheCounters(ctx context.Context) *capture.CacheCounters {
	if c.silent.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, countersTimeout)
	defer cancel()
	s, err := c.series(ctx, "/metrics")
	if err != nil {
		return nil
	}
	return s.cacheCounters()
}

func (s series) cacheCounters() *capture.CacheCounters {
	count := func(names ...string) int64 {
		total, _ := s.first(names)
		return int64(total)
	}
	switch queries := []string{"vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"}; {
	case s.sum(queries...) != nil:
		// A KV connector is asked for what the engine's own cache lacked.
		cached := count("vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total") + count("vllm:external_prefix_cache_hits_total")
		if count(queries...) == 0 { // prefix caching is off
			return &capture.CacheCounters{Cached: cached, Prompt: count("vllm:prompt_tokens_total")}
		}
		return &capture.CacheCounters{Cached: cached, Prompt: count(queries...)}
	case s.hasPrefix("sglang:"):
		// Each of these appears only once it is above zero. The gauge
		// sglang:cache_hit_rate is of no use: every decode step sets it to 0.
		return &capture.CacheCounters{Cached: count("sglang:cached_tokens_total"), Prompt: count("sglang:prompt_tokens_total")}
	case s.sum("llamacpp:prompt_tokens_cached_total") != nil:
		// llama.cpp's prompt counter leaves out the cached tokens.
		cached := count("llamacpp:prompt_tokens_cached_total")
		return &capture.CacheCounters{Cached: cached, Prompt: cached + count("llamacpp:prompt_tokens_total")}
	}
	return nil
}
