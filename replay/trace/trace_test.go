package trace

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/capture"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms       = time.Millisecond
	chatPath = "/v1/chat/completions"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bodyOf(text string) *Body { return NewBody(func() ([]byte, error) { return []byte(text), nil }) }

func textOf(r *Request) string { return string(must(r.Body.Bytes())) }

func open(t testing.TB, o Options, sources ...string) *Trace {
	t.Helper()
	trace, err := Open(t.Context(), sources, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = trace.Close() })
	return trace
}

// column returns one value of each request.
func column[T any](trace *Trace, value func(*Request) T) []T {
	var values []T
	for r, err := range trace.Requests() {
		values = append(values, value(must(r, err)))
	}
	return values
}

func all(trace *Trace) []*Request { return column(trace, func(r *Request) *Request { return r }) }
func ids(trace *Trace) []string   { return column(trace, func(r *Request) string { return r.ID }) }

func times(trace *Trace) []time.Duration {
	return column(trace, func(r *Request) time.Duration { return r.At })
}

var sameBytes = cmp.Transformer("bytes", func(b *Body) string { return string(must(b.Bytes())) })

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, sameBytes); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func warns(t *testing.T, trace *Trace, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(trace.Warnings(), "\n"), want) {
		t.Errorf("got the warnings %q, want one with %q", trace.Warnings(), want)
	}
}

// file saves lines under a name, and returns the path.
func file(t testing.TB, name string, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// timed returns the path of a trace file with the given requests.
func timed(t testing.TB, list ...Request) string {
	t.Helper()
	for i := range list {
		list[i].Target = chatPath
	}
	return saved(t, must(Of(list)), "trace.jsonl")
}

func saved(t testing.TB, trace *Trace, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := trace.WriteFile(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestConversationsAreFilledIn(t *testing.T) {
	trace := must(Of([]Request{
		{ID: "a", Target: "/"},
		{ID: "b", Target: "/", Parent: "a"},
		{ID: "orphan", Target: "/", Parent: "gone", Think: time.Second, ReplyTurn: 1},
		{ID: "c", Target: "/", Parent: "b"},
		{ID: "retry", Target: "/", Parent: "a"},
	}))
	equal(t, all(trace), []*Request{
		{ID: "a", Method: "POST", Target: "/", Conversation: "a", Session: "a", Followers: 2},
		{ID: "b", Method: "POST", Target: "/", Conversation: "a", Session: "a", Parent: "a", Followers: 1},
		{ID: "orphan", Method: "POST", Target: "/", Conversation: "orphan", Session: "orphan"},
		{ID: "c", Method: "POST", Target: "/", Conversation: "a", Session: "a", Parent: "b"},
		{ID: "retry", Method: "POST", Target: "/", Conversation: "a", Session: "a", Parent: "a"},
	})
}

func TestAParentMustComeFirstAndOnce(t *testing.T) {
	trace := must(Of([]Request{{ID: "early", Target: "/", Parent: "a"}, {ID: "a", Target: "/", Parent: "a"}}))
	equal(t, all(trace), []*Request{
		{ID: "early", Method: "POST", Target: "/", Conversation: "early", Session: "early"},
		{ID: "a", Method: "POST", Target: "/", Conversation: "a", Session: "a"},
	})
	_, err := Of([]Request{{ID: "a", Target: "/"}, {ID: "a", Target: "/"}, {ID: "b", Target: "/", Parent: "a"}})
	failsWith(t, err, `two requests have the id "a"`)
}

func TestNewRefuses(t *testing.T) {
	broken := NewBody(func() ([]byte, error) { return nil, errors.New("no such image") })
	for want, list := range map[string][]Request{
		"no requests":           nil,
		"no id":                 {{Target: "/"}},
		"before the one ahead":  {{ID: "a", Target: "/", At: 2}, {ID: "b", Target: "/", At: 1}},
		"not a path":            {{ID: "a", Target: "/ HTTP/1.1\r\n"}},
		"not an HTTP method":    {{ID: "a", Target: "/", Method: "GET /x"}},
		"is not valid":          {{ID: "a", Target: "/", Header: []capture.Header{{Name: "A", Value: "b\r\nC: d"}}}},
		"for the sender to set": {{ID: "a", Target: "/", Header: []capture.Header{{Name: "content-length", Value: "1"}}}},
		`"a": no such image`:    {{ID: "a", Target: "/", Body: broken}},
	} {
		_, err := Of(list)
		failsWith(t, err, want)
	}
}

func TestBodiesAreBuiltOnlyWhenAskedFor(t *testing.T) {
	built := 0
	shared := NewBody(func() ([]byte, error) { built++; return []byte("x"), nil })
	trace := must(Of([]Request{{ID: "a", Target: "/", Body: shared}, {ID: "b", Target: "/", Body: shared}}))
	all(trace)
	all(must(trace.Paced(1, 1, 0)))
	equal(t, built, 1)
}

func TestFingerprintFollowsTheLoad(t *testing.T) {
	of := func(r Request) string { return must(Of([]Request{r})).Fingerprint() }
	base := of(Request{ID: "a", Target: "/", Body: bodyOf("x")})
	equal(t, of(Request{ID: "other", Method: "POST", Target: "/", Body: bodyOf("x")}), base)
	for _, r := range []Request{
		{ID: "time", Target: "/", Body: bodyOf("x"), At: 1},
		{ID: "target", Target: "/b", Body: bodyOf("x")},
		{ID: "body", Target: "/", Body: bodyOf("y")},
		{ID: "hang-up", Target: "/", Body: bodyOf("x"), HangUp: 1},
	} {
		if of(r) == base {
			t.Errorf("another %s gives the same fingerprint", r.ID)
		}
	}
}

func TestLoopingKeepsTheRate(t *testing.T) {
	trace := open(t, Options{}, timed(t, Request{ID: "a"}, Request{ID: "b", At: 500 * ms}, Request{ID: "c", At: 2000 * ms}))
	equal(t, trace.Period(), 3*time.Second)
	paced := must(trace.Paced(2, math.Inf(1), 0))
	equal(t, times(paced), []time.Duration{500 * ms, 1000 * ms, 1500 * ms})
	equal(t, paced.Period(), 1500*ms)
}
