package trace

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/load"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// chat returns an exchange that starts at a second and takes one. A message is
// "role: text", or JSON.
func chat(second float64, reply string, messages ...string) *capture.Exchange {
	asJSON := func(message string) string {
		if role, text, ok := strings.Cut(message, ": "); ok && message[0] != '{' {
			return fmt.Sprintf(`{"role":%q,"content":%s}`, role, must(json.Marshal(text)))
		}
		return message
	}
	var list []string
	for _, message := range messages {
		list = append(list, asJSON(message))
	}
	if !strings.HasPrefix(reply, "{") {
		reply = "assistant: " + reply
	}
	body := []byte(`{"model": "m", "messages":[` + strings.Join(list, ",") + `]}`)
	answer := []byte(`{"choices":[{"index":0,"finish_reason":"stop","message":` + asJSON(reply) + `}]}`)
	start := noon.Add(time.Duration(second*1000) * ms)
	return &capture.Exchange{
		Due: start, Start: start, Dialect: "chat", Model: "m", Outcome: capture.OK,
		Request: capture.Request{Method: "POST", Target: chatPath, Header: load.JSONHeader, Size: int64(len(body)), Body: body},
		Reply:   capture.Reply{Status: 200, Header: load.JSONHeader, Size: int64(len(answer)), Body: answer, Finish: time.Second, End: time.Second},
		Usage:   capture.Usage{Input: capture.Count{Tokens: 11, Source: capture.FromEngine}, Output: capture.Count{Tokens: 3, Source: capture.FromEngine}},
	}
}

func with(x *capture.Exchange, change func(*capture.Exchange)) *capture.Exchange {
	change(x)
	return x
}

// shapeOnly leaves of x what a shape-only proxy does.
func shapeOnly(x *capture.Exchange) {
	reply := content.Answer(x)
	s := must(shape.NewTaker([]byte("key"), nil).Take(shape.Source{Request: content.Open(dialect.Chat, nil, x.Request.Body), Reply: reply}))
	x.Request.Shape, x.Request.Body, x.Request.Header, x.Reply.Body = s.JSON(), nil, nil, nil
}

// recorded returns the folder of a capture with one run.
func recorded(t testing.TB, run capture.Run, exchanges ...*capture.Exchange) string {
	t.Helper()
	dir := t.TempDir()
	run.Kind = capture.ProxyRun
	writer := must(capture.Create(dir, run, capture.WriterOptions{}))
	for i, x := range exchanges {
		x.Number = uint64(i)
		writer.Write(x)
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return dir
}

func promptOf(r *Request) string { return gjson.Get(textOf(r), "messages.0.content").Str }

func TestACaptureIsSentAsItCame(t *testing.T) {
	odd := []byte("{ \"model\" :\"m\",\n\"messages\":[], \"x\":\"\xff\"}")
	dir := recorded(t, capture.Run{ID: "r", Dropped: 2},
		with(chat(10, "a", "user: 0"), func(x *capture.Exchange) { x.Request.Body, x.Request.Size = odd, int64(len(odd)) }),
		with(chat(11, "a", "user: 1"), func(x *capture.Exchange) { x.Outcome, x.Reply.End = capture.Cancelled, 250*ms }),
		with(chat(12, "a", "user: slow upload"), func(x *capture.Exchange) { x.Due = x.Due.Add(-3 * time.Second) }),
		with(chat(13, "a", "user: 3"), func(x *capture.Exchange) { x.Outcome = capture.Truncated }),
		with(chat(14, "a", "user: 4"), func(x *capture.Exchange) { x.Request.Body, x.Lost.RequestBody = nil, true }),
		with(chat(15, "a", "user: 5"), func(x *capture.Exchange) { x.Dialect, x.Request.Target = "", "/v1/load_lora_adapter" }),
	)
	trace := open(t, Options{}, dir)
	got := all(trace)
	equal(t, ids(trace), []string{"r/2", "r/0", "r/1", "r/3"})
	equal(t, times(trace), []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second})
	equal(t, textOf(got[1]), string(odd))
	equal(t, column(trace, func(r *Request) time.Duration { return r.HangUp }), []time.Duration{0, 0, 250 * ms, 0})
	equal(t, column(trace, func(r *Request) int { return r.Output.Tokens }), []int{3, 3, 3, 0})
	equal(t, trace.Sources()[0].Skipped, map[string]int{"the body was not recorded whole": 1, "not of a known inference API, which --all-requests takes too": 1})
	equal(t, trace.NeedsModel(), false)
	warns(t, trace, "dropped 2 exchanges")
	warns(t, trace, "not recorded whole: 1")

	equal(t, ids(open(t, Options{AllRequests: true}, dir)), []string{"r/2", "r/0", "r/1", "r/3", "r/5"})
	equal(t, ids(open(t, Options{Select: capture.Query{Since: noon.Add(11 * time.Second), Until: noon.Add(12 * time.Second)}}, dir)), []string{"r/1"})

	back := open(t, Options{}, saved(t, trace, "t.zst"))
	equal(t, all(back), got)
	equal(t, back.Warnings(), trace.Warnings())
	equal(t, back.Fingerprint(), open(t, Options{Unlinked: true}, dir).Fingerprint())

	_, err := Open(t.Context(), []string{dir}, Options{Select: capture.Query{Path: "/v1/load_lora_adapter"}})
	failsWith(t, err, "no request to send (not of a known inference API, which --all-requests takes too: 1)")
	if _, err := Open(t.Context(), []string{dir}, Options{OutputLen: 5}); !errors.Is(err, ErrUnusedOption) {
		t.Errorf("an option of datasets on a capture: %v", err)
	}
}

