package compare

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// sessionLoad is a replay of sessions of two turns with a pause of one second. Each
// turn of session i takes (1 + i%7) × 100 ms × slowness.
type sessionLoad struct {
	sessions, slowness int
	settings           map[string]string
	// reversed starts them in the opposite order, and cutFrom leaves the second turn of
	// those with that many tenths of a second or more unsent.
	reversed bool
	cutFrom  int
}

var bySessions = map[string]string{"sessions": "true", "speed": "1"}

func (l sessionLoad) source() Source {
	var all []*capture.Exchange
	for i := range l.sessions {
		at, tenths := time.Duration(i)*10*time.Millisecond, 1+i%7
		if l.reversed {
			at = time.Second - at
		}
		took := time.Duration(tenths*l.slowness) * 100 * time.Millisecond
		for turn := range 2 {
			if turn == 1 && l.cutFrom > 0 && tenths >= l.cutFrom {
				break
			}
			start := resultEpoch.Add(at + time.Duration(turn)*(took+time.Second))
			all = append(all, &capture.Exchange{
				Run: "run", Dialect: "chat", Outcome: capture.OK, Due: start, Start: start, Reply: capture.Reply{Status: 200, End: took},
				Session: fmt.Sprint("s", i), Origin: &capture.Origin{ID: fmt.Sprint(i, "/", turn), SessionLen: 2},
			})
		}
	}
	slices.SortStableFunc(all, func(a, b *capture.Exchange) int { return a.Start.Compare(b.Start) })
	runs := []capture.Run{{ID: "run", Kind: capture.ReplayRun, Trace: "t", Ended: resultEpoch, Settings: l.settings}}
	return FromCapture("capture", runs, func(yield func(*capture.Exchange, error) bool) {
		for _, x := range all {
			if !yield(x, nil) {
				return
			}
		}
	})
}

func TestASlowerEngineMakesSessionsWorse(t *testing.T) {
	for _, sessions := range []int{7, 70} {
		base, slow := sessionLoad{sessions: sessions, slowness: 1, settings: bySessions}, sessionLoad{sessions: sessions, slowness: 3, settings: bySessions}
		c := mustCompare(t, base.source(), slow.source(), failIf(t, "mean_session_ms>+10%", "median_session_wait>+10%"))
		// The mean turn takes 400 ms on the base.
		whole, wait := c.row("mean_session_ms"), c.row("median_session_wait_ms")
		if c.Verdict != Worse || whole.Verdict != Worse || !near(whole.Base, 1800) || !near(whole.New, 3400) || !near(wait.Change, 2) || c.PairedSessions != sessions {
			t.Errorf("%d sessions: %s %s; %+v %+v", sessions, c.Verdict, c.Reason, whole, wait)
		}
		if len(c.Concerns) > 0 {
			t.Errorf("the engine's own pace is held against it: %s", c.Concerns[0].Text)
		}
	}
}

func TestSessionsPairByName(t *testing.T) {
	base := sessionLoad{sessions: 70, slowness: 1, settings: bySessions}
	new := sessionLoad{sessions: 70, slowness: 1, settings: bySessions, reversed: true, cutFrom: 7}
	c := mustCompare(t, base.source(), new.source(), failIf(t, "mean_session_ms>+1%"))
	if row := c.row("mean_session_ms"); row.Verdict != NotWorse || !near(row.Base, 1700) || !near(row.New, 1700) || !near(row.High, 0) {
		t.Errorf("%+v", row)
	}
	if !strings.Contains(fmt.Sprint(c.Notes), "of the 60 sessions that every run completed") {
		t.Error(c.Notes)
	}
}

func TestWhenSessionsAreJudged(t *testing.T) {
	same := func(sessions int, settings map[string]string, limits ...string) *Comparison {
		l := sessionLoad{sessions: sessions, slowness: 1, settings: settings}
		return mustCompare(t, l.source(), l.source(), failIf(t, limits...))
	}
	if row := same(30, bySessions).row("median_session_ms"); row.Verdict != NotWorse {
		t.Errorf("by default: %+v", row)
	}
	if row := same(3, bySessions).row("median_session_ms"); row.Verdict != "" || !near(row.New, 1400) {
		t.Errorf("too few: %+v", row)
	}
	if c := same(30, nil, "mean_session_ms>+10%"); c.Verdict != Invalid || !strings.Contains(c.Reason, "Replay with --sessions") {
		t.Errorf("an open loop: %s %s", c.Verdict, c.Reason)
	}
	for _, c := range []*Comparison{same(30, nil), mustCompare(t, load{}.source(), load{}.source(), Options{})} {
		if slices.ContainsFunc(c.Rows, func(r Row) bool { return strings.Contains(r.Figure, "session") }) || len(c.Concerns) > 0 {
			t.Errorf("unasked: %+v", c.Rows)
		}
	}
}

func TestMoreUsersAreAnotherLoad(t *testing.T) {
	users := func(n string) map[string]string { return map[string]string{"sessions": "true", "users": n} }
	c := mustCompare(t, sessionLoad{sessions: 70, slowness: 1, settings: users("10")}.source(),
		sessionLoad{sessions: 70, slowness: 2, settings: users("40")}.source(), failIf(t, "mean_session_ms>+10%"))
	if c.Verdict != Invalid || !strings.Contains(c.Reason, "--users 10 against 40") {
		t.Errorf("%s %s", c.Verdict, c.Reason)
	}
}
