package replay

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

func refuseWith(status int) func(http.ResponseWriter, arrived) {
	return func(w http.ResponseWriter, _ arrived) { w.WriteHeader(status) }
}

func TestRunStopsWhenItsFirstRequestsAreRefused(t *testing.T) {
	slow := append(spaced(3, 0), chat("late", time.Hour, "x"))
	for name, c := range map[string]struct {
		status   int
		o        Options
		requests []trace.Request
		remedy   string
	}{
		"paced":       {401, Options{}, spaced(1000, 10*ms), "OPENAI_API_KEY"},
		"slots":       {403, Options{MaxConcurrency: 2}, spaced(20000, 0), "--header"},
		"closed loop": {404, Options{MaxConcurrency: 2, Duration: time.Minute}, spaced(2, 0), "--base-url"},
		"burst":       {404, Options{}, spaced(50, 0), "--model"},
		"slow":        {404, Options{}, slow, "first 3 requests"},
	} {
		t.Run(name, func(t *testing.T) {
			engine := script(t, refuseWith(c.status))
			c.o.BaseURL, c.o.Out, c.o.Runs, c.o.Cache = engine.URL, t.TempDir(), 2, KeepCache
			runs, err := Run(t.Context(), traceOf(t, c.requests...), c.o)
			if err == nil || !strings.Contains(err.Error(), c.remedy) || len(runs) != 1 {
				t.Fatalf("got %d runs and %v", len(runs), err)
			}
			if n := len(engine.arrivals()); len(c.requests) > 50 && n == len(c.requests) {
				t.Errorf("all %d requests were sent", n)
			}
			reader, err := capture.Open(c.o.Out)
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			kept := 0
			for x, err := range reader.Exchanges(capture.Query{}) {
				if err == nil && x.Reply.Status == c.status {
					kept++
				}
			}
			if kept < fewestRequests {
				t.Errorf("%d refusals were kept", kept)
			}
		})
	}
}

func TestRunGoesOnWhenOnlySomeRequestsAreRefused(t *testing.T) {
	answer := func(w http.ResponseWriter, a arrived) {
		if !strings.Contains(a.body, "good") {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		time.Sleep(150 * ms)
		say(w, "hello")
	}
	recorded := chat("good", 400*ms, "good")
	recorded.Output = capture.Count{Tokens: 2, Source: capture.FromEngine}
	overtaken := spaced(30, ms)
	overtaken[0] = chat("good", 0, "good")
	for name, requests := range map[string][]trace.Request{
		"refused when recorded": append(spaced(30, ms), recorded),
		"late in a burst":       append(spaced(30, 0), chat("good", 0, "good"), chat("last", 300*ms, "good")),
		"overtaken":             overtaken,
	} {
		t.Run(name, func(t *testing.T) {
			p := play(t, Options{BaseURL: script(t, answer).URL}, requests...)
			if len(p.exchanges) != len(requests) || strings.Contains(strings.Join(p.runs[0].Warnings, ""), "refused") {
				t.Errorf("%d exchanges, and the warnings %q", len(p.exchanges), p.runs[0].Warnings)
			}
		})
	}
}

func TestShortRefusedRunGivesTheRemedy(t *testing.T) {
	p := play(t, Options{BaseURL: script(t, refuseWith(401)).URL}, spaced(2, 0)...)
	if got := strings.Join(p.runs[0].Warnings, ""); !strings.Contains(got, "OPENAI_API_KEY") {
		t.Errorf("the warnings are %q", got)
	}
}
