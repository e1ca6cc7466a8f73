package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

// chain returns a session of four turns, recorded a step apart.
func chain(name string, step, think time.Duration) []trace.Request {
	turns := []string{"the question of " + name}
	list := []trace.Request{chat(name+"0", 0, turns...)}
	for i := 1; i < 4; i++ {
		turns = append(turns, "old", fmt.Sprint("q", i))
		list = append(list, after(list[i-1].ID, think, chat(fmt.Sprint(name, i), time.Duration(i)*step, turns...)))
	}
	return list
}

// until runs users until so many requests have ended.
func until(t *testing.T, n int, o Options, tr *trace.Trace) played {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	o.Duration, o.OnExchange = time.Hour, func(*capture.Exchange) {
		if n--; n == 0 {
			stop()
		}
	}
	p, err := playUntil(ctx, t, o, tr)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the users stopped with the error %v", err)
	}
	return p
}

func TestUsersKeepThatManySessionsAlive(t *testing.T) {
	// The engine answers only when three requests are open, so no user can drop out.
	var mu sync.Mutex
	open, full := 0, make(chan struct{})
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		mu.Lock()
		wait := full
		if open++; open == 3 {
			close(full)
			open, full = 0, make(chan struct{})
		}
		mu.Unlock()
		select {
		case <-wait:
			say(w, "ok")
		case <-a.Context().Done():
		}
	})
	p := until(t, 60, Options{BaseURL: engine.URL, Users: 3}, traceOf(t, inOrder(chain("a", 0, ms), chain("b", 0, ms))...))

	sessions, bodies := map[string][]*capture.Exchange{}, map[string]bool{}
	for _, x := range p.exchanges {
		if x.Outcome == capture.OK {
			sessions[x.Session] = append(sessions[x.Session], x)
			if bodies[string(x.Request.Body)] {
				t.Errorf("this was sent twice: %s", x.Request.Body)
			}
			bodies[string(x.Request.Body)] = true
		}
	}
	played := map[byte]int{}
	for name, s := range sessions {
		played[name[0]]++
		alive := 0
		for _, other := range sessions {
			if !other[0].Start.After(s[0].Start) && endOf(other[len(other)-1]).After(s[0].Start) {
				alive++
			}
		}
		if alive > 3 {
			t.Errorf("%d sessions were alive as %s began", alive, name)
		}
		for i, x := range s[1:] {
			if gap := x.Start.Sub(endOf(s[i])); gap < ms {
				t.Errorf("%s left %v after the turn before it", x.Origin.ID, gap)
			}
		}
	}
	if played['a'] < 6 || played['b'] < 6 || p.runs[0].Settings["users"] != "3" {
		t.Errorf("the sessions were played %v times, with the settings %v", played, p.runs[0].Settings)
	}
}

func TestUsersBeginAtStaggeredPoints(t *testing.T) {
	// No turn follows another within the run, so each user sends just one.
	tr := traceOf(t, chain("a", 40*ms, time.Hour)...)
	o := Options{BaseURL: script(t, sayHello).URL, Users: 4, Duration: time.Minute}
	p, err := playUntil(t.Context(), t, o, tr)
	if err != nil {
		t.Fatal(err)
	}
	// They begin at 0, 30, 60 and 90 ms of the session's 120. The last user ends it,
	// and goes on to a new one.
	var got []string
	for _, x := range p.exchanges[:min(len(p.exchanges), 4)] {
		got = append(got, fmt.Sprint(x.Origin.ID[:2], " ", x.Due.Sub(p.exchanges[0].Due), " ", x.Origin.Resumed))
	}
	if want := "a0 0s false, a1 10ms true, a2 20ms true, a3 30ms true"; strings.Join(got, ", ") != want || len(p.exchanges) != 5 {
		t.Fatalf("%d requests, of which the first are %q, want %s", len(p.exchanges), got, want)
	}
	if next := p.exchanges[4]; next.Origin.ID[:2] != "a0" || next.Due.Sub(endOf(p.exchanges[3])).Abs() > ms/100 {
		t.Errorf("%s was due %v after the session before it", next.Origin.ID, next.Due.Sub(endOf(p.exchanges[3])))
	}
	p.wantWarning(t, "3 of 5 requests carried a history that the engine had not seen")
}

func TestUsersStopAtTheDuration(t *testing.T) {
	const duration = 150 * ms
	engine := script(t, func(w http.ResponseWriter, _ arrived) { w.WriteHeader(http.StatusServiceUnavailable) })
	p := play(t, Options{BaseURL: engine.URL, Users: 2, Duration: duration, Runs: 2}, chain("a", 0, 5*ms)...)
	first := map[string]time.Time{}
	for _, x := range p.exchanges {
		if first[x.Run].IsZero() {
			first[x.Run] = x.Due
		}
		if due := x.Due.Sub(first[x.Run]); due >= duration {
			t.Errorf("%s was due at %v", x.Origin.ID, due)
		}
	}
	if len(p.runs) != 2 {
		t.Errorf("%d runs", len(p.runs))
	}
}

func TestShardsDivideTheUsers(t *testing.T) {
	// No turn follows another within the run, so the requests count the users.
	engine, out := script(t, sayHello), t.TempDir()
	tr := traceOf(t, inOrder(chain("a", 0, time.Hour), chain("b", 0, time.Hour))...)
	var shards sync.WaitGroup
	for i := range 2 {
		shards.Go(func() {
			o := Options{BaseURL: engine.URL, Out: out, Users: 3, Duration: time.Minute, Shard: &Shard{Index: i, Count: 2, RunID: "job"}}
			if _, err := Run(t.Context(), tr, o); err != nil {
				t.Error(err)
			}
		})
	}
	shards.Wait()
	perRun, names := map[string]int{}, map[string]bool{}
	for _, x := range readBack(t, out).exchanges {
		perRun[x.Run]++
		names[x.Session] = true
	}
	if counts := slices.Sorted(maps.Values(perRun)); !slices.Equal(counts, []int{1, 2}) || len(names) != 3 {
		t.Errorf("the shards had %v users, in the sessions %v", counts, names)
	}
}

func TestSessionOptionsAreChecked(t *testing.T) {
	tr := traceOf(t, spaced(2, ms)...)
	for want, o := range map[string]Options{
		"--users needs --duration":    {Users: 1},
		"from 1 to a million":         {Users: -1},
		"keeps the recorded times":    {Sessions: true, Conversations: true},
		"leaves some of the 3 shards": {Users: 2, Duration: ms, Shard: &Shard{Count: 3, RunID: "a"}},
	} {
		wantError(t, o.Check(tr), want)
	}
}
