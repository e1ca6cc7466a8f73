package replay

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestBaseURLThatEndsInAnotherVersion(t *testing.T) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/v3/models", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data":[{"id":"m"}]}`) })
	routes.HandleFunc("POST /api/v3/chat/completions", func(w http.ResponseWriter, _ *http.Request) { say(w, "hello") })
	engine := httptest.NewServer(routes)
	defer engine.Close()
	requests := spaced(3, 0)
	requests[0].NeedsModel = true
	requests[1].Target, requests[2].Target = "/api/v3/chat/completions", "/chat/completions"
	play(t, Options{BaseURL: engine.URL + "/api/v3"}, requests...).want(t, 3, capture.OK)
}

// silentEngine accepts connections and never writes to one.
func silentEngine(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var readers sync.WaitGroup
	readers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			readers.Go(func() {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		readers.Wait()
	})
	return listener.Addr().String()
}

func TestSilentEngineDoesNotHoldOffTheTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		scheme     string
		o          Options
		needsModel bool
	}{
		"handshake": {scheme: "https://"},
		"models":    {needsModel: true},
		"kind":      {o: Options{PinOutput: true}},
		"metrics":   {o: Options{EngineMetrics: true}},
		"reset":     {o: Options{Cache: ResetCache}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
			defer cancel()
			requests := spaced(1, 0)
			requests[0].NeedsModel = c.needsModel
			c.o.BaseURL, c.o.Out, c.o.Timeout = c.scheme+silentEngine(t), t.TempDir(), 100*ms
			if _, err := Run(ctx, traceOf(t, requests...), c.o); ctx.Err() != nil {
				t.Errorf("it was still waiting: %v", err)
			}
		})
	}
}

// countingEngine has served others before, and finds 2 of each prompt's 3 tokens cached.
func countingEngine(t *testing.T) string {
	var served atomic.Int64
	engine := script(t, func(w http.ResponseWriter, _ arrived) {
		served.Add(1)
		say(w, "hello")
	})
	engine.routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "vllm:prefix_cache_hits_total %d\nvllm:prefix_cache_queries_total %d\n", 10+2*served.Load(), 900+3*served.Load())
	})
	return engine.URL
}

func TestEachRunStoresTheGrowthOfTheCacheCounters(t *testing.T) {
	p := play(t, Options{BaseURL: countingEngine(t), Runs: 2}, spaced(4, 0)...)
	for _, run := range p.runs {
		if got := run.CacheCounters; got == nil || *got != (capture.CacheCounters{Cached: 8, Prompt: 12}) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestCountersThatWentBackAreNotStored(t *testing.T) {
	engine := script(t, sayHello)
	engine.routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "vllm:prefix_cache_hits_total 0\nvllm:prefix_cache_queries_total %d\n", 900-len(engine.arrivals()))
	})
	if got := play(t, Options{BaseURL: engine.URL}, spaced(1, 0)...).runs[0].CacheCounters; got != nil {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyOneShardStoresTheCacheCounters(t *testing.T) {
	url, out, tr := countingEngine(t), t.TempDir(), traceOf(t, spaced(4, 0)...)
	stored := make([]bool, 2)
	var shards sync.WaitGroup
	for i := range stored {
		shards.Go(func() {
			runs, err := Run(t.Context(), tr, Options{BaseURL: url, Out: out, Shard: &Shard{Index: i, Count: 2, RunID: "r"}})
			stored[i] = err == nil && runs[0].CacheCounters != nil
		})
	}
	if shards.Wait(); !slices.Equal(stored, []bool{true, false}) {
		t.Errorf("got %v", stored)
	}
}

func TestEngineWithoutCacheCountersStoresNone(t *testing.T) {
	engine := script(t, sayHello)
	engine.get("/metrics", "tgi_queue_size 0\n")
	if got := play(t, Options{BaseURL: engine.URL}, spaced(1, 0)...).runs[0].CacheCounters; got != nil {
		t.Errorf("got %+v", got)
	}
}
