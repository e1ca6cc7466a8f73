package answer

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tokentape/tokentape/capture"
)

// A script is a request and its answer, before an API is chosen.
type script struct {
	prompt string
	// tool offers the tool "weather", required demands a call, and format asks for its schema as text.
	tool, required, format bool

	text, reasoning string
	name, arguments string
	cut             bool
}

const citySchema = `{"type":"object","properties":{"city":{"type":"string"},"days":{"type":"integer","minimum":1}},"required":["city"],"additionalProperties":false}`

// q quotes a string, and lets bytes that are not UTF-8 through.
func q(s string) string {
	b, _ := json.Marshal(strings.ReplaceAll(s, "\xe4\xff", "BADBYTES"))
	return strings.ReplaceAll(string(b), "BADBYTES", "\xe4\xff")
}

func when(condition bool, s string) string {
	if condition {
		return s
	}
	return ""
}

// pieces cuts a text into frames of a few characters.
func pieces(text string, frame func(quoted string) string) (frames []string) {
	size := 5 + len(text)/20
	for text != "" {
		n := min(size, len(text))
		for n < len(text) && text[n] >= 0x80 {
			n++
		}
		frames, text = append(frames, frame(q(text[:n]))), text[n:]
	}
	return frames
}

func sse(frames ...string) string { return "data: " + strings.Join(frames, "\n\ndata: ") + "\n\n" }

func exchange(dialect, request, reply string) *capture.Exchange {
	contentType := "application/json"
	if strings.HasPrefix(reply, "data:") {
		contentType = "text/event-stream"
	} else if strings.HasSuffix(reply, "}\n") {
		contentType = "application/x-ndjson"
	}
	return &capture.Exchange{
		Run: "run", Dialect: dialect, Outcome: capture.OK, Request: capture.Request{Body: []byte(request)},
		Reply: capture.Reply{Status: 200, Header: []capture.Header{{Name: "Content-Type", Value: contentType}}, Body: []byte(reply)},
	}
}

func (s script) finish(stop, calls, length string) string {
	return q(cmp.Or(when(s.cut, length), when(s.name != "", calls), stop))
}

func (s script) messages() string {
	return `[{"role":"user","content":` + q(cmp.Or(s.prompt, "Go on.")) + `}]`
}

const chatTools = `,"tools":[{"type":"function","function":{"name":"weather","parameters":` + citySchema + `}}]`

func (s script) chat(stream bool) *capture.Exchange {
	request := `{"messages":` + s.messages() + when(s.tool, chatTools) + when(s.required, `,"tool_choice":"required"`) +
		when(s.format, `,"response_format":{"type":"json_schema","json_schema":{"name":"x","schema":`+citySchema+`}}`) + `}`
	finish := s.finish("stop", "tool_calls", "length")
	if !stream {
		calls := when(s.name != "", `,"tool_calls":[{"id":"1","type":"function","function":{"name":`+q(s.name)+`,"arguments":`+q(s.arguments)+`}}]`)
		return exchange("chat", request, `{"choices":[{"message":{"content":`+q(s.text)+`,"reasoning":`+q(s.reasoning)+calls+`},"finish_reason":`+finish+`}]}`)
	}
	frames := pieces(s.reasoning, func(p string) string { return delta(`"reasoning_content":` + p) })
	frames = append(frames, pieces(s.text, func(p string) string { return delta(`"content":` + p) })...)
	if s.name != "" {
		frames = append(frames, delta(`"tool_calls":[{"index":0,"id":"1","function":{"name":`+q(s.name)+`}}]`))
		frames = append(frames, pieces(s.arguments, func(p string) string { return delta(`"tool_calls":[{"index":0,"function":{"arguments":` + p + `}}]`) })...)
	}
	return exchange("chat", request, sse(append(frames, `{"choices":[{"delta":{},"finish_reason":`+finish+`}]}`, "[DONE]")...))
}

func delta(members string) string { return `{"choices":[{"index":0,"delta":{` + members + `}}]}` }

