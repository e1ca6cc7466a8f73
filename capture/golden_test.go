package capture

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// testdata/format1 was written by the first release and is never written again:
// captures of format 1 must stay readable for good.

func goldenRun() Run {
	return Run{
		ID: "golden", Kind: ReplayRun, Version: "0.1.0", Began: epoch,
		Settings: map[string]string{"speed": "2"}, Trace: "0123abcd", Shard: &Shard{"job-7", 1, 3},
		Dropped: 2, Warnings: []string{"The engine was asked too late."},
		Engine: []EngineSample{{At: epoch.Add(time.Second), Waiting: new(1.0), Running: new(2.0), KVUse: new(0.25), CacheHits: new(0.5)}},
	}
}

// goldenExchanges use every field, and frames of each stream past the first.
func goldenExchanges() []*Exchange {
	const ms = time.Millisecond
	all := []*Exchange{{
		Run: "golden", Number: 7, Due: epoch, Start: epoch.Add(10*ms + 1), Lag: Lag{1 * ms, 2 * ms, 3 * ms, 4 * ms},
		Dialect: "chat", Model: "small", Outcome: StreamError, ErrorType: "overloaded_error", ErrorMessage: "Überlastet",
		Request: Request{
			Method: "POST", Target: "/v1/chat/completions?api-version=1", Header: []Header{{"Content-Type", "application/json"}},
			Size: 17, Body: []byte(`{"model":"small"}`), Shape: json.RawMessage(`{"dialect":"chat"}`),
		},
		Reply: Reply{
			Status: 200, Header: []Header{{"Content-Type", "text/event-stream"}, {"X-Request-Id", "r1"}}, Size: 900, Body: []byte("data: a\n\ndata: b\n\n"),
			Chunks: []Chunk{{20 * ms, 9}, {45 * ms, 9}}, Streamed: true, FinishReason: "length",
			Events: []Event{{At: 20 * ms, Reasoning: true}, {At: 45 * ms, Choice: 1, Coalesced: true}, {At: 50 * ms}},
			Head:   5 * ms, FirstFrame: 20 * ms, Finish: 45 * ms, End: 60 * ms,
		},
		Usage:  Usage{Count{11, FromEngine}, Count{3, Estimated}, Count{8, FromTokenizer}},
		Origin: &Origin{ID: "earlier/4", Loop: 2, Pinned: Count{5, FromEngine}}, Speech: &Speech{Duration: 1500 * ms, Edits: 1, Words: 6},
		KernelTimes: true, HeldBack: true, Lost: Lost{ReplyBody: true, Times: true},
	}, {
		Run: "golden", Number: 8, Start: epoch.Add(time.Second), Outcome: Unreachable, Lost: Lost{RequestBody: true},
	}}
	for n := range 600 {
		x := &Exchange{Run: "golden", Number: uint64(9 + n), Start: epoch.Add(time.Minute + time.Duration(n)*ms), Model: strings.Repeat("m", 60)}
		x.Request.Body = []byte(strings.Repeat("The same system prompt. ", 20) + strings.Repeat(strconv.Itoa(n)+" ", 5))
		x.Reply.Body = []byte(strings.Repeat("data: {}\n\n", 30))
		all = append(all, x)
	}
	// No two pieces of this body are equal, yet it packs into little.
	long := all[2]
	for n := range 10_000 {
		long.Request.Body = fmt.Appendf(long.Request.Body, "%060d", n)
	}
	// The second segment has a reply that lies among the requests.
	return append(all, &Exchange{
		Run: "golden", Number: 609, Start: epoch.Add(90 * time.Second), Usage: Usage{Output: Count{200, FromEngine}},
		Reply: Reply{Body: []byte(strings.Repeat("A long answer. ", 50))},
	})
}

func TestFormat1StaysReadable(t *testing.T) {
	r := open(t, "testdata/format1")
	got, all := collect(t, r, allBodies), goldenExchanges()
	if len(got) != len(all) || got[0].Run != "golden" {
		t.Fatalf("read %d of %d exchanges", len(got), len(all))
	}
	for i := range all {
		wantEqual(t, got[i], all[i])
	}
	want := goldenRun()
	want.Ended = time.Date(2026, 3, 1, 12, 2, 0, 0, time.UTC)
	if diff := cmp.Diff([]Run{want}, r.Runs()); diff != "" {
		t.Error(diff)
	}
	if _, _, err := r.Verify(t.Context()); err != nil || len(r.Damage()) > 0 {
		t.Errorf("%v %v", err, r.Damage())
	}
}

func TestFormat1TellsOfAMissingSegment(t *testing.T) {
	run := open(t, glob(t, "testdata/format1", "golden_000002_*")...).Runs()[0]
	if want := epoch.Add(time.Minute + 599*time.Millisecond); run.Missing != 602 || !run.MissingUntil.Equal(want) {
		t.Errorf("the run is %+v", run)
	}
}

func TestFormat1KeepsMasksAndWebSockets(t *testing.T) {
	r := open(t, "testdata/format1-masked")
	got := collect(t, r, allBodies)
	if len(got) != 2 || got[0].Masked != (Masked{Request: true}) || got[1].Masked != (Masked{Reply: true}) || r.Runs()[0].WebSockets != 3 {
		t.Errorf("read %+v of %+v", got, r.Runs())
	}
}
