package dialect

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokentape/tokentape/capture"
)

const (
	eventStream = "text/event-stream; charset=utf-8"
	jsonLines   = "application/x-ndjson"
	jsonBody    = "application/json"
)

func sse(frames ...string) string { return "data: " + strings.Join(frames, "\n\ndata: ") + "\n\n" }
func tokens(n int) capture.Count  { return capture.Count{Tokens: n, Source: capture.FromEngine} }

func headOf(status int, contentType string, more ...capture.Header) *capture.Reply {
	return &capture.Reply{Status: status, Header: append(more, capture.Header{Name: "Content-Type", Value: contentType})}
}

// decoded is a Reply and its outputs: the choice of each, with an r for reasoning.
type decoded struct {
	Reply
	Outputs string
}

func decode(d *Dialect, head *capture.Reply, pieces ...string) decoded {
	dec := d.NewDecoder(head, true)
	var outputs []string
	note := func(p Progress) {
		for _, o := range p.Outputs {
			if o.Blank != 0 {
				continue
			}
			outputs = append(outputs, fmt.Sprint(o.Choice)+map[bool]string{true: "r"}[o.Reasoning])
		}
	}
	for _, piece := range pieces {
		b := []byte(piece)
		note(dec.Feed(b))
		clear(b) // nothing may point into a piece afterwards
	}
	note(dec.Flush())
	return decoded{dec.Reply(), strings.Join(outputs, " ")}
}

type replyCase struct {
	name        string
	dialect     *Dialect
	contentType string
	body        string
	want        Reply
	outputs     string
}

func choice(members string) string { return `{"choices":[{` + members + `}]}` }
func content(text string) string   { return choice(`"index":0,"delta":{"content":"` + text + `"}`) }

