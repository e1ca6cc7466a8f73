// Package sim is a simulated inference engine, and a server that plays recorded
// replies back. It shares no code with the packages that decode replies, so
// that a mistake there is not mirrored here.
package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/steps"
)

// Options describe the engine. The zero value answers at once and without limit.
type Options struct {
	// Model is the name that /v1/models lists; empty means "sim". Requests may
	// name any model.
	Model string
	// TTFT is the time from getting a slot to the first token, prefill aside.
	TTFT time.Duration
	// Prefill is added to TTFT for each prompt token that is not cached.
	Prefill time.Duration
	// ITL is the time from each token to the next.
	ITL time.Duration
	// Slots is how many requests run at once while the rest queue in order; 0
	// means no limit.
	Slots int
	// Profile, if set, takes the place of TTFT, Prefill, ITL and Slots: the engine
	// works in steps, which all running requests share.
	Profile *steps.Profile
	// OutputTokens is the length of a reply whose request sets no cap; 0 means
	// 32. A request with a cap gets exactly that many.
	OutputTokens int
	// Faults gives each fault's share of the requests.
	Faults map[Fault]float64
	// Seed decides which requests meet a fault.
	Seed uint64
}

// An Engine answers the OpenAI routes with made-up words. A token is a word.
type Engine struct {
	Options
	routes *http.ServeMux
	slots  chan struct{}
	cache  prefixCache
	// stepper is nil without a Profile. It has its own slots and cache.
	stepper *stepper

	waiting, running atomic.Int64

	mu   sync.Mutex
	dice *rand.Rand
}

// New returns an engine with an empty prefix cache.
func New(o Options) *Engine {
	o.Model = cmp.Or(o.Model, "sim")
	o.OutputTokens = cmp.Or(o.OutputTokens, 32)
	e := &Engine{Options: o, routes: http.NewServeMux(), dice: rand.New(rand.NewPCG(o.Seed, 0))}
	if o.Profile != nil {
		e.stepper = newStepper(*o.Profile)
	} else if o.Slots > 0 {
		e.slots = make(chan struct{}, o.Slots)
	}
	for pattern, handler := range map[string]http.HandlerFunc{
		"POST /v1/chat/completions":     e.chat,
		"POST /v1/completions":          e.completions,
		"POST /v1/embeddings":           e.embeddings,
		"POST /v1/audio/transcriptions": e.transcriptions,
		"POST /v1/audio/translations":   e.transcriptions,
		"POST /v1/audio/speech":         e.speech,
		"POST /reset_prefix_cache":      e.resetCache,
		"GET /v1/models":                func(w http.ResponseWriter, _ *http.Request) { writeModels(w, []string{e.Model}) },
		"GET /metrics":                  e.metrics,
		"GET /health":                   func(http.ResponseWriter, *http.Request) {},
		"/": func(w http.ResponseWriter, r *http.Request) {
			writeError(w, http.StatusNotFound, "not_found_error", "the simulated engine has no route "+r.Method+" "+r.URL.Path)
		},
	} {
		e.routes.HandleFunc(pattern, handler)
	}
	return e
}

// maxBody bounds a request, since each is read whole.
const maxBody = 256 << 20

func (e *Engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	e.routes.ServeHTTP(w, r)
}

// admit waits for a slot, and returns the fault that the request is to meet. If
// ok, the caller must call leave. Otherwise it was refused, or the client left.
func (e *Engine) admit(w http.ResponseWriter, r *http.Request) (fault Fault, ok bool) {
	if fault = e.roll(); fault == Refuse {
		fault.strikeWhole(w, r)
		return "", false
	}
	if e.slots != nil {
		e.waiting.Add(1)
		defer e.waiting.Add(-1)
		select {
		case e.slots <- struct{}{}:
		case <-r.Context().Done():
			return "", false
		}
	}
	e.running.Add(1)
	return fault, true
}

func (e *Engine) leave() {
	e.running.Add(-1)
	if e.slots != nil {
		<-e.slots
	}
}

func (e *Engine) resetCache(http.ResponseWriter, *http.Request) {
	if e.cache.reset(); e.stepper != nil {
		e.stepper.resetCache()
	}
}

// gauges are what /metrics tells.
type gauges struct {
	waiting, running, preemptions, hits, queries int
	// used and size are of the KV cache, or else of the slots. A size of 0 is no limit.
	used, size int
}

func (e *Engine) gauges() gauges {
	if e.stepper != nil {
		return e.stepper.gauges()
	}
	g := gauges{waiting: int(e.waiting.Load()), running: int(e.running.Load()), size: e.Slots}
	g.used = g.running
	g.hits, g.queries = e.cache.counts()
	return g
}

// metrics uses vLLM's names, which more tools know than any other engine's.
func (e *Engine) metrics(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	g := e.gauges()
	fmt.Fprintf(w, "vllm:num_requests_waiting %d\nvllm:num_requests_running %d\n", g.waiting, g.running)
	fmt.Fprintf(w, "vllm:prefix_cache_hits_total %d\nvllm:prefix_cache_queries_total %d\n", g.hits, g.queries)
	if e.stepper != nil {
		fmt.Fprintf(w, "vllm:num_preemptions_total %d\n", g.preemptions)
	}
	if g.size > 0 {
		fmt.Fprintf(w, "vllm:kv_cache_usage_perc %g\n", min(float64(g.used)/float64(g.size), 1))
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func writeModels(w http.ResponseWriter, names []string) {
	list := modelList{Object: "list", Data: []model{}}
	for _, name := range names {
		list.Data = append(list.Data, model{ID: name, Object: "model", OwnedBy: "tokentape"})
	}
	writeJSON(w, http.StatusOK, list)
}

func writeError(w http.ResponseWriter, status int, kind, message string) {
	writeJSON(w, status, failure{problem{Message: message, Type: kind, Code: status}})
}
