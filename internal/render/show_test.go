package render

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/analysis/why"
	"github.com/tokentape/tokentape/internal/strictjson"
)

func chatOf(answer string, turns ...string) *capture.Exchange {
	quoted := func(text string) []byte {
		data, _ := strictjson.Marshal(text) // a string always encodes
		return data
	}
	for i, turn := range turns {
		turns[i] = fmt.Sprintf(`{"role":"user","content":%s}`, quoted(turn))
	}
	return &capture.Exchange{
		Run: "run", Dialect: "chat", Outcome: capture.OK, Start: time.Unix(1e9, 0),
		Request: capture.Request{Body: []byte(`{"messages":[` + strings.Join(turns, ",") + `]}`)},
		Reply:   capture.Reply{Status: 200, Body: fmt.Appendf(nil, "data: {\"choices\":[{\"delta\":{\"content\":%s}}]}\n\n", quoted(answer))},
	}
}

func printShown(t *testing.T, s *Shown, full bool) (string, gjson.Result) {
	var text, object strings.Builder
	if err := s.Text(&text, full); err != nil {
		t.Fatal(err)
	}
	if err := JSON(&object, s.Object()); err != nil {
		t.Fatal(err)
	}
	return text.String(), gjson.Parse(object.String())
}

func TestShowTimesAStreamThatStalledAndTimedOut(t *testing.T) {
	const ms = time.Millisecond
	x := chatOf("Half an ans", "Why?")
	x.Outcome, x.Due, x.Lag.Upload = capture.Timeout, x.Start.Add(-7*ms), 6*ms
	x.Reply.Streamed, x.Reply.Head, x.Reply.FirstFrame, x.Reply.End = true, 2*ms, 3*ms, 4000*ms
	for i, at := range []time.Duration{100, 120, 140, 160, 960, 980, 1000} {
		x.Reply.Events = append(x.Reply.Events, capture.Event{At: at * ms, Reasoning: i < 2})
	}
	text, object := printShown(t, &Shown{Exchange: x}, false)
	const want = `
      -7.0             due; then 6.0 ms of upload
       0.0       +7.0  sent to the engine
       2.0       +2.0  reply's head, status 200
       3.0       +1.0  first frame, without output
     100.0      +97.0  first output
     140.0      +40.0  first output after the reasoning
     160.0      +20.0  pause after output 4 of 7
     960.0     +800.0  output goes on
    1000.0      +40.0  last of 7 outputs
    4000.0    +3000.0  end: timeout
`
	if !strings.Contains(text, want) || !strings.Contains(text, "| Half an ans\n") {
		t.Errorf("got\n%s\nwant the answer, and%s", text, want)
	}
	if got := object.Get(`[timeline.#(event=="resume").at_ms,e2el_ms,answer.choices.0.text,why.source]|@ugly`).Raw; got != `[960,null,"Half an ans",null]` {
		t.Errorf("JSON: %s", got)
	}
}

func TestShowCutsOnlyTheMiddleOfLongTexts(t *testing.T) {
	var lines []string
	for i := range 100 {
		lines = append(lines, "line"+strconv.Itoa(i))
	}
	answer := strings.Join(lines, "\n")
	s := &Shown{Exchange: chatOf(answer, lines[:20]...)}
	text, object := printShown(t, s, false)
	for _, want := range []string{"| line1\n  [14 more turns; --full prints them]\n  user\n  | line16\n", "| line14\n  [70 more lines; --full prints them]\n  | line85\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	if object.Get("answer.choices.0.text").Str != answer || object.Get("prompt.turns.#").Int() != 20 {
		t.Errorf("the JSON is cut: %s", object.Raw)
	}
	if text, _ = printShown(t, s, true); strings.Count(text, "| line") != 120 {
		t.Errorf("--full is cut:\n%s", text)
	}
}

