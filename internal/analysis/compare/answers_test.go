package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// A scripted is one chat exchange. Its zero value asks for the weather and gets a sentence.
type scripted struct {
	prompt, fields                string
	text, tool, arguments, finish string
	promptTokens, tokens          int
}

const (
	weatherTool = `"tools":[{"type":"function","function":{"name":"weather","parameters":{"type":"object","required":["city"]}}}],`
	jsonFormat  = `"response_format":{"type":"json_object"},`
)

var goodCall = scripted{fields: weatherTool, tool: "weather", arguments: `{"city":"Oslo"}`}

func quoted(text string) []byte {
	b, _ := json.Marshal(text)
	return b
}

func (s scripted) fill(i int, x *capture.Exchange) {
	message, finish := fmt.Sprintf(`"content":%s`, quoted(cmp.Or(s.text, "It is mild today."))), "stop"
	if s.tool != "" {
		message = fmt.Sprintf(`"tool_calls":[{"id":"c","type":"function","function":{"name":%q,"arguments":%s}}]`, s.tool, quoted(s.arguments))
		finish = "tool_calls"
	}
	header := []capture.Header{{Name: "Content-Type", Value: "application/json"}}
	x.Request.Header, x.Reply.Header = header, header
	x.Request.Body = fmt.Appendf(nil, `{%s"messages":[{"role":"user","content":%s}]}`, s.fields, quoted(fmt.Sprint(s.prompt, "The weather on day ", i, "?")))
	x.Reply.Streamed, x.Reply.Events, x.Reply.FinishReason = false, nil, cmp.Or(s.finish, finish)
	x.Reply.Body = fmt.Appendf(nil, `{"choices":[{"index":0,"message":{"role":"assistant",%s},"finish_reason":%q}]}`, message, x.Reply.FinishReason)
	x.Usage.Input.Tokens, x.Usage.Output.Tokens = cmp.Or(s.promptTokens, 50), cmp.Or(s.tokens, 10)
}

// answering makes the load's source, with the bodies that script gives for request i of a run.
func (l load) answering(script func(run, i int) scripted) Source {
	edit, run := l.edit, -1
	l.edit = func(i int, x *capture.Exchange) {
		if i == 0 {
			run++
		}
		if script(run, i).fill(i, x); edit != nil {
			edit(i, x)
		}
	}
	s := l.source()
	return s.WithBodies(func(q capture.Query) iter.Seq2[*capture.Exchange, error] { return query.Filter(s.exchanges, q.Selects) })
}

func always(s scripted) func(run, i int) scripted { return func(int, int) scripted { return s } }

func want(t *testing.T, c *Comparison, verdict Verdict, reason string) {
	t.Helper()
	if c.Verdict != verdict || !strings.Contains(c.Reason, reason) {
		t.Errorf("%s: %s\nwant %s with %q", c.Verdict, c.Reason, verdict, reason)
	}
}

var greedy = map[string]string{"greedy": "true"}

func TestAnEngineThatIsAsFastButRunsOnIsWorse(t *testing.T) {
	base := func(_, i int) scripted { return []scripted{goodCall, {fields: jsonFormat, text: `{"a":1}`}}[i%2] }
	broken := func(_, i int) scripted {
		return []scripted{{fields: weatherTool, text: `I will call weather({"ci`, finish: "length"}, {fields: jsonFormat, text: "!!!!", finish: "length"}}[i%2]
	}
	for _, runs := range []int{1, 3} {
		for _, limit := range []string{"", "mean_e2el_ms>+10%", "malformed_share>+1%", "answer_drift>5%"} {
			c := mustCompare(t, load{runs: runs}.answering(base), load{runs: runs}.answering(broken), failIf(t, strings.Fields(limit)...))
			want(t, c, Worse, fmt.Sprintf("cap cut them: %d of %[1]d, up from 0", 100*runs))
			if a := c.Answers; a.New.Malformed != 0 || a.New.FinishReasons["length"] != 100*runs || a.Drifts[0].Low < 0.9 || !near(a.drift("tool_call").Differ, 0.5) {
				t.Errorf("%+v", a)
			}
			if strings.Contains(c.Reason, "latencies") {
				t.Error(c.Reason)
			}
		}
	}
}

