package engine

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tokentape/tokentape/capture"
)

// A Meter reads an engine's Prometheus metrics, from one goroutine.
type Meter struct {
	client *Client
	route  string
	// counters are those of the sample before, if it had any.
	counters *capture.CacheCounters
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
		if c.silent.Load() {
			return nil, fmt.Errorf("reading the engine's metrics: %w", err)
		}
	}
	return nil, fmt.Errorf("reading the engine's metrics: %w (SGLang needs --enable-metrics, llama.cpp --metrics; Ollama has none)", first)
}

// Read takes one sample, and leaves its time to the caller. Where the engine has only
// counters of its cache, CacheHits covers the time since the sample before.
func (m *Meter) Read(ctx context.Context) (capture.EngineSample, error) {
	s, err := m.client.series(ctx, m.route)
	if err != nil {
		return capture.EngineSample{}, err
	}
	r := capture.EngineSample{
		Waiting:   s.sum("vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting", "tgi_queue_size", "llamacpp:requests_deferred"),
		Running:   s.sum("vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running", "tgi_batch_current_size", "llamacpp:requests_processing"),
		KVUse:     s.mean("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "trtllm_kv_cache_utilization", "llamacpp:kv_cache_usage_ratio"),
		CacheHits: s.mean("trtllm_kv_cache_hit_rate"),
	}
	if r == (capture.EngineSample{}) {
		// These two publish a series only from its first use on.
		if !s.hasPrefix("dynamo_frontend_") && !s.hasPrefix("sglang:") {
			return r, fmt.Errorf("%s holds no metric of a known engine", m.route)
		}
		r.Waiting, r.Running = s.dynamoRequests()
	}
	before, now := m.counters, s.cacheCounters()
	if before != nil && now != nil && now.Prompt > before.Prompt && now.Cached >= before.Cached {
		r.CacheHits = new(min(1, float64(now.Cached-before.Cached)/float64(now.Prompt-before.Prompt)))
	}
	m.counters = now
	return r, nil
}

// dynamoRequests reads Dynamo's frontend, to which a request is queued until its
// first token, and in flight from arrival to end.
func (s series) dynamoRequests() (waiting, running *float64) {
	waiting = s.sum("dynamo_frontend_queued_requests", "dynamo_frontend_awaiting_first_token_requests")
	open := s.sum("dynamo_frontend_inflight_requests", "dynamo_frontend_active_requests")
	if waiting == nil || open == nil {
		return waiting, open
	}
	return waiting, new(max(0, *open-*waiting))
}

func (c *Client) series(ctx context.Context, route string) (series, error) {
	text, err := c.get(ctx, route)
	if err != nil {
		return nil, err
	}
	s, err := parseSeries(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not Prometheus text", route)
	}
	return s, nil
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
			if isPriorityShare(name, metric) {
				continue
			}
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

func (s series) hasPrefix(prefix string) bool {
	for name := range s {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// isPriorityShare reports whether a series is one priority's part of an SGLang
// queue, whose total stands beside it under priority="". Its counters have no such total.
func isPriorityShare(name string, metric *dto.Metric) bool {
	return (name == "sglang:num_queue_reqs" || name == "sglang:num_running_reqs") &&
		slices.ContainsFunc(metric.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == "priority" && l.GetValue() != "" })
}