func TestShowSaysWhatItCannotRead(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for want, change := range map[string]func(*capture.Exchange){
		"Prompt: not kept: the capture is shape-only\n\nAnswer: not kept: the": func(x *capture.Exchange) {
			x.Request.Body, x.Reply.Body, x.Request.Shape = nil, nil, []byte("{}")
		},
		"Prompt: lost\n\nAnswer: lost\n":               func(x *capture.Exchange) { x.Lost = capture.Lost{RequestBody: true, ReplyBody: true} },
		"Prompt: the body as it was sent\n  | {oops\n": func(x *capture.Exchange) { x.Request.Body = []byte("{oops") },
		"Prompt: the body as it was sent\n  | xxx":     func(x *capture.Exchange) { x.Dialect, x.Request.Body = "", []byte(long) },
		"Answer: 3 B that are not text\n":              func(x *capture.Exchange) { x.Reply.Body = []byte{0xff, 0, 1} },
		"Answer: the body as it came\n  | <h1>502": func(x *capture.Exchange) {
			x.Outcome, x.Reply.Status, x.Reply.Body = capture.HTTPError, 502, []byte("<h1>502")
		},
	} {
		x := chatOf("Hello", "Hi")
		change(x)
		if text, _ := printShown(t, &Shown{Exchange: x}, false); !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func FuzzShowIsSafeForATerminal(f *testing.F) {
	for _, seed := range []string{"\x1b[2J\x1b]0;x\a", "\u009b31m\u202e\x7f", "\rX\b", "\xff\x9b", "\t\v\f", strings.Repeat("字", 200), strings.Repeat(" ", 76)} {
		f.Add(seed)
	}
	forged := regexp.MustCompile(`(?m)^Forged`)
	f.Fuzz(func(t *testing.T, text string) {
		text += "\nForged"
		x := chatOf(text, text)
		x.Run, x.Model, x.Upstream, x.ErrorMessage, x.Request.Target, x.Reply.FinishReason = text, text, text, text, text, text
		x.Labels, x.IDs.Request, x.Origin = []capture.Label{{Name: text, Value: text}}, text, &capture.Origin{ID: text}
		got, object := printShown(t, &Shown{Exchange: x, Session: text, Tree: []session.Node{{Exchange: x}}, Others: []*capture.Exchange{x}}, true)
		acts := func(r rune) bool { return r != '\n' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
		if all := got + object.Raw; strings.ContainsFunc(all, acts) || !utf8.ValidString(all) || forged.MatchString(got) {
			t.Errorf("%q", all)
		}
	})
}

func TestShowAndSlowestGiveAnExchangeTheSameKeys(t *testing.T) {
	x := chatOf("Yes", "Why?")
	x.Start = time.Date(2026, 3, 1, 13, 0, 0, 123456789, time.FixedZone("", 3600))
	x.Speech = &capture.Speech{Edits: 1, Deletions: 1, Words: 4, Clip: "a.wav"}
	for name, object := range map[string]Object{"show": (&Shown{Exchange: x}).Object(), "slowest": slowObject(why.Request{Exchange: x})} {
		data, err := object.MarshalJSON()
		got := gjson.GetBytes(data, "[start,wer,word_edits,reference_words,deletions,clip]").Raw
		if want := `["2026-03-01T12:00:00.123456Z",0.25,1,4,1,"a.wav"]`; err != nil || got != want {
			t.Errorf("%s: got %s, want %s; %v", name, got, want, err)
		}
		if n := strings.Count(string(data), `"reference_words"`); n != 1 {
			t.Errorf("%s has reference_words %d times", name, n)
		}
	}
}

func TestShowSaysThatItLeavesPausesOut(t *testing.T) {
	x := chatOf("An answer", "Why?")
	var at time.Duration
	for _, gap := range []time.Duration{10, 10, 400, 10, 10, 100, 10, 10, 300, 10, 10, 200} {
		at += gap * time.Millisecond
		x.Reply.Events = append(x.Reply.Events, capture.Event{At: at})
	}
	text, object := printShown(t, &Shown{Exchange: x}, false)
	got := object.Get(`timeline.#(event=="resume")#.at_ms|@ugly`).Raw
	if got != "[420,860,1080]" || !strings.Contains(text, "the 3 longest of 4 pauses") {
		t.Errorf("output goes on at %s in\n%s", got, text)
	}
}
