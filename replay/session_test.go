package replay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/replay/trace"
)

// agent returns a session that was recorded on an engine that took this long for each
// request. The root spawns two sub-agents, goes on meanwhile, and then joins both:
//
//	root ─┬─ wait ────────┬─ join ── last
//	      ├─ left ─ left2 ┤
//	      └─ right ───────┘
//
// Its longest path has five requests and 100 ms of gaps.
func agent(name string, start, recorded time.Duration) []trace.Request {
	var list []trace.Request
	ends := map[string]time.Duration{}
	add := func(id string, think time.Duration, parent, spawnedBy string, joins ...string) {
		r := chat(name+id, start, name+id)
		link := func(id string) string {
			if id == "" {
				return ""
			}
			r.At = max(r.At, ends[id]+think)
			return name + id
		}
		r.Think, r.Parent, r.SpawnedBy = think, link(parent), link(spawnedBy)
		for _, id := range joins {
			r.Joins = append(r.Joins, link(id))
		}
		ends[id], list = r.At+recorded, append(list, r)
	}
	add("root", 0, "", "")
	add("wait", 5*ms, "root", "")
	add("left", 10*ms, "", "root")
	add("right", 15*ms, "", "root")
	add("left2", 20*ms, "left", "")
	add("join", 30*ms, "wait", "", "left2", "right")
	add("last", 40*ms, "join", "")
	return list
}

func inOrder(sessions ...[]trace.Request) []trace.Request {
	list := slices.Concat(sessions...)
	slices.SortStableFunc(list, func(a, b trace.Request) int { return int(a.At - b.At) })
	return list
}

func linksOf(r trace.Request) []string {
	return slices.DeleteFunc(append([]string{r.Parent, r.SpawnedBy}, r.Joins...), func(id string) bool { return id == "" })
}

// A timedEngine takes a fixed time for each request, and notes by its own clock when
// each came and when it began to answer.
type timedEngine struct {
	*scripted
	lock           sync.Mutex
	came, answered map[string]time.Time
}

func takes(t *testing.T, d time.Duration) *timedEngine {
	e := &timedEngine{came: map[string]time.Time{}, answered: map[string]time.Time{}}
	e.scripted = script(t, func(w http.ResponseWriter, a arrived) {
		time.Sleep(d)
		e.lock.Lock()
		e.came[lastTurn(a)], e.answered[lastTurn(a)] = a.at, time.Now()
		e.lock.Unlock()
		say(w, "ok")
	})
	return e
}

func (e *timedEngine) wantLinksKept(t *testing.T, requests []trace.Request) {
	t.Helper()
	e.lock.Lock()
	defer e.lock.Unlock()
	for _, r := range requests {
		for _, link := range linksOf(r) {
			if gap := e.came[r.ID].Sub(e.answered[link]); gap < r.Think {
				t.Errorf("%s came %v after the answer to %s, want %v", r.ID, gap, link, r.Think)
			}
		}
	}
}

func (p played) byID() map[string]*capture.Exchange {
	all := map[string]*capture.Exchange{}
	for _, x := range p.exchanges {
		all[x.Origin.ID] = x
	}
	return all
}

func endOf(x *capture.Exchange) time.Time { return x.Start.Add(measure.End(x)) }

func TestSessionTimeFollowsTheEngine(t *testing.T) {
	for _, c := range []struct {
		name             string
		recorded, engine time.Duration
	}{
		{"slower", 10 * ms, 50 * ms},
		{"faster", 50 * ms, 10 * ms},
		{"hours faster", time.Hour, 10 * ms},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			requests := inOrder(agent("a", 0, c.recorded), agent("b", 7*ms, c.recorded))
			engine := takes(t, c.engine)
			p := play(t, Options{BaseURL: engine.URL, Sessions: true}, requests...)
			p.want(t, 14, capture.OK)
			engine.wantLinksKept(t, requests)
			sent := p.byID()
			if apart := sent["broot"].Due.Sub(sent["aroot"].Due); apart != 7*ms {
				t.Errorf("the sessions were due %v apart", apart)
			}
			for _, name := range []string{"a", "b"} {
				// A busy machine adds to the engine's time and to our lateness. Both are
				// measured, so the session's time can still be accounted for exactly.
				var added time.Duration
				want, last := 5*c.engine+100*ms, sent[name+"last"]
				for x := last; x != nil; {
					added += endOf(x).Sub(x.Due) - c.engine
					r := requests[slices.IndexFunc(requests, func(r trace.Request) bool { return r.ID == x.Origin.ID })]
					if x.Session != name+"root" || x.Origin.SessionLen != 7 || x.Lag.Turn != 0 || x.Start.Before(x.Due) {
						t.Errorf("%s is of the session %q of %d, and left %v after it was due with the lag %+v", r.ID, x.Session, x.Origin.SessionLen, x.Start.Sub(x.Due), x.Lag)
					}
					var latest *capture.Exchange
					for _, link := range linksOf(r) {
						if latest == nil || endOf(sent[link]).After(endOf(latest)) {
							latest = sent[link]
						}
					}
					if x = latest; r.ID == name+"join" && x != sent[name+"left2"] {
						// A stall made a shorter path the longest: it lacks a request and some gap.
						want -= c.engine + map[string]time.Duration{"wait": 25 * ms, "right": 15 * ms}[x.Origin.ID[1:]]
					}
				}
				if took := endOf(last).Sub(sent[name+"root"].Due); took < 5*c.engine+100*ms || (took-added-want).Abs() > ms {
					t.Errorf("the session took %v, of which the machine added %v; want %v", took, added, want)
				}
			}
			if len(p.runs[0].Warnings) > 1 || p.runs[0].Settings["sessions"] != "true" {
				t.Errorf("the run has the warnings %q and the settings %v", p.runs[0].Warnings, p.runs[0].Settings)
			}
		})
	}
}

