package dialect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestByPath(t *testing.T) {
	for target, want := range map[string]*Dialect{
		"/openai/deployments/x/chat/completions?api-version=1": Chat, "/v1/completions/": Completions,
		"/completion": LlamaCpp, "/api/generate": OllamaGenerate, "/generate": SGLang, "/inference": Transcription,
		"/v1/messages/count_tokens": nil, "/v1/threads/t/messages": nil, "/v1/responses/r/cancel": nil,
		"/regenerate": nil, "/x?next=/v1/completions": nil, "": nil,
	} {
		if got := ByPath(target); got != want {
			t.Errorf("%q: got %q, want %q", target, got.Name(), want.Name())
		}
	}
	for _, d := range all {
		for _, path := range d.paths {
			if ByPath(path) != d || ByName(d.Name()) != d || BarePath("/team"+path+"?q") != path {
				t.Errorf("%s of %s is hidden by another path", path, d.Name())
			}
		}
	}
}

// outline writes a request's turns on one line.
func outline(r Request) string {
	var turns []string
	for _, t := range r.Turns {
		s := t.Role + ":"
		for _, p := range t.Parts {
			if s += " "; p.Kind != Text {
				s += string(p.Kind) + "="
			}
			if s += p.Name + p.Text; p.IDs != nil {
				s += fmt.Sprint(p.IDs)
			}
		}
		turns = append(turns, s)
	}
	return fmt.Sprintf("%s | stream %v, cap %d, choices %d", strings.Join(turns, "; "), r.Stream, r.Cap, r.Choices)
}

var requestCases = []struct {
	dialect    *Dialect
	body, want string
}{
	{Chat, ` {"stream":true,"n":2,"max_tokens":9,"max_completion_tokens":7,"messages":[{"role":"system","content":"S"},
		{"role":"user","content":[{"type":"text","text":"U"},{"type":"image_url","image_url":{"url":"http://i"}},{"type":"input_audio","input_audio":{"data":"AA=="}}]},
		{"role":"assistant","content":null,"reasoning_content":"R","tool_calls":[{"function":{"name":"f","arguments":"{}"}}]},{"role":"tool","content":"T"}]}`,
		"system: S; user: U image=http://i audio=AA==; assistant: reasoning=R call=f{}; tool: T | stream true, cap 7, choices 2"},
	{Completions, `{"prompt":["a",[1,2]],"n":3}`, ": a; : token_ids=[1 2] | stream false, cap 0, choices 6"},
	{Completions, `{"prompt":[1,2],"max_tokens":null}`, ": token_ids=[1 2] | stream false, cap 0, choices 1"},
	{Responses, `{"instructions":"S","input":"U","max_output_tokens":5}`, "system: S; user: U | stream false, cap 5, choices 1"},
	{Responses, `{"input":[{"role":"user","content":[{"type":"input_text","text":"U"},{"type":"input_image","image_url":"http://i"}]},
		{"type":"reasoning","summary":[{"type":"summary_text","text":"R"}]},{"type":"message","role":"assistant","content":[{"type":"output_text","text":"A"}]},
		{"type":"function_call","name":"f","arguments":"{}"},{"type":"function_call_output","output":"T"}]}`,
		"user: U image=http://i; assistant: reasoning=R A call=f{}; tool: T | stream false, cap 0, choices 1"},
	{Messages, `{"max_tokens":5,"messages":[{"role":"user","content":[{"type":"text","text":"U"},{"type":"image","source":{"data":"AA=="}}]},
		{"role":"assistant","content":[{"type":"thinking","thinking":"R"},{"type":"tool_use","name":"f","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","content":[{"type":"text","text":"T"}]},{"type":"document"}]}],"system":[{"type":"text","text":"S"}]}`,
		`system: S; user: U image=AA==; assistant: reasoning=R call=f{}; user: T other={"type":"document"} | stream false, cap 5, choices 1`},
	{Embeddings, `{"input":["a","b"]}`, ": a; : b | stream false, cap 0, choices 2"},
	{Embeddings, `{"content":"a"}`, ": a | stream false, cap 0, choices 1"},
	{ollamaEmbedding, `{"prompt":"a"}`, ": a | stream false, cap 0, choices 1"},
	{Rerank, `{"query":"q","documents":["a",{"text":"b"}]}`, ": q; : a; : b | stream false, cap 0, choices 3"},
	{OllamaChat, `{"messages":[{"role":"user","content":"U","images":["AA=="]}],"options":{"num_predict":-1}}`, "user: U image=AA== | stream true, cap 0, choices 1"},
	{OllamaGenerate, `{"system":"S","prompt":"U","stream":false,"options":{"num_predict":4}}`, "system: S; : U | stream false, cap 4, choices 1"},
	{SGLang, `{"text":"U","sampling_params":{"max_new_tokens":4,"n":2}}`, ": U | stream false, cap 4, choices 2"},
	{SGLang, `{"inputs":"U","parameters":{"max_new_tokens":4}}`, ": U | stream false, cap 4, choices 1"},
	{LlamaCpp, `{"prompt":"U","n_predict":3}`, ": U | stream false, cap 3, choices 1"},
}

