package measure

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

func inSession(name string) edit { return func(x *capture.Exchange) { x.Session = name } }

// ofTrace puts an exchange in a replayed session that has that many requests.
func ofTrace(name string, size int) edit {
	return func(x *capture.Exchange) { x.Session, x.Origin = name, &capture.Origin{SessionLen: size} }
}

func counts(s *Summary) string {
	return fmt.Sprintf("%d completed, %d failed, %d cut", s.Sessions.Completed, s.Sessions.Failed, s.Sessions.Cut)
}

func TestSessionTimeAndWait(t *testing.T) {
	a := inSession("a")
	s := summarize(nil, Options{},
		with(stream(0, 100), a),
		// Three sub-agents: 300 to 800, one inside that, and 700 to 900.
		with(stream(300, 500), a), with(stream(350, 50), a), with(stream(400, 40), inSession("lone")), with(stream(700, 200), a),
		with(stream(1000, 200), a),
		with(stream(5000, 10), a, func(x *capture.Exchange) { x.Dialect = "" }),
		with(stream(6000, 10), inSession("b"), outcome(capture.HTTPError)), with(stream(6100, 10), inSession("b")))
	if got := counts(s); got != "2 completed, 1 failed, 0 cut" || s.Sessions.Linked != 2 {
		t.Errorf("%s, %d linked", got, s.Sessions.Linked)
	}
	near(t, "longest session", s.Sessions.Latency(FigureSession).Max(), 1200, 0)
	near(t, "longest wait", s.Sessions.Latency(FigureSessionWait).Max(), 100+600+200, 0)
	near(t, "mean session", s.Sessions.Latency(FigureSession).Mean(), (1200+40)/2, 0)
}

func TestASessionThatIsCutHasNoTime(t *testing.T) {
	a := inSession("a")
	proxy := func(change func(*capture.Run)) []capture.Run {
		run := capture.Run{ID: "run", Kind: capture.ProxyRun, Ended: epoch}
		change(&run)
		return []capture.Run{run}
	}
	for name, test := range map[string]struct {
		runs        []capture.Run
		options     Options
		first, last edit
	}{
		"an interrupted replay":  {first: ofTrace("a", 3), last: ofTrace("a", 3)},
		"a user who joined late": {first: func(x *capture.Exchange) { x.Origin = &capture.Origin{SessionLen: 2, Resumed: true} }, last: a},
		"the last was cancelled": {first: a, last: outcome(capture.Cancelled)},
		"a tool is running":      {first: a, last: func(x *capture.Exchange) { x.Reply.FinishReason = "tool_calls" }},
		"it began earlier":       {first: func(x *capture.Exchange) { x.IDs.PreviousReply = "resp_0" }, last: a},
		"a part is not selected": {options: Options{Keep: func(x *capture.Exchange) bool { return x.Model == "m" }}, first: a, last: model("n")},
		"segments were deleted":  {runs: proxy(func(r *capture.Run) { r.Missing, r.MissingUntil = 1, epoch.Add(-100*ms) }), first: a, last: a},
		"requests were sampled":  {runs: proxy(func(r *capture.Run) { r.Settings = map[string]string{"sample": "0.5"} }), first: a, last: a},
	} {
		s := summarize(test.runs, test.options, with(stream(0, 100), a, test.first), with(stream(500, 100), a, test.last))
		if got := counts(s); got != "0 completed, 0 failed, 1 cut" || s.Sessions.Latency(FigureSession).Count() > 0 || !strings.Contains(fmt.Sprint(s.Warnings), "1 of 1 session was cut") {
			t.Errorf("%s: %s; %q", name, got, s.Warnings)
		}
	}
}