func TestOtherTrafficWithLowerCapsIsNoRise(t *testing.T) {
	monday, tuesday := load{production: true}.answering(always(scripted{})), load{production: true, trace: "2"}.answering(always(scripted{finish: "length"}))
	want(t, mustCompare(t, monday, tuesday, Options{}), NotWorse, "")
}

func TestACheckThatSpoilsOneAnswerInTwentyIsWorse(t *testing.T) {
	base := load{requests: 500}.answering(always(goodCall))
	for check, bad := range map[answer.Check]scripted{
		answer.ArgumentsJSON:   {fields: weatherTool, tool: "weather", arguments: `{"city":`},
		answer.ArgumentsSchema: {fields: weatherTool, tool: "weather", arguments: `{"town":"Oslo"}`},
		answer.UnknownTool:     {fields: weatherTool, tool: "whether", arguments: `{}`},
		answer.ResponseFormat:  {fields: jsonFormat, text: "Sure."},
		answer.Empty:           {text: " "},
	} {
		// Unlike failures, bad answers in a row are no burst unless they share a session.
		for name, spoiled := range map[string]func(int) bool{"spread": func(i int) bool { return i%20 == 3 }, "in a row": func(i int) bool { return i >= 3 && i < 28 }} {
			c := mustCompare(t, base, load{requests: 500}.answering(func(_, i int) scripted {
				if spoiled(i) {
					return bad
				}
				return goodCall
			}), Options{})
			want(t, c, Worse, "malformed: 25 of 500, up from 0 of 500")
			if a := c.Answers; a.New.Failed[string(check)] != 25 || len(a.Worst) != worstShown || a.Worst[0].ID != "prod/3" || !strings.Contains(a.Worst[0].Differences[0], string(check)) {
				t.Errorf("%s, %s: %+v", check, name, a)
			}
		}
	}
}

func TestOneBadSessionIsNotARise(t *testing.T) {
	l := load{requests: 500, edit: func(i int, x *capture.Exchange) { x.Session = fmt.Sprint(i % 20) }}
	c := mustCompare(t, l.answering(always(scripted{})), l.answering(func(_, i int) scripted {
		if i%20 == 3 {
			return scripted{text: " "}
		}
		return scripted{}
	}), failIf(t, "mean_e2el_ms>+10%"))
	want(t, c, NotWorse, "")
	if notes := strings.Join(c.Notes, " "); !strings.Contains(notes, "malformed: 25 of 500") {
		t.Error(notes)
	}
}

