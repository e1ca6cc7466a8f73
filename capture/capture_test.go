package capture

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	epoch     = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	allBodies = Query{RequestBodies: true, ReplyBodies: true}
)

// numbered returns the same streamed exchange for the same n, so that a test can
// make again what it expects to read.
func numbered(n int) *Exchange {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	start := epoch.Add(time.Duration(n) * 10 * time.Millisecond)
	x := &Exchange{
		Number: uint64(n), Due: start.Add(-time.Millisecond), Start: start, Dialect: "chat", Model: "small", Outcome: OK,
		Request: Request{Method: "POST", Target: "/v1/chat/completions", Header: []Header{{"Content-Type", "application/json"}}},
		Reply:   Reply{Status: 200, Streamed: true, FinishReason: "stop", Head: time.Millisecond},
	}
	x.Request.Body = fmt.Appendf(nil, `{"system":%q,"prompt":"%x %x"}`, strings.Repeat("Answer briefly and well. ", 20), n, random.Uint64())
	var at time.Duration
	for range 5 + n%20 {
		at += time.Duration(15000+random.IntN(10000)) * time.Microsecond
		frame := fmt.Sprintf("data: {\"text\":\"%x\"}\n\n", random.Uint32())
		x.Reply.Body = append(x.Reply.Body, frame...)
		x.Reply.Chunks = append(x.Reply.Chunks, Chunk{at, len(frame)})
		x.Reply.Events = append(x.Reply.Events, Event{At: at})
	}
	x.Request.Size, x.Reply.Size = int64(len(x.Request.Body)), int64(len(x.Reply.Body))
	x.Reply.FirstFrame, x.Reply.Finish, x.Reply.End = x.Reply.Chunks[0].At, at, at
	x.Usage = Usage{Input: Count{120, FromEngine}, Output: Count{len(x.Reply.Events), FromEngine}}
	return x
}

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t testing.TB, dir string, o WriterOptions) *Writer {
	t.Helper()
	w, err := Create(dir, Run{Kind: ProxyRun}, o)
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

// writeNumbered writes the exchanges from first up to end, and flushes.
func writeNumbered(t testing.TB, w *Writer, first, end int) {
	t.Helper()
	for n := first; n < end; n++ {
		w.Write(numbered(n))
	}
	must(t, w.Flush())
}

func open(t testing.TB, paths ...string) *Reader {
	t.Helper()
	r, err := Open(paths...)
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func collect(t testing.TB, r *Reader, q Query) []*Exchange {
	t.Helper()
	var all []*Exchange
	for x, err := range r.Exchanges(q) {
		must(t, err)
		all = append(all, x)
	}
	return all
}

// wantNumbered checks that r holds exactly the exchanges from first up to end.
func wantNumbered(t testing.TB, r *Reader, first, end int) {
	t.Helper()
	got := collect(t, r, allBodies)
	if len(got) != end-first || len(r.Damage()) > 0 {
		t.Fatalf("read %d exchanges, want %d; damage: %v", len(got), end-first, r.Damage())
	}
	for i, x := range got {
		wantEqual(t, x, numbered(first+i))
	}
}

func wantEqual(t testing.TB, got, want *Exchange) {
	t.Helper()
	want.Run = got.Run
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("exchange %d differs (-want +got):\n%s", want.Number, cmp.Diff(want, got))
	}
}

func glob(t testing.TB, dir, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return files
}

// A logBook collects a writer's log.
type logBook struct {
	mu    sync.Mutex
	lines strings.Builder
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(p)
}

func (l *logBook) logger() zerolog.Logger { return zerolog.New(l) }

func (l *logBook) want(t testing.TB, times int, words string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if got := strings.Count(l.lines.String(), words); got != times {
		t.Errorf("%q was logged %d times, want %d:\n%s", words, got, times, &l.lines)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still not so: %s", what)
		}
	}
}
