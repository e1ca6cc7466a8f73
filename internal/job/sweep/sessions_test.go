package sweep

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay"
)

// With four slots, a ninth user makes some requests wait for two others' 250 ms.
func TestFindsTheMostUsers(t *testing.T) {
	for _, start := range []int{1, 7, 100} {
		m := &model{slots: 4, service: 250 * ms}
		r, err := m.sweep(t, requests(t, 10, 0), Options{Limits: ttft500, Replay: replay.Options{Users: start, Sessions: true}})
		wantRate(t, r, err, 15, 16.1)
		wantText(t, r, "ttft:500: 8 concurrent sessions (")
		tried := map[int]bool{}
		for _, o := range m.sent {
			if tried[o.Users] {
				t.Errorf("%d users were tried twice", o.Users)
			}
			tried[o.Users] = true
		}
		if data, _ := json.Marshal(r.JSON(render.Options{})); gjson.GetBytes(data, "max_users").Int() != 8 || !tried[9] || m.sent[0].Users != start {
			t.Errorf("from %d users:\n%s", start, table(r))
		}
	}
}

func TestConcurrenciesOfSessionsAreUsers(t *testing.T) {
	m := &model{slots: 4, service: 250 * ms}
	// The rate is the same from four users on, so it cannot pick the best step.
	r, _ := m.sweep(t, requests(t, 10, 0), Options{Limits: ttft500, Concurrencies: []int{4, 7, 30}, Replay: replay.Options{Sessions: true}})
	if wantText(t, r, ": 7 concurrent sessions"); m.sent[1].Users != 7 || m.sent[1].MaxConcurrency != 0 {
		t.Errorf("the second step was sent with %+v", m.sent[1])
	}
}

// The source has one request a second, and the engine can serve 16.
func TestFindsTheHighestScale(t *testing.T) {
	m := &model{slots: 4, service: 250 * ms}
	r, err := m.sweep(t, requests(t, 120, time.Second), Options{Limits: limit(measure.FigureTTFT, 2*time.Second), Replay: replay.Options{Sessions: true}})
	wantRate(t, r, err, 12, 16.1)
	best := r.best()
	wantText(t, r, fmt.Sprintf(": %g times the source's sessions", best.Load))
	if r.Axis != Scale || best.Load < 12 || best.Load > 16.5 || r.Duration != 2*time.Minute || r.limitedBy() != "engine" {
		t.Errorf("on the axis %s:\n%s", r.Axis, table(r))
	}
	for _, o := range m.sent {
		if o.Speed != 1 || !o.Sessions {
			t.Errorf("a step was sent with %+v", o)
		}
	}
}

func TestAResumedTurnIsNotJudged(t *testing.T) {
	e := &evaluator{limits: ttft500, attainment: 1}
	for _, resumed := range []bool{true, false} {
		e.add(&capture.Exchange{Outcome: capture.Timeout, Origin: &capture.Origin{Resumed: resumed}})
	}
	if e.judged != 1 || e.missed != 1 {
		t.Errorf("%d of %d missed", e.missed, e.judged)
	}
}