var replyCases = []replyCase{
	{"vLLM chat", Chat, eventStream, sse(
		`{"model":"m","choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}],"usage":null}`,
		choice(`"delta":{"reasoning":"Hm","reasoning_content":"Hm"}`), choice(`"delta":{"reasoning":".","content":"A"}`),
		content(`é\u2028`), content(""), content("\u2028"), content(`\"`), content("b"),
		choice(`"delta":{"content":"!","tool_calls":[]},"finish_reason":"length"`),
		`{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":8,"prompt_tokens_details":{"cached_tokens":0}}}`, doneMark),
		Reply{Model: "m", Text: "Aé\u2028\u2028\"b!", Reasoning: "Hm.", Closed: true, FinishReason: "length", Input: tokens(9), Output: tokens(8), Cached: tokens(0)}, "0r 0 0 0 0 0 0"},
	{"tool calls", Chat, eventStream, sse(
		choice(`"delta":{"content":null,"tool_calls":[{"index":0,"id":"c1","function":{"name":"f","arguments":""}}]}`),
		choice(`"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{}"}}]}`),
		choice(`"delta":{"tool_calls":[{"index":1,"id":"c2"}]}`),
		choice(`"delta":{"function_call":{"name":"g"}}`), choice(`"delta":{},"finish_reason":"tool_calls"`)),
		Reply{Rest: []string{"f{}g"}, ToolCall: true, Calls: []string{"f", "g"}, CallIDs: []string{"c1", ""}, Arguments: []string{"{}", ""}, Finished: true, FinishReason: "tool_calls"}, "0 0 0"},
	{"speech", Chat, eventStream, sse(choice(`"delta":{"audio":{"id":"a"}}`), choice(`"delta":{"audio":{"transcript":"Hi"}}`),
		choice(`"delta":{"audio":{"data":"AAAA"}}`)), Reply{Text: "Hi"}, "0 0"},
	{"refusal", Chat, eventStream, sse(choice(`"delta":{"refusal":"No"}`)), Reply{Text: "No"}, "0"},
	{"continuous usage of two choices", Chat, eventStream, sse(
		`{"choices":[{"index":1,"delta":{"content":"x"}}],"usage":{"prompt_tokens":4,"completion_tokens":2}}`,
		`{"choices":[{"index":0,"delta":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":4,"completion_tokens":3}}`),
		Reply{Text: "a", Rest: []string{"x"}, FinishReason: "stop", Input: tokens(4), Output: tokens(5)}, "1 0"},
	{"and then their sum", Chat, eventStream, sse(
		`{"choices":[{"index":1,"delta":{"content":"x"},"finish_reason":"stop"}],"usage":{"prompt_tokens":4,"completion_tokens":2}}`,
		`{"choices":[{"index":0,"delta":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":4,"completion_tokens":3}}`,
		`{"choices":[],"usage":{"prompt_tokens":4,"completion_tokens":5}}`, `{"choices":[],"usage":{"prompt_tokens":4,"completion_tokens":5}}`),
		Reply{Text: "a", Rest: []string{"x"}, Finished: true, FinishReason: "stop", Input: tokens(4), Output: tokens(5)}, "1 0"},
	{"every finish labelled 0", Chat, eventStream, sse(
		content("a"), choice(`"index":1,"delta":{"content":"x"}`),
		`{"choices":[{"index":0,"finish_reason":"stop"}],"timings":{"predicted_n":2}}`,
		`{"choices":[{"index":0,"finish_reason":"stop"}],"timings":{"predicted_n":3}}`),
		Reply{Text: "a", Rest: []string{"x"}, Finished: true, FinishReason: "stop", Output: tokens(5)}, "0 1"},
	{"llama.cpp's count of the first choice alone", Completions, jsonBody,
		`{"choices":[{"text":"a","index":0},{"text":"b","index":1}],"usage":{"completion_tokens":5,"prompt_tokens":4},"timings":{"predicted_n":5}}`,
		Reply{Text: "a", Rest: []string{"b"}, Closed: true, Input: tokens(4)}, ""},
	{"a count that output has passed", Chat, eventStream, sse(
		`{"choices":[{"delta":{"role":"assistant"}}],"usage":{"prompt_tokens":4,"completion_tokens":0}}`, content("a")),
		Reply{Text: "a", Input: tokens(4)}, "0"},
	{"counts that cannot be", Chat, jsonBody, `{"choices":[],"usage":{"prompt_tokens":-1,"completion_tokens":1e30}}`, Reply{Closed: true}, ""},
	{"stream labelled as text", Chat, "text/plain", sse(content("a"), doneMark), Reply{Text: "a", Closed: true}, "0"},
	{"unstreamed chat", Chat, jsonBody,
		`{"error":null,"choices":[{"index":0,"message":{"content":"A","reasoning_content":"Hm"},"logprobs":[-Infinity,NaN],"finish_reason":"stop"},` +
			`{"index":1,"message":{"content":"B"},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":7}}`,
		Reply{Text: "A", Reasoning: "Hm", Rest: []string{"B"}, Closed: true, FinishReason: "stop", Input: tokens(3), Output: tokens(7)}, ""},

	{"TGI completions", Completions, eventStream, sse(choice(`"text":"a","finish_reason":""`),
		`{"choices":[{"text":"b","finish_reason":"eos_token"}],"usage":{"prompt_tokens":1,"completion_tokens":2}}`),
		Reply{Text: "ab", Finished: true, FinishReason: "eos_token", Input: tokens(1), Output: tokens(2)}, "0 0"},
	{"Ollama's zeros", Completions, eventStream, sse(`{"choices":[{"text":"a"}],"usage":{"prompt_tokens":0,"completion_tokens":0}}`), Reply{Text: "a"}, "0"},
	{"llama.cpp at /completions", Completions, jsonBody, `{"content":"a","stop":true,"tokens_predicted":1,"tokens_evaluated":2}`,
		Reply{Text: "a", Closed: true, Input: tokens(2), Output: tokens(1)}, ""},

	{"Responses", Responses, eventStream, sse(
		`{"type":"response.created","response":{"model":"m","error":null}}`, `{"type":"response.reasoning_summary_text.delta","delta":"Hm"}`,
		`{"type":"response.output_text.delta","delta":"Hi"}`, `{"type":"response.output_text.done","text":"Hi"}`,
		`{"type":"response.output_item.added","item":{"type":"function_call","name":"f"}}`, `{"type":"response.function_call_arguments.delta","delta":"{}"}`,
		`{"type":"response.incomplete","response":{"error":null,"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},`+
			`"output":[{"content":[{"text":"Hi"}]}],"usage":{"input_tokens":9,"output_tokens":4,"input_tokens_details":{"cached_tokens":2}}}}`),
		Reply{Model: "m", Text: "Hi", Reasoning: "Hm", Rest: []string{"f{}"}, ToolCall: true, Calls: []string{"f"}, CallIDs: []string{""}, Arguments: []string{"{}"}, Closed: true,
			FinishReason: "max_output_tokens", Input: tokens(9), Output: tokens(4), Cached: tokens(2)}, "0r 0 0 0"},
	{"unstreamed Responses", Responses, jsonBody,
		`{"status":"completed","output":[{"type":"reasoning","summary":[{"text":"Hm"}]},{"type":"message","content":[{"text":"Hi"}]},{"type":"function_call","name":"f","arguments":"{}"}]}`,
		Reply{Text: "Hi", Reasoning: "Hm", Rest: []string{"f{}"}, ToolCall: true, Calls: []string{"f"}, CallIDs: []string{""}, Arguments: []string{"{}"}, Closed: true, FinishReason: "completed"}, ""},

	{"Messages", Messages, eventStream, sse(
		`{"type":"message_start","message":{"usage":{"input_tokens":7,"cache_read_input_tokens":20,"cache_creation_input_tokens":3,"output_tokens":1}}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"x"}}`, `{"type":"ping"}`,
		`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"Hi"}}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","name":"f","input":{}}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{}"}}`,
		`{"type":"message_delta","delta":{},"usage":{"output_tokens":3}}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":8,"output_tokens":6}}`, `{"type":"message_stop"}`),
		Reply{Text: "Hi", Reasoning: "Hm", Rest: []string{"f{}"}, ToolCall: true, Calls: []string{"f"}, CallIDs: []string{""}, Arguments: []string{"{}"}, Closed: true, FinishReason: "tool_use",
			Input: tokens(31), Output: tokens(6), Cached: tokens(20)}, "0r 0 0 0"},
	{"Messages before any output", Messages, eventStream, sse(`{"type":"message_start","message":{"usage":{"input_tokens":7,"output_tokens":1}}}`), Reply{Input: tokens(7)}, ""},

	{"Ollama chat", OllamaChat, jsonLines,
		`{"model":"m","message":{"role":"assistant","content":"","thinking":"Hm"},"done":false}` + "\n" + `{"message":{"content":"Hi"},"done":false}` + "\r\n\n" +
			`{"message":{"tool_calls":[{"function":{"name":"f","arguments":{"a":1}}}]},"done":false}` + "\n" +
			`{"message":{"content":""},"done":true,"done_reason":"stop","prompt_eval_count":9,"eval_count":5}`,
		Reply{Model: "m", Text: "Hi", Reasoning: "Hm", Rest: []string{`f{"a":1}`}, ToolCall: true, Calls: []string{"f"}, CallIDs: []string{""}, Arguments: []string{`{"a":1}`}, Closed: true, FinishReason: "stop", Input: tokens(9), Output: tokens(5)}, "0r 0 0"},
	{"Ollama generate", OllamaGenerate, jsonBody, `{"response":"Hi","done":true,"context":[1,2],"eval_count":1}`, Reply{Text: "Hi", Closed: true, Output: tokens(1)}, ""},
	{"Ollama embed", OllamaEmbed, jsonBody, `{"embeddings":[[0.1]],"prompt_eval_count":3}`, Reply{Closed: true, Input: tokens(3)}, ""},
	{"rerank", Rerank, jsonBody, `{"results":[],"usage":{"total_tokens":12}}`, Reply{Closed: true, Input: tokens(12)}, ""},

	{"SGLang, cumulative", SGLang, eventStream, sse(
		`{"text":"Hi","output_ids":[5],"meta_info":{"prompt_tokens":4,"completion_tokens":1,"cached_tokens":2,"finish_reason":null}}`,
		`{"text":"Hi you","output_ids":[5,8],"meta_info":{"completion_tokens":2}}`,
		`{"text":"Hi you","output_ids":[5,8],"meta_info":{"completion_tokens":2,"finish_reason":{"type":"length"}}}`, doneMark),
		Reply{Text: "Hi you", Closed: true, FinishReason: "length", Input: tokens(4), Output: tokens(2), Cached: tokens(2)}, "0 0"},
	{"SGLang, incremental", SGLang, eventStream, sse(
		`{"text":"ha","output_ids":[5],"meta_info":{"completion_tokens":1}}`, `{"text":"ha","output_ids":[5],"meta_info":{"completion_tokens":2}}`,
		`{"text":"hahah","output_ids":[9],"meta_info":{"completion_tokens":3}}`), Reply{Text: "hahahahah", Output: tokens(3)}, "0 0 0"},
	{"SGLang, two answers", SGLang, jsonBody, `[{"text":"a","meta_info":{"completion_tokens":1}},{"text":"b","meta_info":{"completion_tokens":2}}]`,
		Reply{Text: "a", Rest: []string{"b"}, Closed: true, Output: tokens(3)}, ""},
	{"TGI at /generate", SGLang, jsonBody, `{"generated_text":"Hi","details":{"finish_reason":"length","generated_tokens":1}}`,
		Reply{Text: "Hi", Closed: true, FinishReason: "length", Output: tokens(1)}, ""},
	{"another API at /generate", SGLang, jsonBody, `{"image":"x"}`, Reply{Closed: true, Foreign: true}, ""},
	{"an image at /generate", SGLang, "image/png", "\x89PNG", Reply{Foreign: true}, ""},
	{"words at /generate", SGLang, eventStream, sse("two", "words"), Reply{Foreign: true}, ""},
	{"unlabelled lines at /generate", SGLang, "", `{"text":["a"]}` + "\n" + `{"text":["ab"]}`, Reply{Foreign: true}, ""},
	{"half of SGLang's body", SGLang, jsonBody, `{"text":"a","meta_info":{}`, Reply{}, ""},
	{"TGI", TGI, eventStream, sse(
		`{"index":1,"token":{"text":"Hi","special":false},"generated_text":null,"details":null}`,
		`{"index":2,"token":{"text":"</s>","special":true},"generated_text":"Hi","details":{"finish_reason":"eos_token","generated_tokens":2,"input_length":4}}`),
		Reply{Text: "Hi", Closed: true, FinishReason: "eos_token", Input: tokens(4), Output: tokens(2)}, "0"},

	{"OpenAI transcript", Transcription, eventStream, sse(`{"type":"transcript.text.delta","delta":"Hi"}`,
		`{"type":"transcript.text.done","text":"Hi","usage":{"type":"tokens","input_tokens":30,"output_tokens":2}}`),
		Reply{Text: "Hi", Closed: true, Input: tokens(30), Output: tokens(2)}, "0"},
	{"vLLM transcript, cut in its second clip", Transcription, eventStream, sse(choice(`"delta":{"content":"a"},"finish_reason":"stop"`), content(" b")),
		Reply{Text: "a b", FinishReason: "stop"}, "0 0"},
	{"verbose transcript", Transcription, jsonBody, `{"text":"Hi","duration":"1.5","usage":{"type":"duration","seconds":2}}`, Reply{Text: "Hi", Closed: true, Audio: 1500e6}, ""},
	{"transcript of silence", Transcription, jsonBody, `{"text":""}`, Reply{Closed: true}, ""},
	{"plain transcript", Transcription, "text/html", "data: {is} a word\n", Reply{Text: "data: {is} a word", Closed: true}, ""},
	{"subtitles", Transcription, "text/vtt", "WEBVTT\n\n1\n00:00.000 --> 00:01.000\nIt is\n42\n\n2\r\n00:01.000 --> 00:02.000\r\nnow\r\n", Reply{Text: "It is 42 now", Closed: true}, ""},
}