func TestLimitsOnAnswers(t *testing.T) {
	everyNth := func(n int, then, otherwise scripted) func(int, int) scripted {
		return func(_, i int) scripted {
			if i%n == 0 {
				return then
			}
			return otherwise
		}
	}
	noCall, empty := scripted{fields: weatherTool}, scripted{text: " "}
	// As many calls are lost as gained, as with sampling.
	evenCalls, oddCalls := everyNth(2, goodCall, noCall), everyNth(2, noCall, goodCall)
	byTurns := func(run, i int) scripted { return evenCalls(0, run+i) }
	for name, test := range map[string]struct {
		runs      int
		base, new func(run, i int) scripted
		limit     string
		want      Verdict
		reason    string
	}{
		"the same":                       {1, evenCalls, evenCalls, "answer_drift>0", NotWorse, ""},
		"none malformed":                 {1, evenCalls, evenCalls, "malformed_share>0 malformed_share>+0 malformed_share>+4%", NotWorse, ""},
		"other lengths":                  {3, always(scripted{}), always(scripted{tokens: 30}), "answer_drift>4%", NotWorse, ""},
		"other lengths, and drift":       {3, always(goodCall), everyNth(4, scripted{fields: weatherTool, tokens: 90}, goodCall), "answer_drift>5% mean_e2el_ms>+10%", Worse, "answer_drift (25.0%)"},
		"drift without a limit":          {3, evenCalls, oddCalls, "mean_e2el_ms>+10%", NotWorse, ""},
		"beyond a steady base":           {3, evenCalls, oddCalls, "answer_drift>+5%", Worse, "answer_drift (100.0%)"},
		"one run cannot tell":            {1, evenCalls, oddCalls, "answer_drift>0.05", Inconclusive, "differs from itself is unknown"},
		"one run shows a net shift":      {1, always(goodCall), evenCalls, "answer_drift>5%", Worse, ""},
		"one run that differs little":    {1, always(goodCall), everyNth(100, noCall, goodCall), "answer_drift>5%", NotWorse, ""},
		"within the base's own noise":    {3, byTurns, func(run, i int) scripted { return byTurns(run+1, i) }, "answer_drift>5%", NotWorse, ""},
		"stuck on one of the base's two": {3, byTurns, always(noCall), "answer_drift>5%", Worse, ""},
		"as malformed as before":         {1, everyNth(4, empty, scripted{}), everyNth(4, empty, scripted{}), "malformed_share>10%", Worse, "malformed_share (25.0%)"},
		"all cut on both sides":          {1, always(scripted{finish: "length"}), always(scripted{finish: "length"}), "malformed_share>1%", Invalid, "cut by its cap"},
	} {
		t.Run(name, func(t *testing.T) {
			l := load{runs: test.runs}
			want(t, mustCompare(t, l.answering(test.base), l.answering(test.new), failIf(t, strings.Fields(test.limit)...)), test.want, test.reason)
		})
	}
	want(t, mustCompare(t, load{}.source(), load{}.source(), failIf(t, "answer_drift>5%")), Invalid, "Answers cannot be judged")
	if _, err := ParseLimit("answer_drift>5"); err == nil || !strings.Contains(err.Error(), "'answer_drift>5%'") {
		t.Error(err)
	}
}

// The upper end of Wilson's interval for 0 of 20 is 1.96²/(20+1.96²) = 0.1611. It
// is under 5% from 73 on, and under 1% from 381.
func TestAFewEqualAnswersDoNotPassATightLimit(t *testing.T) {
	judge := func(runs, requests int, limit string) *Comparison {
		l := load{runs: runs, requests: requests, settings: greedy}
		return mustCompare(t, l.answering(always(goodCall)), l.answering(always(goodCall)), failIf(t, limit))
	}
	for _, runs := range []int{1, 3} {
		c := judge(runs, 20, "answer_drift>5%")
		if d := c.Answers.Drifts[0]; d.Drift != 0 || d.Low != 0 || !near(d.High, 0.1611) {
			t.Errorf("%+v", d)
		}
		want(t, c, Inconclusive, "answer_drift is 0 in 20 paired requests, but it takes 73 to show")
		if c.RunsNeeded != 0 || strings.Contains(c.Reason, "runs") || strings.Contains(c.Reason, "itself") {
			t.Errorf("more runs would not decide, but it says %d: %s", c.RunsNeeded, c.Reason)
		}
		want(t, judge(runs, 72, "answer_drift>5%"), Inconclusive, "Replay more requests")
		want(t, judge(runs, 73, "answer_drift>5%"), NotWorse, "")
	}
	for _, limit := range []string{"malformed_share>1%", "malformed_share>+1%"} {
		want(t, judge(2, 190, limit), Inconclusive, "malformed_share is 0 in 380 answers, but it takes 381")
		want(t, judge(3, 127, limit), NotWorse, "")
	}
}

