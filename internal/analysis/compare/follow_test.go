package compare

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// part keeps the requests from first up to end.
func part(s Source, first, end uint64) Source {
	s.exchanges = query.Filter(s.exchanges, func(x *capture.Exchange) bool { return first <= x.Number && x.Number < end })
	return s
}

func TestGrowingCapturesAreComparedOnWhatBothHave(t *testing.T) {
	follow := map[string]string{"follow": "true"}
	cutOff := func(after time.Duration) Source {
		return load{settings: follow, edit: func(i int, x *capture.Exchange) {
			if i >= 70 {
				x.Outcome, x.Reply = capture.Cancelled, capture.Reply{End: after}
			}
		}}.source()
	}
	production, follower := part(load{production: true}.source(), 30, 100), load{settings: follow}.source()
	for name, c := range map[string]struct {
		base, new Source
		requests  int
		worse     bool
	}{
		"production":    {production, part(follower, 0, 80), 50, false},
		"reversed":      {part(follower, 0, 80), production, 50, false},
		"two followers": {part(follower, 20, 100), part(follower, 0, 80), 60, false},
		"slower":        {production, part(load{settings: follow, slowness: 2}.source(), 0, 80), 50, true},
		"interrupted":   {production, cutOff(time.Millisecond), 40, false},
		"hanging":       {production, cutOff(time.Minute), 70, true},
	} {
		got := mustCompare(t, c.base, c.new, Options{})
		if got.Base.Requests != c.requests || got.New.Requests != c.requests || got.Verdict == Invalid || (got.Verdict == Worse) != c.worse {
			t.Errorf("%s: %d against %d requests, %s: %s", name, got.Base.Requests, got.New.Requests, got.Verdict, got.Reason)
		}
	}
	if _, err := Compare(production, part(follower, 0, 30), Options{}); err == nil || !strings.Contains(err.Error(), "no request in common") {
		t.Errorf("got %v", err)
	}
}

func TestAFollowerIsNotToldToMakeMoreRuns(t *testing.T) {
	noCall := scripted{fields: weatherTool}
	side := func(l load, rest int) Source {
		return l.answering(func(_, i int) scripted { return []scripted{goodCall, noCall}[(i+rest)%2] })
	}
	for _, follow := range []bool{false, true} {
		new := load{settings: map[string]string{"follow": fmt.Sprint(follow)}}
		c := mustCompare(t, side(load{production: true}, 0), side(new, 1), failIf(t, "answer_drift>5%"))
		for _, advice := range []string{c.Reason, strings.Join(c.Notes, " "), strings.Join(c.Answers.Notes, " ")} {
			if !strings.Contains(advice, "--runs 3") || strings.Contains(advice, "--runs 3 in place of --follow") != follow {
				t.Errorf("follow is %v: %s", follow, advice)
			}
		}
	}
}

func TestARestartOfOneSideDoesNotChangeItsRates(t *testing.T) {
	// Nothing comes for 10 s in the middle, and the second half may be of another run.
	side := func(l load, restarted bool) Source {
		l.edit = func(i int, x *capture.Exchange) {
			if i < 50 {
				return
			}
			if x.Due, x.Start = x.Due.Add(10*time.Second), x.Start.Add(10*time.Second); x.Origin != nil {
				x.Origin.ID = fmt.Sprint("prod2/", i)
			}
			if restarted {
				x.Run += "2"
			}
		}
		s := l.source()
		if second := s.runs[0]; restarted {
			second.ID += "2"
			s.runs = append(s.runs, second)
		}
		return s
	}
	production, follower := side(load{production: true}, true), load{settings: map[string]string{"follow": "true"}}
	for name, sides := range map[string][2]Source{
		"proxy and follower": {production, side(follower, false)},
		"proxy and replay":   {production, side(load{}, false)},
		"two followers":      {side(follower, true), side(follower, false)},
	} {
		c := mustCompare(t, sides[0], sides[1], Options{})
		if row := c.row("request_throughput"); c.Base.Requests != 100 || !near(row.Change, 0) || c.Verdict != NotWorse {
			t.Errorf("%s: %s, with %+v", name, c.Verdict, row)
		}
	}
}