var errorCases = []replyCase{
	{"vLLM", Chat, eventStream, sse(`{"error":{"message":"x","type":"InternalServerError","code":500}}`, doneMark), Reply{ErrorType: "InternalServerError"}, ""},
	{"TGI chat", Chat, eventStream, sse(`{"error":{"message":"x","http_status_code":422}}`, doneMark), Reply{ErrorType: "422"}, ""},
	{"TGI", TGI, eventStream, sse(`{"error":"x","error_type":"overloaded"}`), Reply{ErrorType: "overloaded"}, ""},
	{"llama.cpp", LlamaCpp, eventStream, sse(`{"error":{"code":500,"message":"x"}}`), Reply{ErrorType: "500"}, ""},
	{"llama.cpp of 2025", Chat, eventStream, `error: {"code":400,"message":"x"}` + "\n\n" + sse(doneMark), Reply{ErrorType: "400"}, ""},
	{"Ollama", OllamaGenerate, jsonLines, `{"error":"x"}` + "\n", Reply{}, ""},
	{"Anthropic", Messages, eventStream, "event: error\n" + sse(`{"type":"error","error":{"type":"overloaded_error","message":"x"}}`), Reply{ErrorType: "overloaded_error"}, ""},
	{"an event of plain text", Chat, eventStream, "event: error\n" + sse("x"), Reply{}, ""},
	{"Responses", Responses, eventStream, sse(`{"type":"error","code":"c","message":"x"}`), Reply{ErrorType: "c"}, ""},
	{"a failed response", Responses, eventStream, sse(`{"type":"response.failed","response":{"status":"failed","error":{"code":"c","message":"x"}}}`), Reply{ErrorType: "c"}, ""},
	{"flat", Completions, eventStream, sse(`{"object":"error","message":"x","type":"BadRequestError","code":null}`), Reply{ErrorType: "BadRequestError"}, ""},
	{"SGLang's abort", SGLang, eventStream, sse(`{"meta_info":{"finish_reason":{"type":"abort","message":"x"}}}`), Reply{ErrorType: "abort"}, ""},
	{"in a whole body", Embeddings, jsonBody, `{"error":{"message":"x","type":"free text is no type"}}`, Reply{}, ""},
}