func TestSourcesAreMerged(t *testing.T) {
	podA := recorded(t, capture.Run{ID: "a"}, chat(0, "x", "user: 0"), chat(4, "x", "user: 4"))
	podB := recorded(t, capture.Run{ID: "b"}, chat(3, "x", "user: 3"))
	other := timed(t, Request{ID: "q", At: time.Second}, Request{ID: "r", At: 5 * time.Second, Parent: "q", Think: 1})
	trace := open(t, Options{}, other, podB, other, podA)
	equal(t, ids(trace), []string{"a/0", "2:q", "3:q", "b/0", "a/1", "2:r", "3:r"})
	equal(t, all(trace)[6].Conversation, "3:q")
}

func TestModelEditsOneField(t *testing.T) {
	zipped := with(chat(1, "x", "user: b"), func(x *capture.Exchange) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		must(w.Write(x.Request.Body))
		must(0, w.Close())
		x.Request.Body, x.Request.Size = packed.Bytes(), int64(packed.Len())
		x.Request.Header = []capture.Header{load.JSONHeader[0], {Name: "Content-Encoding", Value: "gzip"}}
	})
	dir := recorded(t, capture.Run{}, chat(0, "x", "user: a"), zipped, with(chat(2, "x", "user: c"), shapeOnly))
	got := all(open(t, Options{Model: "new"}, dir, file(t, "a.csv", "TIMESTAMP,ContextTokens,GeneratedTokens", "2024-01-01 00:00:00,3,4")))
	equal(t, textOf(got[0]), `{"model": "new", "messages":[{"role":"user","content":"a"}]}`)
	for _, r := range got {
		equal(t, gjson.Get(textOf(r), "model").Str, "new")
		equal(t, r.Header, load.JSONHeader)
		equal(t, r.NeedsModel, false)
	}
}

