package sweep

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

func TestNamesTheLimitThatBroke(t *testing.T) {
	limits, _ := measure.ParseLimits([]string{"ttft:500 tpot:50 e2el:2000"})
	reply := func(outcome capture.Outcome, first, last time.Duration) *capture.Exchange {
		return &capture.Exchange{
			Outcome: outcome, Usage: capture.Usage{Output: capture.Count{Tokens: 2, Source: capture.FromEngine}},
			Reply: capture.Reply{Streamed: true, Events: []capture.Event{{At: first}, {At: last}}, Finish: last, End: last},
		}
	}
	fine, late, slow := reply(capture.OK, 100*ms, 120*ms), reply(capture.OK, 600*ms, 620*ms), reply(capture.OK, 100*ms, 200*ms)
	failed, left := reply(capture.Timeout, 600*ms, 3000*ms), reply(capture.Cancelled, 100*ms, 3000*ms)
	// Of ten requests, one may miss.
	for want, misses := range map[string][]*capture.Exchange{
		"":          {late},
		"tpot":      {late, slow, slow},
		"ttft tpot": {late, slow},
		"unserved":  {failed, failed},
		"e2el":      {left, left},
	} {
		e := evaluator{limits: limits, attainment: 0.9}
		for _, x := range append(slices.Repeat([]*capture.Exchange{fine}, 10-len(misses)), misses...) {
			e.add(x)
		}
		if got := strings.Join(Step{Broken: e.broken()}.brokenNames(), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Past its capacity the model's queue breaks the limit on TTFT, and no other.
func TestTableAndPageNameTheLimit(t *testing.T) {
	limits, _ := measure.ParseLimits([]string{"ttft:500 tpot:300 e2el:60000"})
	r, err := (&model{slots: 4, service: 250 * ms}).sweep(t, requests(t, 20, 500*ms), Options{Limits: limits, Rates: []float64{4, 64}})
	wantRate(t, r, err, 4, 4)
	wantText(t, r, "missed (ttft), ended early")
	var page strings.Builder
	if err := r.HTML(&page, "", ""); err != nil {
		t.Fatal(err)
	}
	for cell, want := range map[string]int{`"TTFT over 500" class="bad"`: 1, `"TPOT over 300" class=""`: 2, `"limit":{"name":"needed","at":99,`: 1} {
		if got := strings.Count(page.String(), cell); got != want {
			t.Errorf("the page has %s %d times", cell, got)
		}
	}

	r.Steps[0].Summary.Speech = measure.Speech{Requests: 120, Timed: 120, Audio: 3 * r.Steps[0].Summary.Duration, Scored: 1, Edits: 1, Words: 8}
	if rows := r.rows(); !slices.Equal(rows[0][3:7], []string{"E2EL p50", "E2EL p99", "RTFx", "Word errors (%)"}) || !slices.Equal(rows[1][3:7], []string{"250.0", "250.0", "3.00", "12.50"}) {
		t.Errorf("a sweep of speech has the rows %q", rows)
	}
}
