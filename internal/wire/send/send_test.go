package send

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

// A fakeClock stands still until the dispatcher waits, and then jumps to the alarm.
type fakeClock struct {
	beforeJump func()

	mu         sync.Mutex
	now, alarm time.Time
}

func (c *fakeClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *fakeClock) SetAlarm(at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarm = at
}

func (c *fakeClock) WaitAlarm() {
	c.beforeJump()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alarm.After(c.now) {
		c.now = c.alarm
	}
}

func (c *fakeClock) Close() {}

// A fixture is a Sender on a fakeClock, for which connecting takes no time.
type fixture struct {
	*Sender
	t *testing.T
	// onWait, if set, is called whenever the dispatcher goes to sleep.
	onWait func()

	recorded  sync.Mutex
	exchanges []*capture.Exchange
}

func newFixture(t *testing.T, o Options) *fixture {
	f := &fixture{t: t}
	o.Recorder = observe.NewRecorder(observe.Options{Sink: func(x *capture.Exchange) {
		f.recorded.Lock()
		defer f.recorded.Unlock()
		f.exchanges = append(f.exchanges, x)
	}})
	// Replies have real times, and must not seem to come before their requests.
	o.Clock = &fakeClock{now: time.Now().Add(-time.Hour), beforeJump: func() {
		for f.dialing() {
			time.Sleep(ms)
		}
		if f.onWait != nil {
			f.onWait()
		}
	}}
	var err error
	if f.Sender, err = New(o); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) dialing() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.spares, func(c spareConns) bool { return c.dialing > 0 })
}

func (f *fixture) push(due time.Duration, r Request) {
	r.Method, r.Target = http.MethodPost, "/x"
	reserved, _ := f.Reserve(f.t.Context(), due)
	f.Push(f.t.Context(), reserved, due, r)
}

// run starts a second from now, and returns when each request left.
func (f *fixture) run() (starts []time.Duration) {
	ctx := f.t.Context()
	origin := f.Start(ctx, f.now().Add(time.Second))
	f.Run(ctx, ctx)
	f.Close()
	f.options.Recorder.Close()
	slices.SortFunc(f.exchanges, func(a, b *capture.Exchange) int { return cmp.Compare(a.Number, b.Number) })
	for i, x := range f.exchanges {
		if x.Outcome != capture.OK || x.Lag.Connect != 0 {
			f.t.Errorf("request %d is %s, and waited %v to connect", i, x.Outcome, x.Lag.Connect)
		}
		starts = append(starts, x.Start.Sub(origin))
	}
	return starts
}

// echo returns a pool of a server that answers, once ready is closed, with what it got.
func echo(t *testing.T, prefix, host string, ready <-chan struct{}) *upstream.Pool {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if ready != nil {
			<-ready
		}
		fmt.Fprintf(w, "%s%s %s %s", r.Host, r.RequestURI, r.Header.Get("A"), body)
	}))
	t.Cleanup(server.Close)
	pool, err := upstream.NewPool(server.URL+prefix, upstream.Options{Host: host})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

func TestRequestsLeaveExactlyOnTime(t *testing.T) {
	f := newFixture(t, Options{Upstreams: []*upstream.Pool{echo(t, "", "", nil)}})
	for _, due := range []time.Duration{4 * time.Second, 0, time.Microsecond, 25 * ms, 25 * ms} {
		f.push(due, Request{})
	}
	f.push(30*ms, Request{NotBefore: 730 * ms})
	f.EndInput()
	if got, want := f.run(), []time.Duration{0, time.Microsecond, 25 * ms, 25 * ms, 730 * ms, 4 * time.Second}; !slices.Equal(got, want) {
		t.Fatalf("left at %v, want %v", got, want)
	}
	if x := f.exchanges[4]; x.Lag.Turn != 700*ms || x.Start.Sub(x.Due) != 700*ms {
		t.Errorf("the request that was held back left %v after it was due, with the lag %+v", x.Start.Sub(x.Due), x.Lag)
	}
}

func TestPushWakesAnIdleDispatcher(t *testing.T) {
	f := newFixture(t, Options{Upstreams: []*upstream.Pool{echo(t, "", "", nil)}})
	var want []time.Duration
	f.onWait = func() {
		// Each is due before the dispatcher would have woken by itself.
		if sent, _ := f.Counts(); f.elapsed() >= 0 && sent == len(want) {
			if sent == 3 {
				f.EndInput()
				return
			}
			want = append(want, f.elapsed()+100*ms)
			f.push(want[sent], Request{})
		}
	}
	if got := f.run(); len(got) != 3 || !slices.Equal(got, want) {
		t.Errorf("left at %v, want %v", got, want)
	}
}

func TestUpstreamIsPickedAtLaunch(t *testing.T) {
	ready := make(chan struct{})
	f := newFixture(t, Options{
		Upstreams: []*upstream.Pool{echo(t, "", "a", ready), echo(t, "/long/prefix", "b.example", ready)},
		Route:     func(_ *Request, inFlight []int) int { return slices.Index(inFlight, slices.Min(inFlight)) },
	})
	var want []string
	for i, address := range []string{"a/x", "b.example/long/prefix/x", "a/x", "b.example/long/prefix/x"} {
		r := Request{Body: []byte(strings.Repeat(fmt.Sprint(i), i*100_000))}
		r.Header = []byte("A: b\r\n")
		if i == 3 {
			r.OnLaunch = func() { close(ready) }
		}
		f.push(0, r)
		want = append(want, fmt.Sprintf("%s b %s", address, r.Body))
	}
	f.EndInput()
	if n := len(f.run()); n != len(want) || !slices.Equal(f.inFlight, []int{0, 0}) {
		t.Fatalf("%d exchanges, and %v still in flight", n, f.inFlight)
	}
	for i, x := range f.exchanges {
		if string(x.Reply.Body) != want[i] {
			t.Errorf("request %d arrived as %.40q, want %.40q", i, x.Reply.Body, want[i])
		}
	}
}