func TestReadRequest(t *testing.T) {
	for _, c := range requestCases {
		r, err := c.dialect.ReadRequest(jsonBody, []byte(c.body))
		if got := outline(r); err != nil || got != c.want {
			t.Errorf("%s:\n got %s (%v)\nwant %s", c.dialect.Name(), got, err, c.want)
		}
	}
	for _, body := range []string{
		"", `{"messages":[`, "[]", `{"a":` + strings.Repeat("[", 1<<20),
		`{"messages":[` + strings.Repeat("0,", maxItems) + "0]}", `{"messages":[{"content":[` + strings.Repeat(`"",`, maxItems) + `""]}]}`,
	} {
		if _, err := Chat.ReadRequest(jsonBody, []byte(body)); err == nil {
			t.Errorf("%.20q was read", body)
		}
	}
}

func TestSetModel(t *testing.T) {
	for body, want := range map[string]string{
		"\n{ \"t\" : 1.0 ,\t\"model\" : \"a\" , \"seed\":12345678901234567890 }\n": "\n{ \"t\" : 1.0 ,\t\"model\" : \"<\\\"b>\" , \"seed\":12345678901234567890 }\n",
		`{"model":1,"x":{"model":"a"},"mod\u0065l":null}`:                          `{"model":"<\"b>","x":{"model":"a"},"mod\u0065l":"<\"b>"}`,
		`{ }`: `{"model":"<\"b>" }`,
	} {
		if got, err := Chat.SetModel(jsonBody, []byte(body), `<"b>`); err != nil || string(got) != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
	if _, err := Chat.SetModel(jsonBody, []byte(`{"model":"a"`), "b"); err == nil {
		t.Error("half a body was edited")
	}
}

func TestPin(t *testing.T) {
	const usage = `"stream_options":{"include_usage":true}`
	for _, c := range []struct {
		dialect    *Dialect
		engine     Engine
		body, want string
		forced     bool
	}{
		{Chat, VLLMEngine, `{"stream":true,"stop":["x"],"max_completion_tokens":99,"t":1.0}`, `{"stream":true,"t":1.0,"max_tokens":6,"ignore_eos":true,"min_tokens":6,` + usage + `}`, true},
		{Chat, LlamaCppEngine, `{"n_predict":99,"max_tokens":99,"n":2}`, `{"max_tokens":3,"n":2,"ignore_eos":true}`, true},
		{Chat, OpenAIEngine, `{"max_tokens":99,"stop":"x"}`, `{"max_completion_tokens":6}`, false},
		{Chat, OllamaEngine, `{"max_completion_tokens":99}`, `{"max_tokens":6}`, false},
		{Chat, TGIEngine, `{"stream":true,"stream_options":null}`, `{"stream":true,` + usage + `,"max_tokens":6}`, false},
		{Chat, LlamaCppEngine, `{"grammar":"root","stop":"x","ignore_eos":false}`, `{"grammar":"root","stop":"x","ignore_eos":false,"max_tokens":6}`, false},
		{Chat, VLLMEngine, `{"response_format":{"type":"json_object"},"min_tokens":50}`, `{"response_format":{"type":"json_object"},"max_tokens":6}`, false},
		{Chat, VLLMEngine, `{"tool_choice":"required"}`, `{"tool_choice":"required","max_tokens":6}`, false},
		{Chat, VLLMEngine, `{"tool_choice":{"type":"function"}}`, `{"tool_choice":{"type":"function"},"max_tokens":6}`, false},
		{Chat, UnknownEngine, `{"tool_choice":"auto","grammar":null,"response_format":{"type":"text"}}`, `{"tool_choice":"auto","grammar":null,"response_format":{"type":"text"},"max_tokens":6,"ignore_eos":true}`, true},
		{Completions, TRTLLMEngine, `{"prompt":["a","b"]}`, `{"prompt":["a","b"],"max_tokens":3,"ignore_eos":true,"min_tokens":3}`, true},
		{Responses, VLLMEngine, `{"text":{"format":{"type":"json_schema"}}}`, `{"text":{"format":{"type":"json_schema"}},"max_output_tokens":6}`, false},
		{Messages, VLLMEngine, `{"max_tokens":99,"stop_sequences":["x"],"stream":true}`, `{"max_tokens":6,"stream":true}`, false},
		{OllamaChat, OllamaEngine, `{"options":{"stop":["x"],"seed":1}}`, `{"options":{"seed":1,"num_predict":6}}`, false},
		{SGLang, SGLangEngine, `{"text":"a"}`, `{"text":"a","sampling_params":{"max_new_tokens":6,"ignore_eos":true,"min_new_tokens":6}}`, true},
		{SGLang, SGLangEngine, `{"sampling_params":{"regex":"a"}}`, `{"sampling_params":{"regex":"a","max_new_tokens":6}}`, false},
		{SGLang, TGIEngine, `{"inputs":"a"}`, `{"inputs":"a","parameters":{"max_new_tokens":6,"details":true}}`, false},
		{LlamaCpp, LlamaCppEngine, `{"max_tokens":99}`, `{"n_predict":6,"ignore_eos":true}`, true},
	} {
		got, pinned := c.dialect.Pin([]byte(c.body), Length{Tokens: 6}, Support{Engine: c.engine})
		if got = c.dialect.AskUsage("", got, Support{}); string(got) != c.want || pinned != (Pinned{Tokens: 6, Forced: c.forced}) {
			t.Errorf("%s for %q:\n got %s %+v\nwant %s", c.body, c.engine, got, pinned, c.want)
		}
	}
	for _, d := range []*Dialect{nil, Embeddings, Transcription} {
		if got, pinned := d.Pin([]byte("{}"), Length{Tokens: 6}, Support{Engine: VLLMEngine}); string(got) != "{}" || pinned != (Pinned{}) {
			t.Errorf("%q was pinned: %s", d.Name(), got)
		}
	}
}

func TestPinKeepsARequestValid(t *testing.T) {
	const thinking = `"thinking":{"type":"enabled","budget_tokens":1024}`
	for _, c := range []struct {
		dialect    *Dialect
		support    Support
		length     Length
		body, want string
		pinned     Pinned
	}{
		{Messages, Support{}, Length{Tokens: 300}, `{"max_tokens":2000,` + thinking + `}`, `{"max_tokens":1025,` + thinking + `}`, Pinned{Raised: true}},
		{Chat, Support{}, Length{Tokens: 1024}, `{"stop":"x",` + thinking + `}`, `{"stop":"x",` + thinking + `,"max_tokens":1025}`, Pinned{Raised: true}},
		{Messages, Support{}, Length{Tokens: 1025}, `{"max_tokens":2000,` + thinking + `}`, `{"max_tokens":1025,` + thinking + `}`, Pinned{Tokens: 1025}},
		{Responses, Support{Engine: OpenAIEngine}, Length{Tokens: 5}, `{}`, `{"max_output_tokens":16}`, Pinned{Raised: true}},
		{Responses, Support{}, Length{Tokens: 5}, `{"max_output_tokens":99}`, `{"max_output_tokens":16}`, Pinned{Raised: true}},
		{Responses, Support{}, Length{Tokens: 5}, `{"max_output_tokens":8}`, `{"max_output_tokens":5,"ignore_eos":true}`, Pinned{Tokens: 5, Forced: true}},
		{Responses, Support{Engine: OllamaEngine}, Length{Tokens: 5}, `{}`, `{"max_output_tokens":5}`, Pinned{Tokens: 5}},
		{Chat, Support{Engine: OllamaEngine}, Length{6, 1}, `{"n":2}`, `{"n":2,"max_tokens":6}`, Pinned{FewerChoices: true}},
		{Chat, Support{Without: []string{"ignore_eos", "max_tokens"}}, Length{6, 2}, `{"n":2,"max_tokens":9}`, `{"n":2,"max_completion_tokens":3}`, Pinned{Tokens: 6}},
		{Chat, Support{VLLMEngine, []string{"ignore_eos"}}, Length{Tokens: 6}, `{}`, `{"max_tokens":6,"min_tokens":6}`, Pinned{Tokens: 6, Forced: true}},
	} {
		if got, pinned := c.dialect.Pin([]byte(c.body), c.length, c.support); string(got) != c.want || pinned != c.pinned {
			t.Errorf("%s:\n got %s %+v\nwant %s %+v", c.body, got, pinned, c.want, c.pinned)
		}
	}
}

func TestSaltTakesThePlaceOfIDsInFiller(t *testing.T) {
	got, done := Completions.Salt([]byte(`{"prompt":[1, 2,3,4,5,6,7,8]}`), Salt{Tag: "a", Overwrite: func(string) (string, bool) { return "", false }})
	if want := `{"prompt":[` + tagIDs("a") + `5,6,7,8]}`; string(got) != want || done.Added != 0 {
		t.Errorf("got %s %+v, want %s", got, done, want)
	}
}

func TestSalt(t *testing.T) {
	for _, c := range []struct {
		dialect *Dialect
		// want has the tag as @, and is the body without it.
		want    string
		covered bool
	}{
		{Chat, ` { "messages": [ {"content": "@\u0061", "role":"system"}, {"content":"b"} ] }`, true},
		{Chat, `{"messages":[{"content":[{"type":"text","text":"@a"},{"type":"text","text":"b"}]}]}`, true},
		{Chat, `{"messages":[{"content":[{"type":"image_url"},{"type":"text","text":"@a"}]}]}`, false},
		{Chat, `{"messages":[]}`, false},
		{Messages, `{"messages":[{"content":"b"}],"system":"@a"}`, true},
		{Messages, `{"system":[{"type":"text","text":"x-anthropic-billing-header: cch=1;"},{"type":"text","text":"@a"}],"messages":[{"content":"b"}]}`, true},
		{Messages, `{"system":[{"type":"text","text":"x-anthropic-billing-header: cch=1;\n"}],"messages":[{"content":"@b"}]}`, true},
		{Chat, `{"messages":[{"role":"system","content":"x-anthropic-billing-header: cch=1;\n@a"},{"content":"@b"}]}`, true},
		{Responses, `{"input":"b","instructions":"@a"}`, true},
		{Completions, `{"prompt":["@a","@"]}`, true},
		{Rerank, `{"documents":["@a",{"text":"@b"}],"query":"@q"}`, true},
		{OllamaGenerate, `{"prompt":"@a"}`, true},
		{Transcription, "--b--", false},
		{nil, `{"prompt":"a"}`, false},
	} {
		got, done := c.dialect.Salt([]byte(strings.ReplaceAll(c.want, "@", "")), Salt{Tag: "t\n"})
		if string(got) != strings.ReplaceAll(c.want, "@", `t\n`) || done.Covered != c.covered {
			t.Errorf("got %s, %v; want %s, %v", got, done, c.want, c.covered)
		}
	}
	var a, b struct{ Prompt []int }
	for tag, into := range map[string]any{"a": &a, "b": &b} {
		salted, done := Completions.Salt([]byte(`{"prompt":[7,8]}`), Salt{Tag: tag})
		if err := json.Unmarshal(salted, into); err != nil || !done.Covered {
			t.Fatalf("%s: %v", salted, err)
		}
	}
	if len(a.Prompt) != len(b.Prompt) || a.Prompt[0] == b.Prompt[0] || !slices.Equal(a.Prompt[len(a.Prompt)-2:], []int{7, 8}) {
		t.Errorf("salted ids: %v and %v", a, b)
	}
}

func TestSetTexts(t *testing.T) {
	const format = `{"system":"S","messages":[{"role":"assistant","content":%q}, {"role":"assistant","content":[{"type":"text","text":%q},{"type":"text","text":%q}]},{}]}`
	body := fmt.Appendf(nil, format, "a", "b", "c")
	got, err := Messages.SetTexts(body, map[int]string{1: `"x"`, 2: "y"})
	if want := fmt.Sprintf(format, `"x"`, "y", ""); err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
	for _, turn := range []int{-1, 3, 4} {
		if _, err := Messages.SetTexts(body, map[int]string{turn: "x"}); err == nil {
			t.Errorf("turn %d was replaced", turn)
		}
	}
}

// fieldsOf reads a form with the standard library.
func fieldsOf(t *testing.T, contentType string, body []byte) map[string]string {
	t.Helper()
	_, params, _ := mime.ParseMediaType(contentType)
	fields := map[string]string{}
	for r := multipart.NewReader(bytes.NewReader(body), params["boundary"]); ; {
		part, err := r.NextPart()
		if err == io.EOF {
			return fields
		} else if err != nil {
			t.Fatal(err)
		}
		value, _ := io.ReadAll(part)
		fields[part.FormName()] = string(value)
	}
}

func TestUploads(t *testing.T) {
	const audio = "RIFF\r\n\r\n--not the boundary\r\n"
	var b bytes.Buffer
	w := multipart.NewWriter(&b)
	_ = w.WriteField("language", "")
	file, _ := w.CreateFormFile("file", "a.wav")
	_, _ = file.Write([]byte(audio))
	_ = w.WriteField("stream", "True")
	_ = w.Close()
	contentType := w.FormDataContentType()

	added, err := Transcription.SetModel(contentType, b.Bytes(), "first")
	if err != nil {
		t.Fatal(err)
	}
	body, _ := Transcription.SetModel(contentType, added, "m")
	body = Transcription.AskUsage(contentType, body, Support{})
	body, _ = Transcription.SetFields(contentType, body, []Field{{"gone", []byte("1")}, {"last", []byte(`"x"`)}, {"gone", nil}})
	want := map[string]string{"language": "", "file": audio, "stream": "True", "model": "m", "stream_include_usage": "true", "last": "x"}
	if diff := cmp.Diff(want, fieldsOf(t, contentType, body)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	r, err := Transcription.ReadRequest(contentType, body)
	if err != nil || r.Model != "m" || !r.Stream || string(r.Audio()) != audio {
		t.Errorf("got %+v (%v)", r, err)
	}
	if _, err := Transcription.ReadRequest(contentType, body[:len(body)-10]); err == nil {
		t.Error("part of a form was read")
	}
}

// FuzzEdits checks with encoding/json that edits keep JSON valid and do their job.
func FuzzEdits(f *testing.F) {
	for _, c := range requestCases {
		f.Add([]byte(c.body), uint8(slices.Index(all, c.dialect)))
	}
	f.Add([]byte("--b\r\nContent-Disposition: form-data; name=model\r\n\r\nm\r\n--b--"), uint8(slices.Index(all, Transcription)))
	f.Fuzz(func(t *testing.T, body []byte, dialect uint8) {
		const contentType = "multipart/form-data; boundary=b"
		d := all[int(dialect)%len(all)]
		r, err := d.ReadRequest(contentType, body)
		if err != nil {
			return
		}
		if _, _, err := d.WriteRequest(r, d.Settings(contentType, body)); err != nil {
			t.Error(err)
		}
		named, err := d.SetModel(contentType, body, "new")
		if got := d.Model(contentType, named); err != nil || got != "new" {
			t.Fatalf("the model of %q is %q (%v)", named, got, err)
		}
		if d == Transcription {
			return
		}
		pinned, _ := d.Pin(named, Length{Tokens: 5}, Support{Engine: VLLMEngine})
		salted, _ := d.Salt(pinned, Salt{Tag: "tag", Overwrite: func(text string) (string, bool) { return "x" + text, len(text) > 1 }})
		if replaced, err := d.SetTexts(salted, map[int]string{0: "x"}); err == nil {
			salted = replaced
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(salted, &members); err != nil || string(members["model"]) != `"new"` {
			t.Errorf("%q became %q (%v)", body, salted, err)
		}
	})
}
