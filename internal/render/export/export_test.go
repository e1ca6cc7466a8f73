package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

const ms = time.Millisecond

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func sequence(all ...*capture.Exchange) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		for _, x := range all {
			if !yield(x, nil) {
				return
			}
		}
	}
}

func decodeLines[T any](t *testing.T, out *bytes.Buffer) (all []T) {
	t.Helper()
	for text := range bytes.Lines(out.Bytes()) {
		var v T
		if err := json.Unmarshal(text, &v); err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		all = append(all, v)
	}
	return all
}

func engine(tokens int) capture.Count {
	return capture.Count{Tokens: tokens, Source: capture.FromEngine}
}

func streamed() *capture.Exchange {
	return &capture.Exchange{
		Run: "r", Number: 3, Due: epoch, Start: epoch.Add(2 * ms), Lag: capture.Lag{Connect: 1500 * time.Microsecond},
		Session: "s", Upstream: "a:1", Labels: []capture.Label{{Name: "tenant", Value: "acme"}},
		IDs:     capture.IDs{Request: "q", Trace: "t", Reply: "r1", PreviousReply: "r0", Client: []capture.ClientID{{Role: capture.AgentID, Place: "header:thread-id", Hash: "ab"}}},
		Dialect: "chat", Model: "m", Outcome: capture.OK, Usage: capture.Usage{Input: engine(7), Output: engine(3)},
		Request: capture.Request{Method: "POST", Target: "/v1/chat/completions", Header: []capture.Header{{Name: "Accept", Value: "*/*"}}, Size: 6, Body: []byte("<é>\n\"")},
		Reply: capture.Reply{
			Status: 200, Streamed: true, FinishReason: "stop", Size: 3, Body: []byte{0xff, 1, 2},
			Chunks: []capture.Chunk{{At: 200 * ms, Size: 1}, {At: 240 * ms, Size: 2}},
			Events: []capture.Event{{At: 200 * ms, Reasoning: true}, {At: 240 * ms}},
			Head:   10 * ms, FirstFrame: 200 * ms, Finish: 240 * ms, End: 241 * ms,
		},
	}
}