// splits returns a body whole, byte by byte, and cut in two at every byte.
func splits(body string) [][]string {
	var bytes []string
	all := [][]string{{body}}
	for i := range len(body) {
		all, bytes = append(all, []string{body[:i], body[i:]}), append(bytes, body[i:i+1])
	}
	return append(all, bytes)
}

func TestReplies(t *testing.T) {
	derived := cmpopts.IgnoreFields(Reply{}, "Streamed", "HasText", "TextSize", "Choices", "Empty", "Items")
	for _, c := range replyCases {
		t.Run(c.name, func(t *testing.T) {
			head := headOf(200, c.contentType)
			c.want.Finished = c.want.Finished || c.want.Closed
			whole := decode(c.dialect, head, c.body)
			if c.want.Foreign {
				c.want.Unread = whole.Unread
			}
			if diff := cmp.Diff(decoded{c.want, c.outputs}, whole, derived); diff != "" {
				t.Fatalf("(-want +got):\n%s", diff)
			}
			for _, pieces := range splits(c.body) {
				if got := decode(c.dialect, head, pieces...); fmt.Sprint(got) != fmt.Sprint(whole) {
					t.Fatalf("cut after %q: got %+v", pieces[0], got)
				}
			}
		})
	}
}

func TestErrors(t *testing.T) {
	for _, c := range errorCases {
		if r := c.dialect.ReadReply(200, c.contentType, []byte(c.body)); !r.Failed || r.ErrorType != c.want.ErrorType || r.ErrorMessage != "x" {
			t.Errorf("%s: got %+v", c.name, r)
		}
	}
	if r := Chat.ReadReply(200, eventStream, []byte(sse(choice(`"finish_reason":"abort"`), doneMark))); !r.Failed || r.ErrorType != "abort" {
		t.Errorf("an abort with no error frame: got %+v", r)
	}
	for body, want := range map[string]string{
		`{"detail":"x"}`: "x", `{"error":"x"}`: "x", "<h1>Bad</h1>\n": "<h1>Bad</h1>", strings.Repeat("é", 1<<20): strings.Repeat("é", 512),
	} {
		if r := ByPath("/unknown").ReadReply(502, "", []byte(body)); !r.Failed || r.ErrorMessage != want {
			t.Errorf("%.20s: got %.40q", body, r.ErrorMessage)
		}
	}
}