func TestConversationsKeepLinksAndRecordedTimes(t *testing.T) {
	for _, took := range []time.Duration{0, 60 * ms} {
		requests := inOrder(agent("", 0, 30*ms))
		engine := takes(t, took)
		sent := play(t, Options{BaseURL: engine.URL, Conversations: true}, requests...).byID()
		engine.wantLinksKept(t, requests)
		for _, r := range requests {
			if x := sent[r.ID]; x.Due.Sub(sent["root"].Due) != r.At || x.Start.Before(x.Due) {
				t.Errorf("%s was due at %v and left %v later, want it due at %v", r.ID, x.Due.Sub(sent["root"].Due), x.Start.Sub(x.Due), r.At)
			}
		}
	}
}

func TestSessionsCarryTheEnginesReplies(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) { say(w, "re "+lastTurn(a)) })
	play(t, Options{BaseURL: engine.URL, Sessions: true}, threeTurns(0)...).want(t, 3, capture.OK)
	if got := texts(engine.arrivals()[2].body); got != `["q1","re q1","q2","re q2","q3"]` {
		t.Errorf("the third turn is %s", got)
	}
}

func TestARequestWithoutLinksKeepsItsOffset(t *testing.T) {
	title, slow := chat("title", 130*ms, "title"), chat("slow", 10*ms, "slow")
	title.Session, slow.Session = "s", "s"
	// The first is answered only once the last has come.
	engine := script(t, barrier(3))
	sent := play(t, Options{BaseURL: engine.URL, Sessions: true, Speed: 2}, slow, chat("other", 20*ms), title).byID()
	if offset := sent["title"].Due.Sub(sent["slow"].Due); offset != 60*ms || sent["title"].Session != "s" || sent["other"].Session != "other" {
		t.Errorf("it was due %v after the first, in the session %q", offset, sent["title"].Session)
	}
}

func TestAFailureDoesNotStrandItsSession(t *testing.T) {
	for outcome, fail := range map[capture.Outcome]func(http.ResponseWriter, arrived){
		capture.HTTPError: func(w http.ResponseWriter, _ arrived) { w.WriteHeader(http.StatusInternalServerError) },
		capture.Truncated: func(http.ResponseWriter, arrived) { panic(http.ErrAbortHandler) },
		capture.Timeout:   staySilent,
		capture.Cancelled: staySilent,
	} {
		t.Run(string(outcome), func(t *testing.T) {
			t.Parallel()
			failing := map[string]bool{"root": true, "right": true}
			engine := script(t, func(w http.ResponseWriter, a arrived) {
				if failing[lastTurn(a)] {
					fail(w, a)
				} else {
					say(w, "ok")
				}
			})
			requests, o := inOrder(agent("", 0, time.Hour)), Options{BaseURL: engine.URL, Sessions: true}
			for i, r := range requests {
				if outcome == capture.Cancelled && failing[r.ID] {
					requests[i].HangUp = 20 * ms
				}
			}
			if outcome == capture.Timeout {
				o.Timeout = 300 * ms
			}
			sent := play(t, o, requests...).byID()
			if len(sent) != 7 || sent["root"].Outcome != outcome || sent["right"].Outcome != outcome {
				t.Fatalf("%d requests were sent, and the first is %s", len(sent), sent["root"].Outcome)
			}
			if gap := sent["join"].Start.Sub(endOf(sent["right"])); gap < 30*ms {
				t.Errorf("the join left %v after the failure", gap)
			}
		})
	}
}

