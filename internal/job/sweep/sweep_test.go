package sweep

import (
	"bytes"
	"fmt"
	"math"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay"
)

var (
	even    = arrival.Pattern{Burstiness: math.Inf(1)}
	ttft500 = limit(measure.FigureTTFT, 500*ms)
)

func table(r *Result) string {
	var text bytes.Buffer
	_ = r.Table(&text)
	return text.String()
}

func wantRate(t *testing.T, r *Result, err error, low, high float64) {
	t.Helper()
	if best := r.best(); err != nil || best == nil || float64(best.Rate) < low || float64(best.Rate) > high {
		t.Fatalf("want a rate from %g to %g; got the error %v and\n%s", low, high, err, table(r))
	}
}

func wantText(t *testing.T, r *Result, part string) {
	t.Helper()
	if !strings.Contains(table(r), part) {
		t.Errorf("%q is not in\n%s", part, table(r))
	}
}

func TestLandsWithinATenthOfCapacity(t *testing.T) {
	for _, c := range []struct {
		slots   int
		service time.Duration
		limits  measure.Limits
		n       int
		gap     time.Duration
	}{
		{4, 250 * ms, ttft500, 80, 0},
		{1, 50 * ms, ttft500, 1, 0},
		{32, 3 * time.Second, limit(measure.FigureTTFT, 5*time.Second), 5000, 0},
		{2, 20 * time.Second, limit(measure.FigureE2EL, 30*time.Second), 10, 0},
		{4, 250 * ms, limit(measure.FigureTPOT, time.Second), 80, 0},
		{4, 250 * ms, ttft500, 20, time.Second},
		{4, 250 * ms, ttft500, 200, 5 * ms},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			r, err := (&model{slots: c.slots, service: c.service}).sweep(t, requests(t, c.n, c.gap), Options{Limits: c.limits, Arrivals: even})
			capacity := float64(c.slots) / c.service.Seconds()
			wantRate(t, r, err, 0.9*capacity, 1.1*capacity)
			if r.limitedBy() != "engine" || len(r.Steps) > 10 || (r.Axis == Speed) != (c.gap > 0) {
				t.Errorf("limited by %q on the axis %s:\n%s", r.limitedBy(), r.Axis, table(r))
			}
		})
	}
}

func TestShortStepsStillFindTheCapacity(t *testing.T) {
	r, err := (&model{slots: 4, service: 250 * ms}).sweep(t, requests(t, 80, 0), Options{
		Limits: limit(measure.FigureTTFT, 2*time.Second), Arrivals: even, Replay: replay.Options{Duration: 3 * time.Second},
	})
	wantRate(t, r, err, 14.4, 17.6)
	wantText(t, r, "queue grew")
}

func TestLongRepliesAreNoQueue(t *testing.T) {
	g := newQueueTrend(100, 30*time.Second)
	for i := range uint64(100) {
		g.add(i, time.Duration(3+i%7)*time.Second)
	}
	if g.grew() {
		t.Error("waits that only vary were taken for a growing queue")
	}
}

// Erlang's formula for one slot, a fixed service time and Poisson arrivals says
// that at a load of a half, 98.5% wait no more than three service times.
func TestRandomArrivalsMatchQueueingTheory(t *testing.T) {
	r, err := (&model{slots: 1, service: 100 * ms}).sweep(t, requests(t, 10000, 0), Options{
		Limits: limit(measure.FigureTTFT, firstToken+300*ms), Attainment: 0.985,
		Arrivals: arrival.Pattern{Rate: 4, Burstiness: 1}, Replay: replay.Options{Duration: 20 * time.Minute},
	})
	wantRate(t, r, err, 4.4, 5.6)
}

func TestSaysWhenTheEngineWasNotTheLimit(t *testing.T) {
	r, err := (&model{slots: 1000, service: 100 * ms, sendTime: 20 * ms}).sweep(t, requests(t, 50, 0), Options{Limits: ttft500, Arrivals: even})
	wantRate(t, r, err, 45, 55)
	wantText(t, r, "tokentape, not the engine, was the limit")
	wantText(t, r, "at least")

	r, err = (&model{slots: 1000, service: 100 * ms}).sweep(t, requests(t, 50, 0), Options{Limits: ttft500, Arrivals: even, Replay: replay.Options{MaxConcurrency: 2}})
	wantRate(t, r, err, 18, 22)
	wantText(t, r, "--max-concurrency, not the engine, was the limit")
}

