package capture

import (
	"encoding/json"
	"fmt"
	"reflect"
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

// testdata/format1-0.2.0 was written by that release, and is never written again either.
// It has every field that was added since the first. Its first segment lost exchange 1
// to Rewrite, and its second was then marked as filtered.

func goldenRun020() Run {
	return Run{
		ID: "second", Kind: ReplayRun, Version: "0.2.0", Began: epoch, Ended: epoch.Add(2 * time.Minute),
		Settings: map[string]string{"route": "session", "scale": "4"}, Filtered: true, WebSockets: 3,
		Warnings:      []string{"Exchanges were removed with filter. Counts, throughputs and peaks are those of the rest."},
		CacheCounters: &CacheCounters{Cached: 640, Prompt: 1000},
	}
}

// goldenExchanges020 give neighbouring fields different values, so that two cannot
// change places unnoticed. The first has every optional part of a record at once, and
// the others only some.
func goldenExchanges020() []*Exchange {
	const ms = time.Millisecond
	return []*Exchange{{
		Run: "second", Number: 0, Due: epoch, Start: epoch.Add(ms), Dialect: "responses", Model: "small", Outcome: OK,
		Labels: []Label{{"tenant", "acme"}, {"zone", "eu-1"}}, Session: "task-9", Upstream: "gpu2:8000",
		IDs: IDs{
			Request: "req-1", Trace: "4bf92f3577b34da6a3ce929d0e0e4736", Reply: "resp_2", PreviousReply: "resp_1",
			Client: []ClientID{{SessionID, "header:session-id", "5f1c"}, {AgentID, "body:metadata.thread", "77aa"}, {ParentID, "header:x-parent", "03be"}},
		},
		Request: Request{Method: "POST", Target: "/v1/responses", Size: 14, Body: []byte(`{"input":"Hi"}`)},
		Reply: Reply{
			Status: 200, Size: 9, Body: []byte("data: a\n\n"), Streamed: true, Chunks: []Chunk{{20 * ms, 9}}, Events: []Event{{At: 20 * ms}},
			ReasoningTokens: 7, Textless: Textless{Before: 1, After: 2, Wait: 3 * ms}, Unread: 4, HiddenReasoning: true,
			EngineTimes: EngineTimes{Queue: 5 * ms, Load: 6 * ms, Prefill: 7 * ms, Decode: 8 * ms},
			Head:        2 * ms, FirstFrame: 20 * ms, Finish: 23 * ms, End: 24 * ms,
		},
		Usage:  Usage{Input: Count{11, FromEngine}, Output: Count{9, FromEngine}},
		Origin: &Origin{ID: "earlier/4~1", SessionLen: 12, Resumed: true},
		Speech: &Speech{
			Duration: 1500 * ms, Edits: 6, Words: 9, Substitutions: 1, Deletions: 2, Insertions: 3,
			Normalizer: "english", Reference: "go home", Transcript: "no phone", Clip: "a.wav",
			Output: 2*time.Second + 1, FirstSound: 21 * ms, Underrun: 40 * ms, AssumedRate: 24000,
		},
		Masked: Masked{Request: true},
	}, {
		Run: "second", Number: 2, Due: epoch.Add(2 * time.Second), Start: epoch.Add(2 * time.Second), Dialect: "chat", Outcome: OK,
		Request: Request{Method: "POST", Target: "/v1/chat/completions", Size: 60, Shape: json.RawMessage(
			`{"dialect":"chat","turns":[{"role":"user","key":1,"parts":[{"kind":"text","blocks":[[2,35,7]]}]}],"next":3,"links":{"phrases":[4]}}`)},
		Reply: Reply{Status: 200, Empty: true, Finish: 30 * ms, End: 30 * ms, EngineTimes: EngineTimes{Prefill: 9 * ms}},
		IDs:   IDs{Reply: "9a0c"}, Masked: Masked{Reply: true},
	}, {
		Run: "second", Number: 3, Due: epoch.Add(time.Minute), Start: epoch.Add(time.Minute), Outcome: OK,
		Request: Request{Method: "POST", Target: "/v1/audio/transcriptions"}, Reply: Reply{Status: 200, Finish: 50 * ms, End: 50 * ms},
		Origin: &Origin{ID: "earlier/5", RecordedReference: true}, Speech: &Speech{Duration: time.Second, Words: 2, Normalizer: "basic"},
	}}
}

func TestWhatRelease020WroteStaysReadable(t *testing.T) {
	const dir = "testdata/format1-0.2.0"
	r := open(t, dir)
	// The exchange that was removed is not among the run's Missing.
	if diff := cmp.Diff(goldenExchanges020(), collect(t, r, allBodies)) + cmp.Diff([]Run{goldenRun020()}, r.Runs()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if segments, exchanges, err := r.Verify(t.Context()); segments != 2 || exchanges != 3 || err != nil || len(r.Damage()) > 0 {
		t.Errorf("%d segments, %d exchanges, %v, %v", segments, exchanges, err, r.Damage())
	}
	if run := open(t, glob(t, dir, "second_000002_*")...).Runs()[0]; !run.Filtered || run.Missing != 3 {
		t.Errorf("the second segment alone gives %+v", run)
	}
}

// noteFields adds each field under v to set, and whether it has had a value.
func noteFields(set map[string]bool, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		noteFields(set, v.Elem())
	case reflect.Slice:
		for _, item := range v.Seq2() {
			noteFields(set, item)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if name := v.Type().Name() + "." + field.Name; field.IsExported() {
				set[name] = set[name] || !value.IsZero()
				noteFields(set, value)
			}
		}
	}
}

func TestEveryFieldIsInAGoldenCapture(t *testing.T) {
	// Open works these out from the segments that it is given.
	set := map[string]bool{"Run.Continues": true, "Run.Missing": true, "Run.MissingUntil": true}
	noteFields(set, reflect.ValueOf(append(goldenExchanges()[:2], goldenExchanges020()...)))
	noteFields(set, reflect.ValueOf([]Run{goldenRun(), goldenRun020()}))
	for name, hasValue := range set {
		if !hasValue {
			t.Errorf("no capture in testdata pins %s: add one that has it", name)
		}
	}
}