func TestAnOpenLoopSaysHowManyLeftEarly(t *testing.T) {
	// Nothing of the agent is answered until all of it has come.
	held := barrier(7)
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		if strings.HasPrefix(lastTurn(a), "a") {
			held(w, a)
		} else {
			say(w, "ok")
		}
	})
	requests := inOrder(agent("a", 0, 0), []trace.Request{chat("1", 0, "q1"), after("1", 0, chat("2", 300*ms, "q1", "old", "q2"))})
	p := play(t, Options{BaseURL: engine.URL}, requests...)
	early := 6
	if sent := p.byID(); sent["2"].Start.Before(endOf(sent["1"])) {
		early++
	}
	p.wantWarning(t, fmt.Sprintf("%d of 9 requests left before the replies that they follow had ended", early))
}

func TestDurationCutsAndLoopsSessions(t *testing.T) {
	engine := script(t, sayHello)
	requests := []trace.Request{
		chat("1", 0, "q1"),
		after("1", 0, chat("2", 20*ms, "q1", "old", "q2")),
		after("2", time.Hour, chat("3", 40*ms, "q1", "old", "q2", "old", "q3")),
		after("3", 0, chat("4", 300*ms, "q1", "old", "q2", "old", "q3", "old", "q4")),
	}
	// The period is 400 ms.
	p := play(t, Options{BaseURL: engine.URL, Sessions: true, Duration: 800 * ms}, requests...)
	var got []string
	for _, x := range p.exchanges {
		got = append(got, fmt.Sprintf("%s in %s of %d", x.Origin.ID, x.Session, x.Origin.SessionLen))
	}
	if slices.Sort(got); strings.Join(got, ", ") != "1 in 1 of 4, 1 in 1@1 of 4, 2 in 1 of 4, 2 in 1@1 of 4" {
		t.Errorf("sent %q", got)
	}
}

func TestASessionUnderWayGetsASlotFirst(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		time.Sleep(2 * ms)
		say(w, "ok")
	})
	var sessions [][]trace.Request
	for i := range 200 {
		id := fmt.Sprint(i)
		sessions = append(sessions, []trace.Request{chat(id, 0, id), after(id, 0, chat(id+"b", time.Hour, id, "old", id+"b"))})
	}
	p := play(t, Options{BaseURL: engine.URL, Sessions: true, MaxConcurrency: 1}, inOrder(sessions...)...)
	if p.want(t, 400, capture.OK); p.byID()["0b"].Number > p.byID()["199"].Number {
		t.Error("the first session's second turn waited for all the other sessions to begin")
	}
}

func TestSessionsStayWholeOnOneShard(t *testing.T) {
	title := chat("atitle", time.Second)
	title.Session = "aroot"
	tr := traceOf(t, inOrder(agent("a", 0, time.Second), agent("b", ms, time.Second), agent("c", 2*ms, time.Second), []trace.Request{title})...)
	for _, sessions := range []bool{false, true} {
		for i, want := range []string{"aaaaaaaaccccccc", "bbbbbbb"} {
			var got []byte
			for word := range strings.FieldsSeq(describe(t, tr, Options{Sessions: sessions, Shard: &Shard{Index: i, Count: 2}})) {
				got = append(got, word[0])
			}
			if slices.Sort(got); string(got) != want {
				t.Errorf("shard %d sends %s, want %s", i, got, want)
			}
		}
	}
}

func TestInterruptEndsWaitingSessions(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	o := Options{BaseURL: script(t, sayHello).URL, Sessions: true, OnExchange: func(*capture.Exchange) { interrupt() }}
	p, err := playUntil(ctx, t, o, traceOf(t, threeTurns(time.Hour)...))
	if !errors.Is(err, context.Canceled) || len(p.exchanges) != 1 {
		t.Errorf("%d exchanges, and the error %v", len(p.exchanges), err)
	}
}

func TestRefusedSessionsStopTheRun(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, _ arrived) { w.WriteHeader(http.StatusUnauthorized) })
	requests := []trace.Request{chat("0", 0)}
	for i := 1; i < 1000; i++ {
		requests = append(requests, after(fmt.Sprint(i-1), 5*ms, chat(fmt.Sprint(i), time.Duration(i)*time.Second, "q", "r", "q")))
	}
	p, err := playUntil(t.Context(), t, Options{BaseURL: engine.URL, Sessions: true}, traceOf(t, requests...))
	if wantError(t, err, "401"); len(p.exchanges) == len(requests) {
		t.Error("the whole session was sent")
	}
}
