package answer

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

var repeat = strings.Repeat

// spoiled has answers that fail just one check.
var spoiled = map[Check][]script{
	ArgumentsJSON: {{tool: true, name: "weather", arguments: `{"city":"Os`}, {tool: true, name: "weather", arguments: `{"city":"a"}{"city":"a"}`}},
	UnknownTool:   {{tool: true, name: "wether", arguments: `{"city":"Oslo"}`}, {name: "weather", arguments: `{}`}},
	ArgumentsSchema: {
		{tool: true, name: "weather", arguments: `{"city":3}`}, {tool: true, name: "weather", arguments: `{}`},
		{tool: true, name: "weather", arguments: `{"city":"Oslo","days":0}`},
	},
	ResponseFormat: {{format: true, text: "!!!!"}, {format: true, text: `{"town":"Oslo"}`}, {format: true, text: "```json\n{\"city\":\"Oslo\"}\n```"}},
	ToolNotCalled:  {{tool: true, required: true, text: "It is sunny."}},
	Empty:          {{}, {text: "\n\n"}},
	OnlyReasoning:  {{reasoning: "The user wants the weather."}},
	Markup: {
		{text: "<think>\nHm.\n</think>\n\nSunny."}, {text: "They want the weather.</think>Sunny."}, {text: "Sunny.<|im_end|>"},
		{text: `Let me look. <tool_call> {"name": "weather", "argu`}, {text: `[TOOL_CALLS]weather{"city":"Oslo"}`},
		{text: "<｜tool▁calls▁begin｜>function"}, {text: "<|channel|>analysis<|message|>Hm"}, {text: "<function=weather>\n"},
	},
	Loop: {
		{text: repeat("!", 40)}, {text: "It is " + repeat("very ", 60) + "hot."}, {text: repeat("Thank you. ", 20)}, {text: repeat("谢谢观看", 30)},
		{text: "Well. " + repeat("Wait, let me check that again, since the sum of the two sides may be wrong.\n\n", 9)},
	},
	BrokenCharacters: {{text: "Gr\ufffd\ufffde"}, {text: "Hello \xe4\xff there"}, {text: "TheĠweatherĠisĠfine"}},
}

var honestTexts = []script{
	{text: "It is sunny in Oslo."},
	{text: "Strip it:\n```python\ntext.split('</think>')\nTAG = <think>\n<|im_end|>\n```\nDone."},
	{text: "Models write `<think>` first, and end with `</think>`"},
	{text: "The <think> tag opens the reasoning, and <tool_call>, a call."},
	{text: "if \"<think>\" in text:\n    text = re.sub(r'<think>.*?</think>', '', text)\nx = re.sub(r'<think>.*?</think>', '', x)"},
	{text: "Like so:\n\n    <tool_call>\n    {}\n    </tool_call>\n"},
	{prompt: "Reason within <think> tags.", text: "<think>\nHm.\n</think>\nSunny."},
	{text: "<div><table><thead></thead></table></div>\nx <|> y\na[i] <| f |> g"},
	{text: "| a | b |\n|" + repeat("-", 300) + "|---|\n" + repeat("| yes | no |\n", 200)},
	{text: "[" + repeat(`{"id":0,"name":"none"},`, 300) + "{}]"},
	{text: "Here:\n[" + repeat("\n  {\n    \"id\": 0,\n    \"name\": \"none\"\n  },", 50) + "{}]"},
	{text: "The vector is [" + repeat("0.0, ", 384) + "1.0]."},
	{text: "```\n" + repeat("nop\n", 500) + "```"},
	{text: "Title\n" + repeat("=", 250) + "\n" + repeat("─", 120)},
	{text: "The chorus goes:\n" + repeat("We will sail away, sail away tonight\n", 4) + "and " + repeat("la ", 12)},
	{prompt: `Write "I will not shout" 50 times.`, text: repeat("I will not shout.\n", 50)},
	{prompt: "Fix this: " + repeat("na ", 100), text: repeat("na ", 100)},
	{text: "今天天气很好。مرحبا بالعالم. Привет! नमस्ते 👩‍👩‍👧 Ġurnata sabiħa, Ġanni u Ġużeppi. ▁▂▃▁▁▅"},
	{prompt: "What is \ufffd?", text: "\ufffd is the replacement character."},
	{format: true, text: ` {"city":"<think>","days":2.0}` + "\n"},
}