func (s script) responses(stream bool) *capture.Exchange {
	request := `{"input":` + s.messages() + when(s.tool, `,"tools":[{"type":"function","name":"weather","parameters":`+citySchema+`}]`) +
		when(s.required, `,"tool_choice":{"type":"function","name":"weather"}`) + when(s.format, `,"text":{"format":{"type":"json_schema","schema":`+citySchema+`}}`) + `}`
	end := cmp.Or(when(s.cut, `"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}`), `"status":"completed"`)
	if !stream {
		return exchange("responses", request, `{`+end+`,"output":[{"type":"reasoning","content":[{"text":`+q(s.reasoning)+`}]},{"type":"message","content":[{"text":`+q(s.text)+`}]}`+
			when(s.name != "", `,{"type":"function_call","name":`+q(s.name)+`,"arguments":`+q(s.arguments)+`}`)+`]}`)
	}
	event := func(kind string) func(string) string {
		return func(p string) string {
			return `{"type":"response.` + kind + `.delta","output_index":1,"delta":` + p + `}`
		}
	}
	frames := append(pieces(s.reasoning, event("reasoning_text")), pieces(s.text, event("output_text"))...)
	if s.name != "" {
		frames = append(frames, `{"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","arguments":"","name":`+q(s.name)+`}}`)
		frames = append(frames, pieces(s.arguments, event("function_call_arguments"))...)
	}
	return exchange("responses", request, sse(append(frames, `{"type":"response.completed","response":{`+end+`}}`)...))
}

// object is the arguments for an API that has them as JSON. What does not parse can only be a string there.
func (s script) object() string {
	return cmp.Or(when(json.Valid([]byte(s.arguments)), s.arguments), q(s.arguments))
}

func (s script) anthropic(stream bool) *capture.Exchange {
	request := `{"messages":` + s.messages() + when(s.tool, `,"tools":[{"name":"weather","input_schema":`+citySchema+`}]`) +
		when(s.required, `,"tool_choice":{"type":"any"}`) + when(s.format, `,"output_config":{"format":{"type":"json_schema","schema":`+citySchema+`}}`) + `}`
	finish := s.finish("end_turn", "tool_use", "max_tokens")
	if !stream {
		return exchange("messages", request, `{"content":[{"type":"thinking","thinking":`+q(s.reasoning)+`},{"type":"text","text":`+q(s.text)+`}`+
			when(s.name != "", `,{"type":"tool_use","name":`+q(s.name)+`,"input":`+s.object()+`}`)+`],"stop_reason":`+finish+`}`)
	}
	event := func(kind, key string) func(string) string {
		return func(p string) string {
			return `{"type":"content_block_delta","index":1,"delta":{"type":"` + kind + `_delta","` + key + `":` + p + `}}`
		}
	}
	frames := append(pieces(s.reasoning, event("thinking", "thinking")), pieces(s.text, event("text", "text"))...)
	if s.name != "" {
		frames = append(frames, `{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","input":{},"name":`+q(s.name)+`}}`)
		frames = append(frames, pieces(s.arguments, event("input_json", "partial_json"))...)
	}
	return exchange("messages", request, sse(append(frames, `{"type":"message_delta","delta":{"stop_reason":`+finish+`}}`, `{"type":"message_stop"}`)...))
}

func (s script) ollama(stream bool) *capture.Exchange {
	request := `{"messages":` + s.messages() + when(s.tool, chatTools) + when(s.format, `,"format":`+citySchema) + `}`
	var lines []string
	if stream {
		lines, s.text = pieces(s.text, func(p string) string { return `{"message":{"content":` + p + `},"done":false}` + "\n" }), ""
	}
	return exchange("ollama-chat", request, strings.Join(lines, "")+`{"message":{"content":`+q(s.text)+`,"thinking":`+q(s.reasoning)+
		when(s.name != "", `,"tool_calls":[{"function":{"name":`+q(s.name)+`,"arguments":`+s.object()+`}}]`)+`},"done":true,"done_reason":`+s.finish("stop", "stop", "length")+`}`+when(stream, "\n"))
}