func TestWalksRates(t *testing.T) {
	m := &model{slots: 4, service: 250 * ms}
	r, err := m.sweep(t, requests(t, 20, 500*ms), Options{Limits: ttft500, Rates: []float64{64, 4, 8}})
	wantRate(t, r, err, 8, 8)
	var out bytes.Buffer
	if err := render.JSON(&out, r.JSON(render.Options{})); err != nil {
		t.Fatal(err)
	}
	got := gjson.Get(out.String(), "[max_request_rate,max_speed,limited_by,step_duration,steps.#.[speed,request_rate,verdict,ended_early],steps.1.summary.[completed,median_ttft_ms]]|@ugly").Raw
	if want := `[8,4,"engine",30,[[2,4,"met",false],[4,8,"met",false],[32,64,"missed",true]],[240,20]]`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if n := r.Steps[0].Summary.Exchanges(); n > 64*30/10 || m.sent[0].Cache != replay.SaltCache {
		t.Errorf("the hopeless step sent %d requests, with the cache %q", n, m.sent[0].Cache)
	}
}

func TestWalksConcurrencies(t *testing.T) {
	r, err := (&model{slots: 4, service: 250 * ms}).sweep(t, requests(t, 20, time.Second), Options{Limits: limit(measure.FigureTTFT, 100*ms), Concurrencies: []int{1, 4, 8}})
	wantRate(t, r, err, 15.9, 16.1)
	wantText(t, r, "16.00 req/s (concurrency 4)")
	if last := r.Steps[2]; last.Verdict != Missed || !last.EndedEarly {
		t.Errorf("the last step is %s", last)
	}
}

func TestNoLoadMeetsTheLimits(t *testing.T) {
	r, err := (&model{slots: 4, service: 250 * ms}).sweep(t, requests(t, 20, 0), Options{Limits: limit(measure.FigureTTFT, ms), Arrivals: even})
	if wantText(t, r, "No load was found"); err != nil || len(r.Steps) > 5 {
		t.Errorf("%d steps, and the error %v", len(r.Steps), err)
	}
	if raw, _ := r.JSON(render.Options{}).MarshalJSON(); gjson.GetBytes(raw, "max_request_rate").Raw != "null" {
		t.Errorf("the JSON is %.200s", raw)
	}
}

func TestRefusalEndsTheSweep(t *testing.T) {
	r, err := (&model{slots: 1, service: ms, status: 401}).sweep(t, requests(t, 20, 0), Options{Limits: ttft500, Arrivals: even})
	if len(r.Steps) != 1 || err == nil || !strings.Contains(err.Error(), "status 401, whatever the load: no such key") {
		t.Errorf("%d steps, and the error %v", len(r.Steps), err)
	}
}

func TestShortStepsAreWarnedOf(t *testing.T) {
	r, _ := (&model{slots: 4, service: 250 * ms}).sweep(t, requests(t, 100, time.Second), Options{Limits: ttft500, Rates: []float64{5}, Replay: replay.Options{Duration: 2 * time.Second}})
	for _, part := range []string{"Give --duration 10s or more", "only 10 requests", "first 10% of the trace", "may take more"} {
		wantText(t, r, part)
	}
}

func TestRecordedHangUpIsAMissOnlyPastALimit(t *testing.T) {
	e := evaluator{limits: ttft500, attainment: 0.99}
	for _, reply := range []capture.Reply{
		{End: 400 * ms},
		{End: time.Minute, Streamed: true, Events: []capture.Event{{At: 400 * ms}}},
		{End: 600 * ms},
	} {
		e.add(&capture.Exchange{Outcome: capture.Cancelled, Reply: reply})
	}
	if e.judged != 1 || e.missed != 1 {
		t.Errorf("judged %d and missed %d, want only the last", e.judged, e.missed)
	}
}

// The engine serves 10 requests a second. The loads are far from that, and the
// limit is wide, so that a busy machine changes no verdict of the engine.
func TestStepsOnRealSockets(t *testing.T) {
	engine := httptest.NewServer(sim.New(sim.Options{TTFT: 100 * ms, Slots: 1}))
	defer engine.Close()
	var r *Result
	err := Run(t.Context(), job.Job{Out: t.TempDir()}, requests(t, 5, 0), Options{
		Limits: limit(measure.FigureTTFT, 1500*ms), Attainment: 0.99, Arrivals: even, Rates: []float64{60, 2},
		Replay: replay.Options{BaseURL: engine.URL, Duration: time.Second},
	}, func(result *Result) error { r = result; return nil })
	if err != nil {
		t.Fatal(err)
	}
	over, under := r.Steps[0], r.Steps[1]
	if over.Verdict == Met || !over.EndedEarly || under.Attainment != 1 || under.Summary.Completed != 2 || under.Summary.Cache.Tokens != 0 {
		t.Errorf("got\n%s", table(r))
	}
}