func TestLines(t *testing.T) {
	failed := &capture.Exchange{
		Run: "r", Due: epoch, Start: epoch, Outcome: capture.Unreachable, ErrorMessage: "refused", Lost: capture.Lost{RequestBody: true},
		Origin: &capture.Origin{ID: "a/1", RecordedReference: true}, Speech: &capture.Speech{Duration: 1500 * ms},
	}
	var out bytes.Buffer
	if n, err := Lines(&out, sequence(streamed(), failed)); n != 2 || err != nil {
		t.Fatal(n, err)
	}
	want := bytes.NewBufferString(strings.ReplaceAll(`{"run":"r","number":3,"id":"r/3","session":"s","due":"2026-03-01T12:00:00.000000Z","start":"2026-03-01T12:00:00.002000Z",
		"dialect":"chat","model":"m","path":"/v1/chat/completions","upstream":"a:1","labels":{"tenant":"acme"},
		"ids":{"request":"q","trace":"t","reply":"r1","previous_reply":"r0","client":[{"role":"agent","place":"header:thread-id","hash":"ab"}]},
		"outcome":"ok","status":200,"finish_reason":"stop","input_tokens":7,"output_tokens":3,"cached_tokens":null,
		"token_sources":{"input":"engine","output":"engine"},"ttft_ms":200,"tpot_ms":20,"e2el_ms":240,"lag_ms":2,"lag_parts":{"connect_ms":1.5},
		"kernel_times":false,"held_back":false,
		"request":{"method":"POST","target":"/v1/chat/completions","headers":[["Accept","*/*"]],"size":6,"body":"<é>\n\""},
		"reply":{"status":200,"streamed":true,"finish_reason":"stop","head_ms":10,"first_frame_ms":200,"finish_ms":240,"end_ms":241,
		"chunks":[{"at_us":200000,"size":1},{"at_us":240000,"size":2}],"events":[{"at_us":200000,"reasoning":true},{"at_us":240000}],
		"headers":[],"size":3,"body_base64":"/wEC"}}
{"run":"r","number":0,"id":"r/0","session":null,"due":"2026-03-01T12:00:00.000000Z","start":"2026-03-01T12:00:00.000000Z","dialect":"","model":"","path":"",
		"outcome":"unreachable","status":null,"error":{"message":"refused"},"input_tokens":null,"output_tokens":null,"cached_tokens":null,"token_sources":{},
		"ttft_ms":null,"tpot_ms":null,"e2el_ms":null,"lag_ms":null,"origin":{"id":"a/1","loop":0},
		"speech":{"audio_seconds":1.5,"word_edits":0,"reference_words":0,"recorded_reference":true},"kernel_times":false,"held_back":false,"lost":["request_body"],
		"request":{"method":"","target":"","headers":[],"size":0},
		"reply":{"status":null,"streamed":false,"head_ms":null,"first_frame_ms":null,"finish_ms":null,"end_ms":null,"chunks":[],"events":[],"headers":[],"size":0}}
`, "\n\t\t", ""))
	if diff := cmp.Diff(want.String(), out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestEveryFlatKeyIsAField(t *testing.T) {
	x, out := streamed(), new(bytes.Buffer)
	x.Reply.ReasoningTokens, x.Usage.Cached = 1, engine(2)
	if _, err := Lines(out, sequence(x)); err != nil {
		t.Fatal(err)
	}
	for key, value := range gjson.Parse(out.String()).Map() {
		if value.Type == gjson.JSON {
			continue
		}
		if where, err := query.Parse([]string{key + "=" + value.String()}); err != nil || !where.Keeps(x) {
			t.Errorf("%s=%s does not select it: %v", key, value, err)
		}
	}
}

func TestAnErrorEndsOnAWholeLine(t *testing.T) {
	var out bytes.Buffer
	broken := errors.New("broken")
	_, err := Lines(&out, func(yield func(*capture.Exchange, error) bool) { _ = yield(streamed(), nil) && yield(nil, broken) })
	if !errors.Is(err, broken) || len(decodeLines[map[string]any](t, &out)) != 1 {
		t.Errorf("%v after %q", err, &out)
	}
}

// ids returns a completion whose prompt is runs of equal token ids, given as id
// and length, so that the blocks' edges are known without any estimate.
func ids(at time.Duration, runs ...int) *capture.Exchange {
	var prompt []int
	for run := range slices.Chunk(runs, 2) {
		prompt = append(prompt, slices.Repeat(run[:1], run[1])...)
	}
	body, _ := json.Marshal(map[string][]int{"prompt": prompt})
	return &capture.Exchange{
		Due: epoch.Add(at), Dialect: "completions", Outcome: capture.OK,
		Request: capture.Request{Body: body}, Usage: capture.Usage{Input: engine(len(prompt)), Output: engine(9)},
	}
}

func asShape(t *testing.T, x *capture.Exchange) *capture.Exchange {
	s, err := shape.NewTaker([]byte("secret"), nil).Take(shape.Source{Request: content.Open(dialect.ByName(x.Dialect), nil, x.Request.Body)})
	if err != nil {
		t.Fatal(err)
	}
	kept := *x
	kept.Request = capture.Request{Shape: s.JSON()}
	return &kept
}

func TestMooncake(t *testing.T) {
	otherModel, lostBody, failed := ids(6*ms, 1, 512), ids(7*ms, 1, 600), ids(0, 1, 5)
	otherModel.Model, lostBody.Request.Body, failed.Outcome = "other", nil, capture.Truncated
	full := []*capture.Exchange{
		ids(1000*ms, 1, 1100),
		ids(1250*ms, 1, 1100),
		ids(1100*ms, 1, 1024, 2, 600), // due earlier than the one before
		ids(2000*ms, 1, 1023, 2, 1),
		ids(3000*ms, 3, 1, 1, 1023), // the same second block after another first
	}
	want := []mooncakeLine{
		{0, 1100, 9, []int{0, 1, 2}}, {250, 1100, 9, []int{0, 1, 2}}, {250, 1624, 9, []int{0, 1, 3, 4}},
		{1000, 1024, 9, []int{0, 5}}, {2000, 1024, 9, []int{6, 7}}, {2000, 512, 9, []int{8}}, {2000, 600, 9, []int{9, 10}},
	}
	var shapes []*capture.Exchange
	for _, x := range full {
		shapes = append(shapes, asShape(t, x))
	}
	for name, all := range map[string][]*capture.Exchange{"full": full, "shapes": shapes} {
		var out bytes.Buffer
		counts, err := Mooncake(&out, sequence(append(all, otherModel, lostBody, failed)...))
		if err != nil || counts != (MooncakeCounts{Written: 7, Skipped: 1, Unshared: 1}) {
			t.Errorf("%s: %+v, %v", name, counts, err)
		}
		if diff := cmp.Diff(want, decodeLines[mooncakeLine](t, &out)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMooncakeLinesAreNamed(t *testing.T) {
	var out bytes.Buffer
	_, err := Mooncake(&out, sequence(streamed()))
	const want = `{"timestamp":0,"input_length":7,"output_length":3,"hash_ids":[0],"id":"r/3","session":"s","labels":{"tenant":"acme"}}`
	if err != nil || out.String() != want+"\n" {
		t.Error(&out, err)
	}
}

func TestMooncakeTurnsShareTheirHistory(t *testing.T) {
	var turns []*capture.Exchange
	var messages []string
	for turn := range 4 {
		// Each of these words is one token in the common tokenizers.
		messages = append(messages, fmt.Sprintf(`{"role":"user","content":"%d%s"}`, turn, strings.Repeat(" the cat sat on the mat", 200)))
		x := streamed()
		x.Request.Body, x.Usage.Input = fmt.Appendf(nil, `{"messages":[%s]}`, strings.Join(messages, ",")), engine(1205*(turn+1))
		turns = append(turns, x)
	}
	var out bytes.Buffer
	if _, err := Mooncake(&out, sequence(turns...)); err != nil {
		t.Fatal(err)
	}
	lines := decodeLines[mooncakeLine](t, &out)
	for i, l := range lines[:3] {
		whole, next := l.InputLength/512, lines[i+1].HashIDs
		if !slices.Equal(l.HashIDs[:whole], next[:whole]) || l.HashIDs[whole] == next[whole] {
			t.Errorf("a turn of %d tokens has %v, and the next %v", l.InputLength, l.HashIDs, next)
		}
	}
}

func BenchmarkLines(b *testing.B) {
	x := streamed()
	x.Request.Body, x.Reply.Body = bytes.Repeat([]byte("word "), 400), bytes.Repeat([]byte(`data: {"choices":[{"delta":{"content":" word"}}]}`+"\n\n"), 100)
	x.Reply.Chunks, x.Reply.Events = slices.Repeat(x.Reply.Chunks, 50), slices.Repeat(x.Reply.Events, 50)
	if _, err := Lines(io.Discard, sequence(slices.Repeat([]*capture.Exchange{x}, b.N)...)); err != nil {
		b.Fatal(err)
	}
}
