package engine

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tokentape/tokentape/capture"
)

// A Meter reads an engine's Prometheus metrics, from one goroutine.
type Meter struct {
	client        *Client
	route         string
	hits, queries float64
	primed        bool
}

// Meter finds the engine's metrics, or says how to turn them on.
func (c *Client) Meter(ctx context.Context) (*Meter, error) {
	var first error
	// TensorRT-LLM serves JSON at /metrics.
	for _, route := range []string{"/metrics", "/prometheus/metrics"} {
		m := &Meter{client: c, route: route}
		_, err := m.Read(ctx)
		if err == nil {
			return m, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, fmt.Errorf("reading the engine's metrics: %w (SGLang needs --enable-metrics, llama.cpp --metrics; Ollama has none)", first)
}

// Read takes one sample, and leaves its time to the caller. Where the engine has only
// counters of its cache, CacheHits covers the time since the sample before.
func (m *Meter) Read(ctx context.Context) (capture.EngineSample, error) {
	text, err := m.client.get(ctx, m.route)
	if err != nil {
		return capture.EngineSample{}, err
	}
	s, err := parseSeries(text)
	if err != nil {
		return capture.EngineSample{}, fmt.Errorf("%s is not Prometheus text", m.route)
	}
	r := capture.EngineSample{
		Waiting:   s.sum("vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting", "tgi_queue_size", "llamacpp:requests_deferred"),
		Running:   s.sum("vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running", "tgi_batch_current_size", "llamacpp:requests_processing"),
		KVUse:     s.mean("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "trtllm_kv_cache_utilization", "llamacpp:kv_cache_usage_ratio"),
		CacheHits: s.mean("sglang:cache_hit_rate", "trtllm_kv_cache_hit_rate"),
	}
	if r == (capture.EngineSample{}) {
		return r, fmt.Errorf("%s holds no metric of a known engine", m.route)
	}
	if hits, queries, ok := s.cacheCounters(); ok {
		if m.primed && queries > m.queries && hits >= m.hits {
			r.CacheHits = new(min(1, (hits-m.hits)/(queries-m.queries)))
		}
		m.hits, m.queries, m.primed = hits, queries, true
	}
	return r, nil
}

// series holds each metric's values, one for each set of labels.
type series map[string][]float64

func parseSeries(text []byte) (series, error) {
	// Histograms are most of the page and are of no use here, and some engines
	// repeat a TYPE line, which the parser refuses.
	lines := slices.DeleteFunc(bytes.Split(text, []byte("\n")), func(line []byte) bool {
		return bytes.HasPrefix(line, []byte("#")) || bytes.Contains(line, []byte("_bucket{"))
	})
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(append(bytes.Join(lines, []byte("\n")), '\n')))
	s := series{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			if v := metric.GetUntyped().GetValue(); !math.IsNaN(v) && !math.IsInf(v, 0) {
				s[name] = append(s[name], v)
			}
		}
	}
	return s, err
}

// first returns the total and number of the values of the first name present.
func (s series) first(names []string) (total float64, n int) {
	for _, name := range names {
		for _, v := range s[name] {
			total += v
		}
		if n = len(s[name]); n > 0 {
			break
		}
	}
	return total, n
}

func (s series) sum(names ...string) *float64 {
	if total, n := s.first(names); n > 0 {
		return &total
	}
	return nil
}

func (s series) mean(names ...string) *float64 {
	if total, n := s.first(names); n > 0 {
		return new(total / float64(n))
	}
	return nil
}

func (s series) cacheCounters() (hits, queries float64, ok bool) {
	if h, q := s.sum("vllm:prefix_cache_hits_total"), s.sum("vllm:prefix_cache_queries_total"); h != nil && q != nil {
		return *h, *q, true
	}
	// llama.cpp's prompt counter leaves out the cached tokens.
	if h, p := s.sum("llamacpp:prompt_tokens_cached_total"), s.sum("llamacpp:prompt_tokens_total"); h != nil && p != nil {
		return *h, *h + *p, true
	}
	return 0, 0, false
}
