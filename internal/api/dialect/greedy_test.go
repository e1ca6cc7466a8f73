package dialect

import (
	"strings"
	"testing"
)

func TestGreedyUsesEachAPIsOwnFields(t *testing.T) {
	const thinking = `{"thinking":{"type":"enabled"}`
	for _, c := range []struct {
		api        *Dialect
		engine     Engine
		body, want string
	}{
		{Chat, OpenAIEngine, `{ "temperature": 0.7, "top_p": 0.9 }`, `{ "temperature": 0, "top_p": 0.9,"seed":1 }`},
		{Chat, LlamaCppEngine, `{"n":2}`, `{"n":2,"temperature":0,"seed":1}`},
		{Completions, VLLMEngine, `{"n":2}`, `{"n":2,"temperature":1,"seed":1,"top_k":1}`},
		{Completions, VLLMEngine, `{"seed":5}`, `{"seed":1,"temperature":0}`},
		{Responses, OpenAIEngine, `{}`, `{"temperature":0}`},
		{Messages, UnknownEngine, `{"top_p":0.9}`, `{"temperature":0}`},
		{Messages, UnknownEngine, thinking + `}`, ""},
		{Messages, LlamaCppEngine, thinking + `}`, thinking + `,"temperature":0}`},
		{OllamaChat, OllamaEngine, `{"options":{"num_ctx":9}}`, `{"options":{"num_ctx":9,"temperature":0,"seed":1}}`},
		{OllamaGenerate, OllamaEngine, `{}`, `{"options":{"temperature":0,"seed":1}}`},
		{LlamaCpp, LlamaCppEngine, `{}`, `{"temperature":0,"seed":1}`},
		{SGLang, SGLangEngine, `{}`, `{"sampling_params":{"temperature":0}}`},
		{SGLang, SGLangEngine, `{"sampling_params":[{"n":1},{}]}`, `{"sampling_params":[{"n":1,"temperature":0},{"temperature":0}]}`},
		{SGLang, TGIEngine, `{"inputs":"q"}`, `{"inputs":"q","parameters":{"do_sample":false,"seed":1}}`},
		{TGI, TGIEngine, `{"parameters":{"do_sample":true,"temperature":0.7,"top_k":5}}`, `{"parameters":{"do_sample":false,"seed":1}}`},
		{Embeddings, VLLMEngine, `{}`, ""},
		{nil, VLLMEngine, `{}`, ""},
		{Chat, VLLMEngine, `{"cut`, ""},
		{Transcription, VLLMEngine, `{}`, ""},
	} {
		got, greedy := c.api.Greedy("application/json", []byte(c.body), Support{Engine: c.engine})
		if c.want == "" && (greedy || string(got) != c.body) || c.want != "" && (!greedy || string(got) != c.want) {
			t.Errorf("%s on %q: %s became %s, greedy %v; want %s", c.api.Name(), c.engine, c.body, got, greedy, c.want)
		}
	}
}

func TestGreedyEditsAForm(t *testing.T) {
	part := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
	}
	for engine, added := range map[Engine]string{OpenAIEngine: "", VLLMEngine: part("seed", "1")} {
		body := part("temperature", "0.4") + part("file", "audio") + "--b--\r\n"
		want := strings.NewReplacer("0.4", "0", "--b--", added+"--b--").Replace(body)
		if got, greedy := Transcription.Greedy(formType+"b", []byte(body), Support{Engine: engine}); !greedy || string(got) != want {
			t.Errorf("%s: got %q, %v", engine, got, greedy)
		}
	}
}