func TestSpellingsOfSSE(t *testing.T) {
	usual := sse(content("a"), content("b"), doneMark)
	for name, body := range map[string]string{
		"CRLF":              strings.ReplaceAll(usual, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(usual, "\n", "\r"),
		"mixed ends":        strings.ReplaceAll(usual, "\n\n", "\n\r\n"),
		"no space":          strings.ReplaceAll(usual, "data: ", "data:"),
		"trailing space":    strings.ReplaceAll(usual, "\n\n", " \n\n"),
		"several lines":     strings.ReplaceAll(usual, `"delta":`, "\r\ndata\r\ndata: \"delta\":"),
		"comments":          strings.ReplaceAll(usual, "data: ", ":\n\n: ping\ndata: "),
		"other fields":      strings.ReplaceAll(usual, "data: ", "id: 1\nretry: 5\nevent: message\ndata: "),
		"byte order mark":   "\ufeff" + usual,
		"no last blank":     strings.TrimSuffix(usual, "\n"),
		"no last line end":  strings.TrimSpace(usual),
		"extra blank lines": strings.ReplaceAll(usual, "\n\n", "\n\n\n\n"),
	} {
		for _, pieces := range splits(body) {
			if got := decode(Chat, headOf(200, eventStream), pieces...); got.Text != "ab" || got.Outputs != "0 0" || !got.Closed {
				t.Fatalf("%s, cut after %q: got %+v", name, pieces[0], got)
			}
		}
	}
}

func TestPingsAreNoFrames(t *testing.T) {
	dec := Messages.NewDecoder(headOf(200, eventStream), false)
	for _, ping := range []string{":\n\n", "event: ping\ndata: {}\n\n", sse(`{"type": "ping"}`), "data:\n\n"} {
		if dec.Feed([]byte(ping)).Frame {
			t.Errorf("%q was taken for a frame", ping)
		}
	}
}

func inPieces(s string) []string {
	var pieces []string
	for b := range slices.Chunk([]byte(s), 4000) {
		pieces = append(pieces, string(b))
	}
	return pieces
}

func TestLargeFrames(t *testing.T) {
	head := headOf(200, eventStream)
	large := strings.Repeat("x", 2<<20)
	if got := decode(Chat, head, inPieces(sse(content(large), content("y")))...); got.Text != large+"y" || got.Partial {
		t.Errorf("a 2 MiB frame gave %d bytes of text", len(got.Text))
	}
	tooLarge := sse(content("a"), content(strings.Repeat("x", MaxFrame)), content("b"), doneMark)
	for _, pieces := range [][]string{{tooLarge}, inPieces(tooLarge)} {
		if got := decode(Chat, head, pieces...); !got.Partial || got.HasText || got.Outputs != "0 0" || !got.Closed {
			t.Errorf("past the limit: partial %v, outputs %q, closed %v", got.Partial, got.Outputs, got.Closed)
		}
	}
	deep := strings.Repeat("[", 4<<20) + "]"
	if got := decode(Chat, headOf(200, ""), deep); got.Closed {
		t.Error("unbalanced brackets were taken for JSON")
	}
}

func TestLargeEmbeddingsAreNotHeld(t *testing.T) {
	data, usage := `"data":[{"embedding":[`+strings.Repeat("0.123456,", 1<<20)+`0]}]`, `"usage": {"prompt_tokens":77}`
	for _, body := range []string{"{" + data + "," + usage + "}", "{" + usage + "," + data + "}"} {
		dec := Embeddings.NewDecoder(headOf(200, jsonBody), true)
		for _, piece := range inPieces(body) {
			if dec.Feed([]byte(piece)); dec.Held() > 128<<10 {
				t.Fatalf("holds %d bytes", dec.Held())
			}
		}
		dec.Flush()
		if r := dec.Reply(); r.Input != tokens(77) || !r.Closed || r.Partial {
			t.Errorf("got %+v", r)
		}
	}
}

func TestCountsInTGIHeaders(t *testing.T) {
	got := decode(SGLang, headOf(200, "", capture.Header{Name: "X-Prompt-Tokens", Value: "4"}, capture.Header{Name: "X-Generated-Tokens", Value: "2"}), `{"generated_text":"Hi"}`)
	if got.Input != tokens(4) || got.Output != tokens(2) {
		t.Errorf("got %+v", got)
	}
}

func FuzzDecoder(f *testing.F) {
	for _, c := range slices.Concat(replyCases, errorCases) {
		f.Add(c.body, uint8(slices.Index(all, c.dialect)), c.contentType, uint64(1))
	}
	f.Fuzz(func(t *testing.T, body string, dialect uint8, contentType string, seed uint64) {
		d, head := all[int(dialect)%len(all)], headOf(200, contentType)
		whole := decode(d, head, body)

		r := rand.New(rand.NewPCG(seed, 0))
		var pieces []string
		for rest := body; rest != ""; {
			n := min(len(rest), 1+r.IntN(40))
			pieces, rest = append(pieces, rest[:n]), rest[n:]
		}
		if diff := cmp.Diff(whole, decode(d, head, pieces...)); diff != "" {
			t.Errorf("where reads end makes a difference:\n%s", diff)
		}

		parsing := d.NewDecoder(head, true)
		for i := range len(body) {
			parsing.Feed([]byte{body[i]})
			parsing.repeat = repeat{}
		}
		parsing.Flush()
		if diff := cmp.Diff(parsing.Reply(), whole.Reply); diff != "" && framesAreJSON(body) {
			t.Errorf("repeats are not read as they would be parsed:\n%s", diff)
		}
	})
}

func framesAreJSON(body string) bool {
	for frame := range strings.SplitSeq(strings.TrimSpace(body), "\n\n") {
		if data := strings.TrimPrefix(frame, "data: "); data != doneMark && !valid(data) {
			return false
		}
	}
	return true
}

func BenchmarkFrame(b *testing.B) {
	for name, varying := range map[string]string{"repeat": "", "parse": `,"obfuscation":"%[1]d"`} {
		b.Run(name, func(b *testing.B) {
			format := `{"id":"chatcmpl-7f3a9c0e5b1d4e8fa2c6d9b07e41f358","object":"chat.completion.chunk","created":1767225600,"model":"Qwen/Qwen3-8B",` +
				`"choices":[{"index":0,"delta":{"content":" word%d"},"logprobs":null,"finish_reason":null}]` + varying + "}"
			frames := [][]byte{[]byte(sse(fmt.Sprintf(format, 0))), []byte(sse(fmt.Sprintf(format, 1)))}
			dec := Chat.NewDecoder(headOf(200, eventStream), false)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				dec.Feed(frames[i%2])
			}
		})
	}
}

// ReadReply decodes a whole body that has no Content-Encoding, with its text.
func (d *Dialect) ReadReply(status int, contentType string, body []byte) Reply {
	dec := d.NewDecoder(headOf(status, contentType), true)
	dec.Feed(body)
	dec.Flush()
	return dec.Reply()
}
