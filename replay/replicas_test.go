package replay

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/send"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

func TestReplicasShareTheLoad(t *testing.T) {
	for route, want := range map[Route][2]string{"": {"02468", "1357"}, BySession: {"012678", "345"}} {
		engines := []*scripted{script(t, sayHello), script(t, sayHello)}
		requests := spaced(9, 5*ms)
		for i := range requests {
			requests[i].Session = fmt.Sprint("s", i/3)
		}
		p := play(t, Options{BaseURL: engines[0].URL, Replicas: []string{engines[1].URL}, Route: route, MaxConcurrency: 1}, requests...)
		p.want(t, 9, capture.OK)
		for i, engine := range engines {
			var got, recorded string
			for _, a := range engine.arrivals() {
				got += gjson.Get(a.body, "messages.0.content").Str
			}
			for _, x := range p.exchanges {
				if "http://"+x.Upstream == engine.URL {
					recorded += x.Origin.ID
				}
			}
			if got != want[i] || recorded != want[i] {
				t.Errorf("route %q: engine %d got %s and the capture says %s, want %s", route, i, got, recorded, want[i])
			}
		}
	}
}

func TestLeastBusyAvoidsTheLoadedReplica(t *testing.T) {
	route := (&replicas{pools: make([]*upstream.Pool, 3), names: []string{"a", "b", "c"}}).router(LeastBusy)
	var got string
	for _, inFlight := range [][]int{{0, 0, 0}, {0, 0, 0}, {0, 1, 5}, {2, 2, 1}, {3, 1, 1}, {3, 1, 1}} {
		var r send.Request
		route(&r, inFlight)
		got += r.Upstream
	}
	var pinned send.Request
	if pinned.Upstream = "a"; got != "abacbc" || route(&pinned, []int{9, 0, 0}) != 0 {
		t.Errorf("the requests went to %s, or one left the replica that it named", got)
	}
}

func TestEveryReplicaIsResetAndCountedOnce(t *testing.T) {
	var resets atomic.Int64
	var urls []string
	for range 2 {
		engine := script(t, sayHello)
		engine.routes.HandleFunc("POST /reset_prefix_cache", func(http.ResponseWriter, *http.Request) { resets.Add(1) })
		engine.routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
			n := len(engine.arrivals())
			fmt.Fprintf(w, "vllm:num_requests_waiting 3\nvllm:prefix_cache_queries_total %d\nvllm:prefix_cache_hits_total %d\n", 100+10*n, 50+4*n)
		})
		urls = append(urls, engine.URL)
	}
	p := play(t, Options{BaseURL: urls[0], Replicas: []string{urls[0] + "/", urls[1], urls[1]}, Engine: "vllm", Cache: ResetCache, EngineMetrics: true}, spaced(5, 100*ms)...)
	run := p.runs[0]
	if want := (capture.CacheCounters{Cached: 20, Prompt: 50}); resets.Load() != 2 || run.CacheCounters == nil || *run.CacheCounters != want {
		t.Errorf("%d resets and the counters %+v, want 2 and %+v", resets.Load(), run.CacheCounters, want)
	}
	for _, sample := range run.Engine {
		if *sample.Waiting != 6 {
			t.Errorf("%v requests wait, want the sum of 6", *sample.Waiting)
		}
	}
}

func TestAnEngineNamedTwiceIsNoSetOfReplicas(t *testing.T) {
	engine := script(t, sayHello)
	p := play(t, Options{BaseURL: engine.URL, Replicas: []string{engine.URL}}, spaced(2, 0)...)
	if stored := p.runs[0].Settings; stored["replicas"] != "" || stored["route"] != "" {
		t.Errorf("the run's settings are %v", stored)
	}
}

func TestNothingIsSentIfAReplicaIsDown(t *testing.T) {
	up, down := script(t, sayHello), script(t, sayHello)
	down.Close()
	_, err := Run(t.Context(), traceOf(t, spaced(2, 0)...), Options{BaseURL: up.URL, Replicas: []string{down.URL}, Out: t.TempDir()})
	if err == nil || !strings.Contains(err.Error(), down.URL) || len(up.arrivals()) > 0 {
		t.Errorf("the error is %v, after %d requests", err, len(up.arrivals()))
	}
}
