package sim

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A timedReply notes when each write came, counted from its request.
type timedReply struct {
	*httptest.ResponseRecorder
	began  time.Time
	writes []string
	times  []time.Duration
	cut    bool
}

func (r *timedReply) Write(p []byte) (int, error) {
	r.writes, r.times = append(r.writes, string(p)), append(r.times, time.Since(r.began))
	return r.ResponseRecorder.Write(p)
}

func post(ctx context.Context, h http.Handler, path, body string) (r *timedReply) {
	r = &timedReply{ResponseRecorder: httptest.NewRecorder(), began: time.Now()}
	defer func() {
		if p := recover(); p == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			r.cut = true
		} else if p != nil {
			panic(p)
		}
	}()
	h.ServeHTTP(r, httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body)))
	return r
}

const ms = time.Millisecond

func TestTokensComeAtTheSetTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{TTFT: 100 * ms, ITL: 20 * ms, Prefill: ms})
		r := post(t.Context(), e, "/v1/chat/completions",
			`{"messages":[{"role":"user","content":"one two three four"}],"stream":true,"max_tokens":3}`)
		// The role, then three tokens after a prefill of five.
		if want := []time.Duration{0, 105 * ms, 125 * ms, 145 * ms}; !slices.Equal(r.times, want) {
			t.Errorf("frames at %v, want %v:\n%s", r.times, want, r.Body)
		}
	})
}

func TestRequestsQueueForSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{TTFT: 100 * ms, Slots: 2})
		var wg sync.WaitGroup
		ends := make([]time.Duration, 5)
		for i := range ends {
			wg.Go(func() { ends[i] = post(t.Context(), e, "/v1/completions", `{"prompt":"hi"}`).times[0] })
			synctest.Wait()
		}
		metrics := httptest.NewRecorder()
		e.ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if !strings.Contains(metrics.Body.String(), "waiting 3\nvllm:num_requests_running 2\n") {
			t.Errorf("metrics:\n%s", metrics.Body)
		}
		wg.Wait()
		if want := []time.Duration{100 * ms, 100 * ms, 200 * ms, 200 * ms, 300 * ms}; !slices.Equal(ends, want) {
			t.Errorf("replies at %v, want %v", ends, want)
		}
	})
}

func TestCachedPrefixSkipsPrefill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{Prefill: ms})
		shared := strings.Repeat("word ", 40)
		check := func(prompt string, cached int64, took time.Duration) {
			t.Helper()
			r := post(t.Context(), e, "/v1/completions", fmt.Sprintf(`{"prompt":%q}`, prompt))
			got := gjson.Get(r.Body.String(), "usage.prompt_tokens_details.cached_tokens").Int()
			if got != cached || r.times[0] != took {
				t.Errorf("%d cached after %v, want %d after %v", got, r.times[0], cached, took)
			}
		}
		check(shared+"first", 0, 41*ms)
		check(shared+"second", 32, 9*ms)
		check("salt "+shared, 0, 41*ms)
		post(t.Context(), e, "/reset_prefix_cache", "")
		check(shared+"first", 0, 41*ms)
	})
}

func TestFaults(t *testing.T) {
	for fault, holds := range map[Fault]func(*timedReply) bool{
		Refuse: func(r *timedReply) bool { return r.Code == http.StatusServiceUnavailable },
		Fail: func(r *timedReply) bool {
			return len(r.writes) == 3 && strings.HasPrefix(r.writes[2], `data: {"error"`)
		},
		Cut:   func(r *timedReply) bool { return len(r.writes) == 2 && r.cut },
		Stall: func(r *timedReply) bool { return len(r.writes) == 2 && time.Since(r.began) == time.Hour },
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			e := New(Options{Faults: map[Fault]float64{fault: 1}})
			if r := post(ctx, e, "/v1/completions", `{"prompt":"hi","stream":true,"max_tokens":4}`); !holds(r) {
				t.Errorf("%s gave %d:\n%s", fault, r.Code, r.Body)
			}
		})
	}
}

func TestRefusalsDoNotQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Options{TTFT: time.Second, Slots: 1, Faults: map[Fault]float64{Refuse: 0.5}})
		var wg sync.WaitGroup
		var refused atomic.Int64
		for range 20 {
			wg.Go(func() {
				if r := post(t.Context(), e, "/v1/completions", `{"prompt":"hi"}`); r.Code != http.StatusOK {
					if refused.Add(1); r.times[0] != 0 {
						t.Errorf("refused after %v", r.times[0])
					}
				}
			})
		}
		if wg.Wait(); refused.Load() == 0 {
			t.Error("none was refused")
		}
	})
}

func TestEachPromptOfAListGetsItsChoices(t *testing.T) {
	r := post(t.Context(), New(Options{}), "/v1/completions", `{"prompt":["a b",[1,2,3]],"n":2,"max_tokens":5}`)
	const want = `[[0,1,2,3],5,20]`
	if got := gjson.Get(r.Body.String(), "[choices.#.index,usage.prompt_tokens,usage.completion_tokens]").Raw; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	for _, body := range []string{``, `{"prompt":`, `{"text":"hi"}`, `{"prompt":"hi","n":-1}`, `{"prompt":"hi","max_tokens":1e9}`, `{"prompt":"hi","n":1e6}`} {
		if r := post(t.Context(), New(Options{}), "/v1/completions", body); r.Code != http.StatusBadRequest {
			t.Errorf("%s gave %d", body, r.Code)
		}
	}
}
