package proxy

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const (
	// Clients choose the model's name, so only this many get a label of their own.
	maxModels = 100
	// Failed requests can claim only the first few, or a scan of made-up names
	// would crowd out the models that are served.
	maxFailedModels = 20
	maxModelLength  = 200
	otherLabel      = "other"
)

// operations maps dialects to the operations of OpenTelemetry's GenAI conventions.
// One that is missing goes by its own name. The conventions' gen_ai_provider_name is
// left out, since the proxy does not know its engine.
var operations = map[string]string{
	"responses": "chat", "messages": "chat", "ollama-chat": "chat",
	"completions": "text_completion", "llamacpp": "text_completion", "ollama-generate": "text_completion",
	"sglang": "text_completion", "tgi": "text_completion",
	"ollama-embed": "embeddings", "ollama-embedding": "embeddings",
}

// The bounds that those conventions advise, in seconds. Time to first token goes
// on past their 10 s, as a queue does.
var (
	ttftBuckets     = []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	tpotBuckets     = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5}
	durationBuckets = prometheus.ExponentialBuckets(0.01, 2, 17)
)

type metrics struct {
	registry *prometheus.Registry

	ttft, tpot, duration                *prometheus.HistogramVec
	exchanges, tokens, cached, refusals *prometheus.CounterVec
	inFlight, partial                   atomic.Int64

	mu     sync.Mutex
	models map[string]string
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), models: map[string]string{}}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(m.registry)
	labels := func(more ...string) []string {
		return append([]string{"gen_ai_operation_name", "gen_ai_request_model"}, more...)
	}
	histogram := func(name, help string, buckets []float64, more ...string) *prometheus.HistogramVec {
		return add.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels(more...))
	}
	counter := func(name, help string, labels []string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m.ttft = histogram("gen_ai_server_time_to_first_token_seconds", "Time to the first output of a streamed reply.", ttftBuckets)
	m.tpot = histogram("gen_ai_server_time_per_output_token_seconds", "Mean time per output token after a reply's first.", tpotBuckets)
	m.duration = histogram("gen_ai_server_request_duration_seconds", "Time to the end of the reply.", durationBuckets, "error_type")
	m.exchanges = counter("tokentape_exchanges_total", "POST requests that have ended.", labels("outcome"))
	m.tokens = counter("tokentape_tokens_total", "Input and output tokens.", labels("gen_ai_token_type"))
	m.cached = counter("tokentape_cached_tokens_total", "Input tokens that the engine had cached.", labels())
	m.refusals = counter("tokentape_proxy_errors_total", "Error replies made by the proxy itself.", []string{"type"})
	return m
}

// watch adds the metrics that are read when they are scraped.
func (m *metrics) watch(r *recording) {
	add := promauto.With(m.registry)
	gauge := func(name, help string, read func() int64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	counter := func(name, help string, read func(capture.Stats) int64) {
		add.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read(r.writer.Stats())) })
	}
	gauge("tokentape_streams_in_flight", "Requests being relayed, streamed or not.", m.inFlight.Load)
	gauge("tokentape_open_exchanges_bytes", "Recording buffer held by exchanges that are open or being decoded.", r.recorder.Held)
	gauge("tokentape_capture_failing", "1 while the capture cannot be written.", func() int64 {
		if r.writer.Stats().Failing {
			return 1
		}
		return 0
	})
	counter("tokentape_records_written_total", "Exchanges stored.", func(s capture.Stats) int64 { return s.Written })
	counter("tokentape_records_dropped_total", "Exchanges served but not stored.", func(s capture.Stats) int64 { return s.Dropped })
	counter("tokentape_records_shed_total", "Exchanges that lost a body while they waited for the disk.", func(s capture.Stats) int64 { return s.Shed })
	counter("tokentape_records_partial_total", "Exchanges that ended without all their bytes or times.", func(capture.Stats) int64 { return m.partial.Load() })
	counter("tokentape_websockets_total", "WebSocket connections relayed, whose traffic is not recorded.", func(capture.Stats) int64 { return r.webSockets.Load() })
	counter("tokentape_segments_deleted_total", "Segments deleted by retention.", func(s capture.Stats) int64 { return s.Deleted })
	counter("tokentape_segments_deleted_unshipped_total", "Segments deleted before they were shipped.", func(s capture.Stats) int64 { return s.DeletedUnshipped })
}

// count adds an exchange that has ended, by the definitions of the reports.
func (m *metrics) count(x *capture.Exchange) {
	operation, model := cmp.Or(operations[x.Dialect], x.Dialect, otherLabel), m.modelLabel(x)
	m.exchanges.WithLabelValues(operation, model, string(x.Outcome)).Inc()
	if x.Lost != (capture.Lost{}) {
		m.partial.Add(1)
	}
	if d, ok := measure.TTFT(x); ok {
		m.ttft.WithLabelValues(operation, model).Observe(d.Seconds())
	}
	if d, ok := measure.TPOT(x); ok {
		m.tpot.WithLabelValues(operation, model).Observe(d.Seconds())
	}
	if d, ok := measure.E2EL(x); ok {
		m.duration.WithLabelValues(operation, model, "").Observe(d.Seconds())
	} else if x.Outcome != capture.OK {
		m.duration.WithLabelValues(operation, model, string(x.Outcome)).Observe(x.Reply.End.Seconds())
	}
	addTokens := func(kind string, count capture.Count) {
		if count.Tokens > 0 {
			m.tokens.WithLabelValues(operation, model, kind).Add(float64(count.Tokens))
		}
	}
	addTokens("input", x.Usage.Input)
	addTokens("output", x.Usage.Output)
	if cached := x.Usage.Cached.Tokens; cached > 0 {
		m.cached.WithLabelValues(operation, model).Add(float64(cached))
	}
}

func (m *metrics) modelLabel(x *capture.Exchange) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if label, known := m.models[x.Model]; known {
		return label
	}
	room := maxModels
	if x.Outcome != capture.OK {
		room = maxFailedModels
	}
	// The Prometheus client panics at a label that is not UTF-8.
	if len(m.models) >= room || len(x.Model) > maxModelLength || !utf8.ValidString(x.Model) || strings.ContainsFunc(x.Model, isControl) {
		return otherLabel
	}
	label := strings.Clone(x.Model) // it may point into a body
	m.models[label] = label
	return label
}

// isControl is true of what would act on the terminal of someone who reads /metrics.
func isControl(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
