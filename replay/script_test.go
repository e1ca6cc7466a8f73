package replay

import (
	"cmp"
	"context"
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
	"github.com/tokentape/tokentape/replay/trace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms       = time.Millisecond
	chatPath = "/v1/chat/completions"
)

// A scripted engine keeps the POSTs that it gets and answers them as a test says.
type scripted struct {
	*httptest.Server
	// routes serves all but the POSTs under /v1.
	routes *http.ServeMux

	// answersTrials passes trial requests to the test too. They are kept apart.
	answersTrials bool

	mu          sync.Mutex
	got, trials []arrived
}

type arrived struct {
	*http.Request
	body string
	at   time.Time
}

func script(t testing.TB, answer func(http.ResponseWriter, arrived)) *scripted {
	s := unstarted(t, answer)
	s.Start()
	return s
}

func unstarted(t testing.TB, answer func(http.ResponseWriter, arrived)) *scripted {
	s := &scripted{routes: http.NewServeMux()}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || !strings.Contains(r.URL.Path, "/v1/") {
			s.routes.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		a := arrived{r, string(body), time.Now()}
		trial := strings.Contains(a.body, briefPrompt) || strings.Contains(a.body, longPrompt)
		s.mu.Lock()
		if trial {
			s.trials = append(s.trials, a)
		} else {
			s.got = append(s.got, a)
		}
		s.mu.Unlock()
		if trial && !s.answersTrials {
			sayTokens(w, 16)
		} else {
			answer(w, a)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *scripted) arrivals() []arrived {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.got)
}

func (s *scripted) tried() []arrived {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.trials)
}

func sayTokens(w http.ResponseWriter, n int64) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"choices":[{"message":{"content":"x"},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":%d}}`, n)
}

func (s *scripted) get(route, text string) {
	s.routes.HandleFunc("GET "+route, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
}

func say(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"choices":[{"message":{"content":%q},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":2}}`, text)
}

func sayHello(w http.ResponseWriter, _ arrived) { say(w, "hello") }

// staySilent answers nothing until the client leaves.
func staySilent(_ http.ResponseWriter, a arrived) { <-a.Context().Done() }

func fixed(body string) *trace.Body {
	return trace.NewBody(func() ([]byte, error) { return []byte(body), nil })
}

// chat returns a request whose turns are the user's and the assistant's by turns.
func chat(id string, at time.Duration, turns ...string) trace.Request {
	var messages []string
	for i, text := range turns {
		messages = append(messages, fmt.Sprintf(`{"role":%q,"content":%q}`, []string{"user", "assistant"}[i%2], text))
	}
	return trace.Request{
		ID: id, At: at, Target: chatPath, Header: []capture.Header{{Name: "Content-Type", Value: "application/json"}},
		Body: fixed(`{"model":"m","messages":[` + strings.Join(messages, ",") + `]}`),
	}
}

// spaced returns n requests, a gap apart, whose ID and prompt is their index.
func spaced(n int, gap time.Duration) []trace.Request {
	requests := make([]trace.Request, n)
	for i := range requests {
		requests[i] = chat(fmt.Sprint(i), time.Duration(i)*gap, fmt.Sprint(i))
	}
	return requests
}

func traceOf(t testing.TB, requests ...trace.Request) *trace.Trace {
	t.Helper()
	tr, err := trace.Of(requests)
	if err != nil {
		t.Fatal(err)
	}
	return tr
}

// played is what a replay left in its capture.
type played struct {
	runs []capture.Run
	// exchanges are by run, and then in the order that they were sent.
	exchanges []*capture.Exchange
}

func play(t testing.TB, o Options, requests ...trace.Request) played {
	t.Helper()
	p, err := playUntil(t.Context(), t, o, traceOf(t, requests...))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func playUntil(ctx context.Context, t testing.TB, o Options, tr *trace.Trace) (played, error) {
	t.Helper()
	o.Out = cmp.Or(o.Out, t.TempDir())
	runs, err := Run(ctx, tr, o)
	if len(runs) == 0 {
		return played{}, err
	}
	return readBack(t, o.Out), err
}

func readBack(t testing.TB, folder string) (p played) {
	t.Helper()
	r, err := capture.Open(folder)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	p.runs = r.Runs()
	for _, run := range p.runs {
		first := len(p.exchanges)
		for x, err := range r.Exchanges(capture.Query{Runs: []string{run.ID}, RequestBodies: true, ReplyBodies: true}) {
			if err != nil {
				t.Fatal(err)
			}
			p.exchanges = append(p.exchanges, x)
		}
		slices.SortFunc(p.exchanges[first:], func(a, b *capture.Exchange) int { return cmp.Compare(a.Number, b.Number) })
	}
	return p
}

func (p played) want(t testing.TB, n int, outcome capture.Outcome) {
	t.Helper()
	if len(p.exchanges) != n {
		t.Fatalf("%d exchanges, want %d", len(p.exchanges), n)
	}
	for _, x := range p.exchanges {
		if x.Outcome != outcome {
			t.Fatalf("request %s is %s (%s), want %s", x.Origin.ID, x.Outcome, x.ErrorMessage, outcome)
		}
	}
}

func (p played) wantWarning(t testing.TB, part string) {
	t.Helper()
	if all := strings.Join(p.runs[0].Warnings, "\n"); !strings.Contains(all, part) {
		t.Errorf("no warning holds %q:\n%s", part, all)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}