func TestPinnedRunsNameTheCommandThatCanJudge(t *testing.T) {
	const message = "every run of the base and the new side was pinned"
	l := load{runs: 3, edit: func(_ int, x *capture.Exchange) { x.Origin.Pinned = x.Usage.Output }}
	base, new := l.answering(always(goodCall)), l.answering(always(scripted{fields: weatherTool, text: "!!!!", finish: "length"}))
	c := mustCompare(t, base, new, failIf(t, "mean_e2el_ms>+10%"))
	want(t, c, NotWorse, "")
	if notes := strings.Join(c.Answers.Notes, " "); !strings.Contains(notes, message) || !strings.Contains(notes, "--greedy") {
		t.Error(notes)
	}
	for _, limit := range []string{"answer_drift>5%", "malformed_share>+1%"} {
		want(t, mustCompare(t, base, new, failIf(t, limit)), Invalid, message)
	}
	// The prompt is counted before any pin has a say.
	c = mustCompare(t, base, l.answering(always(scripted{fields: weatherTool, promptTokens: 53})), failIf(t, "answer_drift>5%"))
	want(t, c, Worse, "template")
}

func TestAChangedCountOfPromptTokensIsNamed(t *testing.T) {
	salted := map[string]string{"cache": "salt"}
	salt := func(side, tokens int) func(int, int) scripted {
		return func(run, _ int) scripted {
			return scripted{prompt: fmt.Sprintf("%09d ", 10*side+run), promptTokens: tokens}
		}
	}
	estimated := func(_ int, x *capture.Exchange) { x.Usage.Input.Source = capture.Estimated }
	masked := func(_ int, x *capture.Exchange) { x.Masked.Request = true }
	plain, longer := always(scripted{}), always(scripted{promptTokens: 52})
	for name, test := range map[string]struct {
		base, new Source
		want      string
	}{
		"the same prompt":         {load{production: true}.answering(plain), load{}.answering(longer), "(+2) in 100 of 100 requests"},
		"the same count":          {load{}.answering(plain), load{}.answering(plain), ""},
		"a live reply in it":      {load{}.answering(plain), load{}.answering(always(scripted{prompt: "Earlier you said so. ", promptTokens: 70})), ""},
		"one side salted":         {load{production: true}.answering(plain), load{settings: salted}.answering(salt(1, 60)), ""},
		"what a salt can do":      {load{settings: salted}.answering(salt(0, 50)), load{settings: salted}.answering(salt(1, 52)), ""},
		"more than a salt can do": {load{settings: salted}.answering(salt(0, 50)), load{settings: salted}.answering(salt(1, 40)), "(-10)"},
		"three salts that agree":  {load{runs: 3, settings: salted}.answering(salt(0, 50)), load{runs: 3, settings: salted}.answering(salt(1, 51)), "(+1)"},
		"our own estimate":        {load{}.answering(plain), load{edit: estimated}.answering(longer), ""},
		"a masked credential":     {load{production: true, edit: masked}.answering(plain), load{}.answering(longer), ""},
		"another extra body":      {load{}.answering(plain), load{settings: map[string]string{"extra-body": "x"}}.answering(longer), ""},
	} {
		c := mustCompare(t, test.base, test.new, failIf(t, "answer_drift>5%"))
		if got := c.Answers.PromptChange; !strings.Contains(got, test.want) || (got == "") != (test.want == "") || (c.Verdict == Worse) != (test.want != "") {
			t.Errorf("%s: %s: %q, want %q", name, c.Verdict, got, test.want)
		}
	}
}