// A textAPI has no tools. Its forms have PROMPT, SCHEMA, TEXT and FINISH to fill in.
type textAPI struct{ dialect, request, format, whole, frame, last, stop, length string }

func (api textAPI) play(s script, stream bool) *capture.Exchange {
	fill := func(form, text string) string {
		return strings.NewReplacer("PROMPT", q(cmp.Or(s.prompt, "Go on.")), "SCHEMA", citySchema, "TEXT", text, "FINISH", s.finish(api.stop, "", api.length)).Replace(form)
	}
	request := fill(`{`+api.request+when(s.format, ","+api.format)+`}`, "")
	if !stream {
		return exchange(api.dialect, request, fill(api.whole, q(s.text)))
	}
	frames := append(pieces(s.text, func(p string) string { return fill(api.frame, p) }), fill(cmp.Or(api.last, api.whole), `""`))
	if api.dialect == "ollama-generate" {
		return exchange(api.dialect, request, strings.Join(frames, "\n")+"\n")
	}
	return exchange(api.dialect, request, sse(frames...))
}

func (s script) sglang(stream bool) *capture.Exchange {
	frame := func(text, finish string) string {
		return `{"text":` + q(text) + `,"meta_info":{"finish_reason":` + finish + `}}`
	}
	reply := frame(s.text, `{"type":`+s.finish("stop", "", "length")+`}`)
	if stream {
		start, _, _ := strings.Cut(s.text, " ")
		reply = sse(frame(start, "null"), reply, "[DONE]")
	}
	return exchange("sglang", `{"text":`+q(s.prompt)+when(s.format, `,"sampling_params":{"json_schema":`+q(citySchema)+`}`)+`}`, reply)
}

var (
	textChecks = []Check{ResponseFormat, Empty, Loop, BrokenCharacters}
	// apis lists the checks that each API's answers can fail.
	apis = map[string]struct {
		play   func(script, bool) *capture.Exchange
		checks []Check
	}{
		"chat":      {script.chat, Checks},
		"responses": {script.responses, Checks},
		"messages":  {script.anthropic, Checks},
		"ollama":    {script.ollama, append([]Check{ArgumentsJSON, UnknownTool, ArgumentsSchema, OnlyReasoning, Markup}, textChecks...)},
		"sglang":    {script.sglang, textChecks},
		"completions": {textAPI{
			"completions", `"prompt":PROMPT`, `"structured_outputs":{"json":SCHEMA}`,
			`{"choices":[{"text":TEXT,"finish_reason":FINISH}]}`, `{"choices":[{"text":TEXT}]}`, "", "stop", "length",
		}.play, textChecks},
		"generate": {textAPI{
			"ollama-generate", `"prompt":PROMPT`, `"format":SCHEMA`,
			`{"response":TEXT,"done":true,"done_reason":FINISH}`, `{"response":TEXT,"done":false}`, "", "stop", "length",
		}.play, append([]Check{Markup}, textChecks...)},
		"llamacpp": {textAPI{
			"llamacpp", `"prompt":PROMPT`, `"json_schema":SCHEMA`,
			`{"content":TEXT,"stop":true,"stop_type":FINISH}`, `{"content":TEXT,"stop":false}`, "", "eos", "limit",
		}.play, textChecks},
		"tgi": {textAPI{
			"tgi", `"inputs":PROMPT`, `"parameters":{"grammar":{"type":"json","value":SCHEMA}}`,
			`{"generated_text":TEXT,"details":{"finish_reason":FINISH}}`, `{"token":{"text":TEXT}}`, "", "eos_token", "length",
		}.play, textChecks},
		"transcription": {textAPI{
			dialect: "transcription", whole: `{"text":TEXT}`, frame: `{"type":"transcript.text.delta","delta":TEXT}`, last: `{"type":"transcript.text.done"}`,
		}.play, []Check{Loop, BrokenCharacters}},
	}
)
