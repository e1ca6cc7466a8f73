package replay

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/proxy"
	"github.com/tokentape/tokentape/replay/trace"
)

// following starts Follow, and returns once its run has begun. The result waits for n
// exchanges, and then ends it.
func following(t *testing.T, dir string, delay time.Duration, source trace.Options, o Options) (await func(n int) played) {
	ctx, stop := context.WithCancel(t.Context())
	ended, done := make(chan struct{}, 1000), make(chan struct{})
	o.Out, o.OnExchange = t.TempDir(), func(*capture.Exchange) { ended <- struct{}{} }
	var err error
	go func() {
		defer close(done)
		_, err = Follow(ctx, dir, delay, source, o)
	}()
	t.Cleanup(func() { stop(); <-done })
	for !capture.Is(o.Out) {
		select {
		case <-done:
			t.Fatal(err)
		case <-time.After(ms):
		}
	}
	return func(n int) played {
		t.Helper()
		for i := range n {
			select {
			case <-ended:
			case <-done:
				t.Fatal(err)
			case <-time.After(time.Minute):
				t.Fatalf("only %d of %d requests ended", i, n)
			}
		}
		stop()
		<-done
		return readBack(t, o.Out)
	}
}

// store adds the exchanges to dir as one life of a proxy.
func store(t *testing.T, dir string, exchanges ...*capture.Exchange) {
	t.Helper()
	w, err := capture.Create(dir, capture.Run{Kind: capture.ProxyRun}, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i, x := range exchanges {
		x.Number = uint64(i)
		w.Write(x)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

func served(prompt, tenant string, start time.Time, took time.Duration) *capture.Exchange {
	r := chat("", 0, prompt)
	body, _ := r.Body.Bytes()
	return &capture.Exchange{
		Due: start, Start: start, Dialect: "chat", Outcome: capture.OK, Labels: []capture.Label{{Name: "tenant", Value: tenant}},
		Request: capture.Request{Method: http.MethodPost, Target: chatPath, Header: r.Header, Body: body},
		Reply:   capture.Reply{End: took}, Usage: capture.Usage{Output: capture.Count{Tokens: 7, Source: capture.FromEngine}},
	}
}

func TestFollowSendsWhatIsSelectedAfterTheDelayWithItsEdits(t *testing.T) {
	const delay = 500 * ms
	dir, engine := t.TempDir(), script(t, sayHello)
	store(t, dir, served("past", "a", time.Now().Add(-time.Minute), ms))
	await := following(t, dir, delay, trace.Options{Where: []string{"tenant=a"}}, Options{BaseURL: engine.URL, Model: "next", PinOutput: true})
	now := time.Now()
	starts := []time.Time{now, now.Add(400 * ms)}
	store(t, dir, served("first", "a", starts[0], ms), served("other", "b", now, ms))
	store(t, dir, served("second", "a", starts[1], ms))
	p := await(2)
	p.want(t, 2, capture.OK)
	recorded := readBack(t, dir).exchanges
	arrivals := engine.arrivals()
	slices.SortFunc(arrivals, func(a, b arrived) int { return strings.Compare(lastTurn(a), lastTurn(b)) })
	for i, a := range arrivals {
		want := fmt.Sprintf(`["%s","next",7]`, []string{"first", "second"}[i])
		if got := gjson.Get(a.body, "[messages.0.content,model,max_tokens]").Raw; got != want || a.at.Sub(starts[i]) < delay-ms {
			t.Errorf("got %s after %v, want %s", a.body, a.at.Sub(starts[i]), want)
		}
		if id := recorded[1+2*i].ID(); p.byID()[id] == nil {
			t.Errorf("no exchange has the origin %s", id)
		}
	}
	if len(engine.tried()) == 0 {
		t.Error("the pin was not tried")
	}
}

func TestARequestStoredTooLateIsCountedAndIsNotOurLateness(t *testing.T) {
	dir, engine := t.TempDir(), script(t, sayHello)
	await := following(t, dir, 0, trace.Options{}, Options{BaseURL: engine.URL})
	start := time.Now()
	store(t, dir, served("short", "a", start, 0))
	for len(engine.arrivals()) == 0 {
		time.Sleep(ms)
	}
	time.Sleep(400 * ms)
	end := time.Now()
	store(t, dir, served("long", "a", start, end.Sub(start)))
	p := await(2)
	p.wantWarning(t, "2 requests came too late from the followed capture")
	if x := p.exchanges[1]; x.Due.Before(end) {
		t.Errorf("it was due %v before it was stored", end.Sub(x.Due))
	}
}

func TestABacklogWaitsForSlotsAndLosesNothing(t *testing.T) {
	const n = 200
	dir, release := t.TempDir(), make(chan struct{})
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		<-release
		sayHello(w, a)
	})
	await := following(t, dir, 0, trace.Options{}, Options{BaseURL: engine.URL, MaxConcurrency: 2})
	var all []*capture.Exchange
	for i := range n {
		all = append(all, served(fmt.Sprint(i), "a", time.Now(), 0))
	}
	store(t, dir, all...)
	for len(engine.arrivals()) < 2 {
		time.Sleep(ms)
	}
	time.Sleep(300 * ms)
	close(release)
	p := await(n)
	p.want(t, n, capture.OK)
	if last := p.exchanges[n-1]; last.Lag.Slot < 200*ms {
		t.Errorf("the last request's lag is %+v", last.Lag)
	}
}

func TestABacklogThatIsLeftIsReported(t *testing.T) {
	dir, engine := t.TempDir(), script(t, staySilent)
	await := following(t, dir, 0, trace.Options{}, Options{BaseURL: engine.URL, MaxConcurrency: 1})
	var all []*capture.Exchange
	for i := range 200 {
		all = append(all, served(fmt.Sprint(i), "a", time.Now(), 0))
	}
	store(t, dir, all...)
	for len(engine.arrivals()) == 0 {
		time.Sleep(ms)
	}
	time.Sleep(300 * ms)
	await(0).wantWarning(t, "That backlog was not sent")
}

func TestFollowedStatefulTurnsCarryTheirHistoryOrAreLeftOut(t *testing.T) {
	var all []*capture.Exchange
	// The first conversation began before the recording.
	for _, skipped := range []int{1, 0} {
		all = append(all, readBack(t, recordStateful(t, proxy.Options{}, 1, skipped)).exchanges...)
	}
	referring := *all[3]
	referring.Request.Body = []byte(`{"model":"m","input":[{"type":"item_reference","id":"msg_1"}]}`)
	all = slices.Insert(all, 0, &referring)
	dir, engine := t.TempDir(), &storingEngine{name: "new"}
	await := following(t, dir, 0, trace.Options{}, Options{BaseURL: engine.start(t), MaxConcurrency: 1})
	for i, x := range all {
		x.Start, x.Reply.End = time.Now().Add(time.Duration(i)*ms), 0
	}
	store(t, dir, all...)
	p := await(4)
	p.want(t, 4, capture.OK)
	engine.want(t, 0, promptsWith("old")...)
	p.wantWarning(t, "only the recorded engine has: 4.")
}

func TestFollowFillsShapes(t *testing.T) {
	all := readBack(t, recordStateful(t, proxy.Options{ShapeKey: []byte("0123456789abcdef0123456789abcdef")}, 1, 0)).exchanges
	dir, engine := t.TempDir(), &storingEngine{name: "new"}
	await := following(t, dir, 0, trace.Options{}, Options{BaseURL: engine.start(t)})
	for i, x := range all {
		x.Start = time.Now().Add(time.Duration(i) * ms)
	}
	store(t, dir, all...)
	await(4).want(t, 4, capture.OK)
}

func TestFollowEndsWithItsDuration(t *testing.T) {
	o := Options{BaseURL: script(t, sayHello).URL, Out: t.TempDir(), Duration: 50 * ms}
	runs, err := Follow(t.Context(), t.TempDir(), time.Second, trace.Options{}, o)
	if err != nil || len(runs) != 1 || runs[0].Ended.Sub(runs[0].Began) < o.Duration || strings.Join(runs[0].Warnings, "") != "" {
		t.Errorf("got %+v, %v", runs, err)
	}
}

func TestFollowRefusesWhatItCannotDo(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	store(t, dir, served("past", "a", time.Now(), ms))
	for part, c := range map[string]struct {
		source trace.Options
		Options
	}{
		"its own requests again": {Options: Options{Out: filepath.Join(dir, "new", "deeper")}},
		"none of --speed":        {Options: Options{Out: out, Speed: 2}},
		"of a known API":         {Options: Options{Out: out, Endpoint: "/mine"}},
		"at its own times":       {trace.Options{Rate: 1}, Options{Out: out}},
		`has the field "tenat"`:  {trace.Options{Where: []string{"tenat=a"}}, Options{Out: out}},
	} {
		_, err := Follow(t.Context(), dir, 0, c.source, c.Options)
		wantError(t, err, part)
	}
}
