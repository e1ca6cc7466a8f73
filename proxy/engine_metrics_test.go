package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestEngineMetricsAreFoundAfterTheEngineStarts(t *testing.T) {
	t.Parallel()
	var started atomic.Bool
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !started.Load() || r.URL.Path != "/base/metrics" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "vllm:num_requests_waiting 7\nvllm:num_requests_running 3\nvllm:kv_cache_usage_perc 0.25\n")
	}))
	defer engine.Close()
	r := start(t, Options{Upstream: engine.URL + "/base/v1", EngineMetrics: true})
	logs := func(text string) {
		sockettest.Eventually(t, text, func() bool { return strings.Contains(r.log.String(), text) })
	}
	logs("llama.cpp --metrics")
	started.Store(true)
	logs("can be read now")
	_, run := r.recorded()
	first, last := run.Engine[0], run.Engine[len(run.Engine)-1]
	if first.Waiting != nil || orZero(last.Waiting) != 7 || orZero(last.Running) != 3 || orZero(last.KVUse) != 0.25 {
		t.Errorf("want a gap, then the engine's values: %+v", run.Engine)
	}
}

func TestEngineThatHangsOnItsMetricsHoldsUpNoClient(t *testing.T) {
	t.Parallel()
	r := start(t, Options{EngineMetrics: true})
	r.engines.Accept().Expect("GET /metrics HTTP/1.1\r\n")
	client, engine := r.stream(flowing)
	r.pass(engine, client, chunk(finish), lastChunk)
	r.only(capture.OK)
}

// storedOf feeds a reading for each second, with these queues. A negative one failed.
func storedOf(seconds int, waiting func(second int) float64) (stored []capture.EngineSample) {
	s := samplePeaks{began: time.Unix(0, 0), store: func(sample capture.EngineSample) { stored = append(stored, sample) }}
	for second := range seconds {
		reading := capture.EngineSample{At: time.Unix(int64(second), int64(second%7)*1e6)}
		if n := waiting(second); n >= 0 {
			reading.Waiting = &n
		}
		s.add(reading)
	}
	s.flush()
	return stored
}

func TestDaysOfEngineSamplesAreBoundedAndKeepEachPeak(t *testing.T) {
	const day, spike = 86400, 2*86400 + 1234
	stored := storedOf(3*day, func(second int) float64 {
		if second == spike {
			return 500
		}
		return float64(second%3 - 1) // failed, idle and busy in turn
	})
	if want := 300 + (3*day-300)/10; len(stored) != want {
		t.Errorf("%d samples, want %d", len(stored), want)
	}
	if !slices.ContainsFunc(stored, func(s capture.EngineSample) bool { return s.At.Unix() == spike && *s.Waiting == 500 }) {
		t.Error("a queue that lasted a second is gone")
	}
	var run capture.Run
	for _, sample := range stored {
		addSample(&run, sample)
	}
	if n := len(run.Engine); n > 1024 || run.Engine[n-1] != stored[len(stored)-1] {
		t.Errorf("%d samples are in memory, up to %v", n, run.Engine[n-1].At)
	}
}

func TestOnlyTheEndsOfAnIdleOrUnreadStretchAreStored(t *testing.T) {
	queues := []float64{0, 0, 0, 0, 2, 2, -1, -1, -1, 0, 0}
	var got []string
	for _, s := range storedOf(len(queues), func(second int) float64 { return queues[second] }) {
		got = append(got, fmt.Sprint(s.At.Unix()))
	}
	if want := "0 3 4 5 6 8 9"; strings.Join(got, " ") != want {
		t.Errorf("stored the seconds %v, want %s", got, want)
	}
}