func TestGreedyAnswersAreComparedWordForWord(t *testing.T) {
	var long string
	for i := range 400 {
		long += fmt.Sprint("é", i, " ")
	}
	changedAt := func(character int) scripted { return scripted{text: string([]rune(long)[:character-1]) + "X"} }
	base := always(scripted{text: long})
	new := func(_, i int) scripted {
		if i == 99 { // a later turn, which carries another reply
			return scripted{prompt: "Earlier you said so. ", text: "Other."}
		}
		if places := []int{1025, 1024, 17, 16, 2, 1}; i < 30 {
			return changedAt(places[i%6])
		}
		return scripted{text: long}
	}
	c := mustCompare(t, load{runs: 2, settings: greedy}.answering(base), load{settings: greedy}.answering(new), failIf(t, "answer_drift>5%"))
	want(t, c, Worse, "answer_drift (30.3%)")
	if got := *c.Answers.Texts; got != (Texts{Compared: 99, Equal: 69, Parted: [...]int{5, 10, 5, 0, 5, 5}}) {
		t.Errorf("%+v", got)
	}
	worst := c.Answers.Worst[0]
	if worst.ID != "prod/5" || worst.New.ID != "run0 0/5" || !slices.Equal(worst.Differences, []string{"text parts at the first character"}) {
		t.Errorf("%+v", worst)
	}
	for ref, text := range map[*AnswerRef]string{&worst.Base: long, &worst.New: "X"} {
		if x, err := ref.Read(); err != nil || answer.Of(x).Text != text {
			t.Errorf("reading %s again: %v, %v", ref.ID, x, err)
		}
	}

	if c := mustCompare(t, load{}.answering(base), load{settings: greedy}.answering(new), Options{}); c.Answers.Texts != nil {
		t.Errorf("a sampled base was compared word for word: %+v", c.Answers.Texts)
	}
	unsteady := func(side int) Source {
		return load{runs: 3, settings: greedy}.answering(func(run, i int) scripted { return scripted{text: fmt.Sprint("Take ", (3*side+run)*(i%2))} })
	}
	c = mustCompare(t, unsteady(0), unsteady(1), failIf(t, "answer_drift>5%"))
	if want(t, c, NotWorse, ""); !near(c.Answers.drift("text").Floor, 0.5) {
		t.Errorf("%+v", c.Answers.Drifts)
	}
}

func TestOneGreedyRunIsNotTakenToRepeatItself(t *testing.T) {
	// A quarter of the answers depend on the batch that they were in.
	once := func(batch int) Source {
		return load{settings: greedy}.answering(func(_, i int) scripted { return scripted{text: fmt.Sprint("Take ", batch*(i%4/3))} })
	}
	want(t, mustCompare(t, once(1), once(2), failIf(t, "answer_drift>5%")), Inconclusive, "how often it differs from itself is unknown")
	want(t, mustCompare(t, once(1), once(1), failIf(t, "answer_drift>5%")), NotWorse, "")
}

func TestTranscriptsAreComparedWordForWord(t *testing.T) {
	hearing := func(l load, words ...string) Source {
		l.edit = func(i int, x *capture.Exchange) {
			x.Dialect, x.Request.Body, x.Reply.FinishReason = "transcription", nil, ""
			x.Reply.Body = fmt.Appendf(nil, `{"text":%q}`, words[i%len(words)])
		}
		return l.answering(always(scripted{}))
	}
	c := mustCompare(t, hearing(load{production: true}, "go forward"), hearing(load{}, " go forward", "go for word"), failIf(t, "answer_drift>5%"))
	if want(t, c, Worse, "answer_drift (50.0%)"); *c.Answers.Texts != (Texts{Compared: 100, Equal: 50, Parted: [...]int{0, 50, 0, 0, 0, 0}}) {
		t.Errorf("%+v", c.Answers.Texts)
	}
	if d := c.Answers.drift("tool_call"); d != nil {
		t.Errorf("transcripts were compared in their tool calls: %+v", d)
	}
}

func TestTheAnswersOfALargeCaptureAreSampled(t *testing.T) {
	l := load{requests: 1000, edit: func(_ int, x *capture.Exchange) { x.Request.Size = 4 * mostAnswerBytes / 1000 }}
	a := mustCompare(t, l.answering(always(goodCall)), l.answering(func(_, i int) scripted {
		return []scripted{goodCall, goodCall, goodCall, {fields: weatherTool}}[i%4]
	}), Options{}).Answers
	d := a.Drifts[0]
	if d.Requests < 240 || d.Requests > 260 || a.Base.Judged != d.Requests || d.Differ < 0.2 || d.Differ > 0.3 || !strings.Contains(strings.Join(a.Notes, " "), "25% of the requests") {
		t.Errorf("%+v", a)
	}
}