func TestSessionsOfRepeatsAreApartAndOfShardsTogether(t *testing.T) {
	one, two := ended("one"), ended("two")
	exchanges := []*capture.Exchange{with(stream(0, 100), inRun("one"), ofTrace("a", 2)), with(stream(500, 100), inRun("two"), ofTrace("a", 2))}
	if got := counts(summarize([]capture.Run{one, two}, Options{}, exchanges...)); got != "0 completed, 0 failed, 2 cut" {
		t.Errorf("repeats: %s", got)
	}
	one.Shard, two.Shard = &capture.Shard{Group: "g", Count: 2}, &capture.Shard{Group: "g", Index: 1, Count: 2}
	if got := counts(summarize([]capture.Run{one, two}, Options{}, exchanges...)); got != "1 completed, 0 failed, 0 cut" {
		t.Errorf("shards: %s", got)
	}
}

func TestAReplaysSessionsAreNotKept(t *testing.T) {
	tally := NewTally(nil, Options{})
	for i := range 99 {
		tally.Add(with(stream(i, 1), ofTrace(fmt.Sprint(i/3), 3)))
		tally.Add(with(stream(i, 1), ofTrace(fmt.Sprint("lone", i), 0)))
	}
	if kept := len(tally.sessions.open); kept > 0 || tally.Summary().Sessions.Completed != 33+99 {
		t.Errorf("%d are kept", kept)
	}
}

func TestGroups(t *testing.T) {
	by := Grouping{Field: "model", Groups: []Group{{Value: "m"}, {Value: "n", Period: true}, {Value: "empty"}}, Of: func(x *capture.Exchange) int {
		return map[string]int{"m": 0, "n": 1, "o": 2}[x.Model]
	}}
	s := summarize(nil, Options{By: by},
		with(stream(0, 100), inSession("a")), with(stream(200, 300), inSession("a")),
		with(stream(1000, 50), inSession("both")), with(stream(1500, 500), inSession("both"), model("n")),
		with(stream(1600, 1), model("o"), func(x *capture.Exchange) { x.Dialect = "" }))
	if len(s.Groups) != 2 {
		t.Fatal(s.Groups)
	}
	m, n := s.Groups[0].Summary, s.Groups[1].Summary
	if !strings.Contains(fmt.Sprint(s.Warnings), "1 of 2 completed sessions has requests in several groups") {
		t.Error(s.Warnings)
	}
	near(t, "m's mean TTFT", m.Latency[FigureTTFT].Mean(), 150, 0)
	near(t, "m's rate, over the whole", m.RequestThroughput(), 3.0/2, 0)
	near(t, "n's rate, over its period", n.RequestThroughput(), 1/0.5, 0)
	near(t, "m's session", m.Sessions.Latency(FigureSession).Mean(), 500, 0)
	if got := counts(s) + "; " + counts(m) + "; " + counts(n); got != "2 completed, 0 failed, 0 cut; 1 completed, 0 failed, 1 cut; 0 completed, 0 failed, 1 cut" {
		t.Error(got)
	}
}

func TestALabelsSessionIsCutIfAReplayCutAPartOfIt(t *testing.T) {
	tally := NewTally(nil, Options{})
	for i, r := range []struct {
		label, played string
		size          int
	}{{"whole", "a", 2}, {"whole", "lone", 0}, {"whole", "a", 2}, {"cut", "b", 2}, {"cut", "c", 2}} {
		tally.AddFound(Found{Exchange: with(stream(100*i, 10), ofTrace(r.label, r.size)), Evidence: session.ByLabel, Played: r.played})
	}
	s := tally.Summary()
	if got := counts(s); got != "1 completed, 0 failed, 1 cut" {
		t.Error(got)
	}
	near(t, "the whole session", s.Sessions.Latency(FigureSession).Max(), 210, 0)
}

func TestSessionTimesOfAnOpenLoopAreCalledTheTraces(t *testing.T) {
	for set, want := range map[string]bool{"": true, "sessions": false, "conversations": false} {
		run := capture.Run{ID: "run", Kind: capture.ReplayRun, Ended: epoch, Settings: map[string]string{set: "true"}}
		s := summarize([]capture.Run{run}, Options{},
			with(stream(0, 100), inRun("run"), ofTrace("a", 2)), with(stream(500, 100), inRun("run"), ofTrace("a", 2)))
		if strings.Contains(fmt.Sprint(s.Warnings), "are the trace's") != want {
			t.Errorf("%q: %q", set, s.Warnings)
		}
	}
}