var honestCalls = []script{
	{tool: true, required: true, name: "weather", arguments: `{"city":"Oslo","days":3}`},
	{tool: true, format: true, reasoning: "Hm.", text: "Let me look.", name: "weather", arguments: `{"city":"</think>` + repeat("ab", 300) + `"}`},
}

func tally(t *testing.T, exchanges []*capture.Exchange) *measure.Answers {
	t.Helper()
	tally := NewTally(nil, 0)
	for i, x := range exchanges {
		x.Number = uint64(i)
		tally.Add(x, 0)
	}
	err := tally.Judge(capture.Query{}, func(capture.Query) iter.Seq2[*capture.Exchange, error] {
		return func(yield func(*capture.Exchange, error) bool) {
			for _, x := range exchanges {
				yield(x, nil)
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return tally.Whole
}

func verdict(x *capture.Exchange) string {
	a := Of(x)
	f := new(Checker).Check(a)
	return strings.Trim(fmt.Sprint(f.Failed), "[]") + string(a.Skip) + when(f.UnusableSchema, "unusable") + when(f.CutInLoop, " in a loop")
}

func TestHonestAnswersRaiseNothing(t *testing.T) {
	for name, api := range apis {
		scripts := honestTexts
		if slices.Contains(api.checks, UnknownTool) {
			scripts = slices.Concat(scripts, honestCalls)
		}
		for _, s := range scripts {
			for _, stream := range []bool{false, true} {
				if got := verdict(api.play(s, stream)); got != "" && (name != "transcription" || s.prompt == "") {
					t.Errorf("%s, stream %v: %s for %.80q", name, stream, got, s.text)
				}
			}
		}
	}
}

func TestEachCheckIsCaughtInFivePercent(t *testing.T) {
	for name, api := range apis {
		for _, stream := range []bool{false, true} {
			honest := []*capture.Exchange{api.play(honestTexts[0], stream), api.play(script{format: true, text: `{"city":"Oslo"}`}, stream)}
			if slices.Contains(api.checks, UnknownTool) {
				honest = append(honest, api.play(honestCalls[0], stream))
			}
			// Each check spoils another of every 20 answers.
			var exchanges []*capture.Exchange
			want := map[string]int{}
			for i := range 500 {
				x := *honest[i%len(honest)]
				if i%20 < len(api.checks) {
					check := api.checks[i%20]
					x = *api.play(spoiled[check][i/20%len(spoiled[check])], stream)
					if check == ArgumentsJSON && name == "messages" && !stream {
						check = ArgumentsSchema // the input is a JSON string, and no object
					}
					if got := verdict(&x); got != string(check) {
						t.Errorf("%s, stream %v: got %q, want %s, for %.300s", name, stream, got, check, x.Reply.Body)
					}
					want[string(check)]++
				}
				exchanges = append(exchanges, &x)
			}
			if a := tally(t, exchanges); a.Judged != 500 || a.Malformed != 25*len(api.checks) || !maps.Equal(a.Failed, want) {
				t.Errorf("%s, stream %v: %+v", name, stream, a)
			}
		}
	}
}

func TestCutAnswersAreCountedApart(t *testing.T) {
	for name, api := range apis {
		for _, stream := range []bool{false, true} {
			half, looping := api.play(script{format: true, text: `{"ci`, cut: true}, stream), api.play(script{text: repeat("so ", 99), cut: true}, stream)
			if name != "transcription" && (verdict(half) != "cut" || verdict(looping) != "cut in a loop" || Of(half).Finish != Length || Of(half).Text != `{"ci`) {
				t.Errorf("%s, stream %v: %q and %q, %+v", name, stream, verdict(half), verdict(looping), Of(half))
			}
		}
	}
}

func TestFormsOfCallsAndRequests(t *testing.T) {
	const (
		offer = `{"messages":[]` + chatTools + `}`
		done  = `{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}`
	)
	piece := func(members, name, arguments string) string {
		return delta(`"tool_calls":[{` + members + `"function":{` + when(name != "", `"name":`+q(name)+`,`) + `"arguments":` + q(arguments) + `}}]`)
	}
	message := func(members string) string {
		return `{"choices":[{"message":{` + members + `},"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":9}}`
	}
	output := func(items string) string { return `{"status":"completed","output":[` + items + `]}` }
	const first, second = `"index":0,`, `"index":1,`
	for name, c := range map[string]struct{ dialect, request, reply, want string }{
		"parallel calls take turns": {"chat", offer, sse(piece(first, "weather", ""), piece(second, "weather", ""), piece(first, "", `{"city":`),
			piece(second, "", `{"city":`), piece(second, "", `"b"`), piece(first, "", `"a"}`), piece(second, "", `}`), done), ""},
		"the name in every piece": {"chat", offer, sse(piece(first, "weather", `{"city"`), piece(first, "weather", `:"a"}`), done), ""},
		"the name in two pieces":  {"chat", offer, sse(piece(first, "wea", ""), piece(first, "ther", `{"city":"a"}`), done), ""},
		"two calls at index 0":    {"chat", offer, sse(piece(first+`"id":"a",`, "weather", `{"city":"a"}`), piece(first+`"id":"b",`, "weather", `{"city":"b"}`), done), ""},
		"no index":                {"chat", offer, sse(piece("", "weather", `{"city"`), piece("", "", `:"a"}`), piece("", "weather", `{"city":1}`), done), "arguments_schema"},
		"arguments with no name":  {"chat", offer, sse(piece(first, "", `{}`), done), "unknown_tool"},
		"no arguments":            {"chat", `{"functions":[{"name":"now","parameters":{"type":"object"}}]}`, message(`"function_call":{"name":"now","arguments":""}`), ""},
		"another tool than named": {"chat", `{"tools":[{"function":{"name":"a"}},{"function":{"name":"b"}}],"tool_choice":{"type":"function","function":{"name":"a"}}}`,
			message(`"tool_calls":[{"function":{"name":"b"}}]`), "tool_not_called"},
		"allowed tools":           {"chat", `{"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto"}}` + chatTools + `}`, message(`"content":"Hi"`), ""},
		"null fields":             {"chat", `{"tool_choice":null,"response_format":null,"format":null` + chatTools + `}`, message(`"content":"Hi","tool_calls":null`), ""},
		"a custom tool":           {"chat", `{"tools":[{"type":"custom","custom":{"name":"sh"}}]}`, message(`"tool_calls":[{"type":"custom","custom":{"name":"sh","input":"ls {"}}]`), ""},
		"a call as text":          {"chat", offer, message(`"content":` + q(`{"name": "weather", "parameters": {"ci`)), "markup"},
		"a refusal":               {"chat", `{"response_format":{"type":"json_object"}}`, message(`"refusal":"No."`), ""},
		"not an object":           {"chat", `{"response_format":{"type":"json_object"}}`, message(`"content":"3"`), "response_format"},
		"a prefill":               {"chat", `{"messages":[{"role":"assistant","content":"{"}],"response_format":{"type":"json_object"}}`, message(`"content":"}"`), ""},
		"an earlier leak":         {"chat", `{"messages":[{"role":"assistant","content":"<think>"},{"role":"user","content":"Hi"}]}`, message(`"content":"<think>Hm"`), "markup"},
		"speech":                  {"chat", `{}`, message(`"audio":{"data":"AAAA"}`), ""},
		"the second choice":       {"chat", `{"n":2}`, `{"choices":[{"index":0,"message":{"content":"a"},"finish_reason":"length"},{"index":1,"message":{"content":""},"finish_reason":"stop"}]}`, "empty"},
		"cut without a word":      {"chat", `{"max_tokens":9,"format":"json"}`, message(`"content":"{"`), "cut"},
		"a cap not heeded":        {"chat", `{"max_tokens":4,"format":"json"}`, message(`"content":"{"`), "response_format"},
		"a lost request":          {"chat", ``, message(`"content":"Hi"`), "unreadable"},
		"frames not understood":   {"chat", `{}`, sse(`{"token":"Hi"}`, done), "unreadable"},
		"markup with no template": {"completions", `{"prompt":"a"}`, `{"choices":[{"text":"<think>Hm</think>"}]}`, ""},
		"nothing before a stop":   {"completions", `{"prompt":"a","stop":["\n"]}`, `{"choices":[{"text":"","finish_reason":"stop"}]}`, ""},
		"silence":                 {"transcription", ``, `{"text":""}`, ""},
		"built-in and custom tools": {"responses", `{"tools":[{"type":"web_search"},{"type":"custom","name":"patch"}],"tool_choice":"required"}`,
			output(`{"type":"web_search_call"},{"type":"custom_tool_call","name":"patch","input":"*** Begin"}`), ""},
		"only a built-in call": {"responses", `{"tools":[{"type":"local_shell"}]}`, sse(`{"type":"response.output_item.done","item":{"type":"local_shell_call"}}`, `{"type":"response.completed","response":{}}`), ""},
		"a namespace": {"responses", `{"tools":[{"type":"namespace","name":"n","tools":[{"type":"function","name":"f","parameters":` + citySchema + `}]}]}`,
			output(`{"type":"function_call","namespace":"n","name":"f","arguments":"{}"}`), "arguments_schema"},
		"tools in the history": {"responses", `{"input":[{"type":"additional_tools","tools":[{"type":"function","name":"f"}]}]}`, output(`{"type":"function_call","name":"f","arguments":"{}"}`), ""},
		"a stored prompt":      {"responses", `{"prompt":{"id":"p"}}`, output(`{"type":"function_call","name":"f","arguments":"{}"}`), ""},
		"Anthropic's own tools": {"messages", `{"tools":[{"type":"bash_20250124","name":"bash"}]}`,
			`{"content":[{"type":"server_tool_use","name":"web_search","input":{}},{"type":"tool_use","name":"bash","input":{"command":"ls"}}],"stop_reason":"tool_use"}`, ""},
	} {
		if got := verdict(exchange(c.dialect, c.request, c.reply)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestReasonsNotToJudge(t *testing.T) {
	for want, change := range map[string]func(*capture.Exchange){
		"failed":    func(x *capture.Exchange) { x.Outcome = capture.Truncated },
		"no_answer": func(x *capture.Exchange) { x.Dialect = "embeddings" },
		"pinned": func(x *capture.Exchange) {
			x.Origin = &capture.Origin{Pinned: capture.Count{Tokens: 1, Source: capture.FromEngine}}
		},
		"shape_only": func(x *capture.Exchange) { x.Request.Body, x.Reply.Body = nil, nil },
		"unreadable": func(x *capture.Exchange) { x.Lost.ReplyBody = true },
		"response_format": func(x *capture.Exchange) {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = w.Write(x.Request.Body)
			_ = w.Close()
			x.Request.Body, x.Request.Header = packed.Bytes(), []capture.Header{{Name: "Content-Encoding", Value: "gzip"}}
		},
	} {
		x := spoiled[ResponseFormat][0].chat(true)
		if change(x); verdict(x) != want {
			t.Errorf("got %q, want %q", verdict(x), want)
		}
	}
}

func TestLoopsOfAnyPeriodAndPlace(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	letters := func(n int) string {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte('a' + rng.IntN(26))
		}
		return string(b)
	}
	p := &prompt{request: content.Open(nil, nil, nil)}
	for range 300 {
		before, piece, after := letters(rng.IntN(5000)), letters(1+rng.IntN(1<<rng.IntN(12))), letters(rng.IntN(5000))
		if !loops(before+repeat(piece, max(8, 1000/len(piece)+1))+after, p) || loops(before+repeat(piece, 6)+after, p) {
			t.Fatalf("a piece of %d bytes, after %d and before %d", len(piece), len(before), len(after))
		}
	}
}

// The engines ran models with random weights, so nearly every reply ends at its cap.
// The test takes that excuse away, to show the checks real frames.
func TestRepliesOfRealEngines(t *testing.T) {
	// These hold no text, or U+FFFD.
	deserved := map[string]string{
		"replies/llamacpp-chat-stream-empty-reply": "empty", "replies/llamacpp-chat-stream-invalid-utf8": "empty",
		"more/transformers/03-chat-mct": "broken_characters", "more/vllm/01-chat-stream": "broken_characters",
		"more/vllm/02-chat": "broken_characters", "more/vllm/06-comp": "broken_characters", "more/vllm/07-resp-stream": "broken_characters",
	}
	dir, judged := testenv.Data(t, "engine"), 0
	for _, table := range []string{"replies/llamacpp-REQUESTS.tsv", "more/ollama/REQUESTS.tsv", "more/transformers/REQUESTS.tsv", "more/vllm/REQUESTS.tsv"} {
		rows, err := os.ReadFile(filepath.Join(dir, table))
		if err != nil {
			t.Fatal(err)
		}
		for row := range strings.Lines(string(rows)) {
			cells := append(strings.Split(strings.TrimSpace(row), "\t"), "", "")
			name := filepath.Join(filepath.Dir(table), strings.TrimSuffix(cells[0], ".http"))
			x := recorded(filepath.Join(dir, name+".http"), strings.TrimPrefix(cells[1], "POST "), cells[2])
			if x == nil {
				continue
			}
			a := Of(x)
			if a.Skip == Cut {
				_, a.whole = content.Choices(x)
				a.Skip = ""
			}
			if a.Skip == "" {
				judged++
			}
			if got := strings.Trim(fmt.Sprint(new(Checker).Check(a).Failed), "[]"); got != deserved[name] {
				t.Errorf("%s: got %q, want %q, for %.60q (%s)", name, got, deserved[name], a.Text, a.Finish)
			}
		}
	}
	if judged < 60 {
		t.Errorf("only %d replies were judged", judged)
	}
	t.Log(judged, "judged")
}

// recorded returns nil unless the file has a whole, successful reply.
func recorded(path, target, request string) *capture.Exchange {
	raw, _ := os.ReadFile(path)
	reply, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(raw)), nil)
	if err != nil {
		return nil
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if strings.Contains(path, "/more/") { // saved without their transfer framing
		_, body, _ = bytes.Cut(raw, []byte("\r\n\r\n"))
		err = nil
	}
	x := exchange(dialect.ByPath(target).Name(), request, string(body))
	x.Reply.Header[0].Value = reply.Header.Get("Content-Type")
	decoded := content.Answer(x)
	if x.Reply.FinishReason = decoded.FinishReason; err != nil || reply.StatusCode != http.StatusOK || decoded.Failed || !decoded.Finished {
		return nil
	}
	return x
}

func FuzzCheck(f *testing.F) {
	for _, s := range slices.Concat(honestTexts[:8], honestCalls, spoiled[Markup]) {
		x := s.chat(true)
		f.Add(string(x.Request.Body), string(x.Reply.Body), s.text)
	}
	f.Fuzz(func(t *testing.T, request, reply, text string) {
		for _, name := range []string{"chat", "responses", "messages", "sglang"} {
			verdict(exchange(name, request, reply))
		}
		if got := verdict(script{text: text}.chat(false)); strings.Contains(got, "tool") {
			t.Errorf("%s for plain text", got)
		}
	})
}