func TestAnonymizeKeepsSharingAndNoText(t *testing.T) {
	system := "system: " + strings.Repeat("confidential rules of the house ", 20)
	dir := recorded(t, capture.Run{},
		chat(0, "confidential answer", system, "user: confidential question"),
		chat(2, "x", system, "user: confidential question", "assistant: confidential answer", "user: more"),
		with(chat(3, "x", "user: other"), func(x *capture.Exchange) { x.Dialect, x.Request.Target = "", "/users/confidential" }),
	)
	clip := Request{ID: "clip", Target: chatPath + "?user=confidential", Reference: "confidential", Body: bodyOf(`{"messages":[{"role":"user","content":"hi"}]}`)}
	sources := []string{dir, saved(t, must(Of([]Request{clip})), "t.jsonl")}
	anonymous := func(key string) *Trace { return open(t, Options{ShapeKey: []byte(key), AllRequests: true}, sources...) }

	text := written(t, anonymous("one"))
	if strings.Contains(text, "confidential") {
		t.Errorf("the trace holds text:\n%s", text)
	}
	trace := must(read(t, text))
	warns(t, trace, "no shape: 1")
	got := all(trace)
	equal(t, promptOf(got[2]), promptOf(got[0]))
	if words := len(strings.Fields(promptOf(got[0]))); words < 90 || words > 125 {
		t.Errorf("100 words were filled with %d", words)
	}
	equal(t, got[2].Parent, got[0].ID)
	equal(t, got[2].Header, load.JSONHeader)
	equal(t, anonymous("one").Fingerprint(), trace.Fingerprint())
	if promptOf(all(anonymous("two"))[0]) == promptOf(got[0]) {
		t.Error("another key gave the same filler")
	}
}

func TestAFilledParentOpensItsFollower(t *testing.T) {
	question := "user: " + strings.Repeat("what is this ", 40)
	counted := func(x *capture.Exchange) { x.Usage.Input.Tokens = 150 }
	dir := recorded(t, capture.Run{}, with(chat(0, "a", question), counted), with(chat(2, "b", question, "assistant: a", "user: and?"), counted))
	path := saved(t, open(t, Options{ShapeKey: []byte("k")}, dir), "t.jsonl")
	apart, together := column(open(t, Options{}, path), promptOf), column(open(t, Options{EveryTurn: true}, path), promptOf)
	if apart[0] == together[0] {
		t.Fatal("the engine's count did not lengthen the prompt, so this shows nothing")
	}
	equal(t, together[0], together[1])
}

func BenchmarkOpenCapture(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		var exchanges []*capture.Exchange
		for conversation := range n / 5 {
			var messages []string
			for turn := range 5 {
				text := strings.Repeat(fmt.Sprint(conversation, turn, " "), 60)
				messages = append(messages, "user: "+text)
				exchanges = append(exchanges, chat(float64(conversation+2*turn), text, messages...))
				messages = append(messages, "assistant: "+text)
			}
		}
		dir := recorded(b, capture.Run{}, exchanges...)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				must(0, must(Open(b.Context(), []string{dir}, Options{})).Close())
			}
		})
	}
}

func TestATokenizerReplacesOnlyEstimates(t *testing.T) {
	const words = "../../internal/api/tokenizer/testdata/bytelevel"
	estimated := with(chat(1, "a", "user: Hello there"), func(x *capture.Exchange) { x.Usage.Input.Source = capture.Estimated })
	trace := open(t, Options{Tokenizer: words}, recorded(t, capture.Run{}, chat(0, "a", "user: Hello there"), estimated))
	equal(t, column(trace, func(r *Request) capture.Count { return r.Input }), []capture.Count{
		{Tokens: 11, Source: capture.FromEngine},
		{Tokens: must(tokenizer.Load(t.Context(), words)).Count("Hello there"), Source: capture.FromTokenizer},
	})
}

func TestAnAnonymizedTraceHasNoTranscript(t *testing.T) {
	dir := recorded(t, capture.Run{}, with(chat(0, "", "user: q"), func(x *capture.Exchange) {
		x.Dialect, x.Request.Target, x.Reply.Body = "transcription", "/v1/audio/transcriptions", []byte(`{"text":"confidential"}`)
		x.Request.Header = []capture.Header{{Name: "Content-Type", Value: "multipart/form-data; boundary=b"}}
		x.Request.Body = []byte("--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\naudio\r\n--b--\r\n")
	}))
	for _, o := range []Options{{}, {ShapeKey: []byte("key")}} {
		tr := must(Open(t.Context(), []string{dir}, o))
		defer tr.Close()
		var file strings.Builder
		if err := tr.Write(t.Context(), &file); err != nil {
			t.Fatal(err)
		}
		if has := strings.Contains(file.String(), "confidential"); has != (o.ShapeKey == nil) {
			t.Errorf("with the key %q the file is %s", o.ShapeKey, &file)
		}
	}
}
