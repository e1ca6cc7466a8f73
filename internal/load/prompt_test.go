package load

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"io"
	"mime"
	"mime/multipart"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

const streaming = `"stream":true,"stream_options":{"include_usage":true}`

func TestJSONBodies(t *testing.T) {
	capped := Text("a <b> & \"c\"\n")
	capped.MaxTokens = 7
	const text = `"a <b> & \"c\"\n"`
	vllm := dialect.Style{Model: "m", VLLM: true}
	tools := Prompt{Tools: []byte(`[{"type":"function"}]`), Turns: []datasets.Turn{
		{Role: datasets.Assistant, Text: "{...}", TextIsCalls: true, ToolCalls: []datasets.ToolCall{{ID: "1", Name: "f", Arguments: `{"x":1}`}}},
		{Role: datasets.Tool, Text: "2", ToolCallID: "1"},
	}}
	for _, c := range []struct {
		backend dialect.Backend
		prompt  Prompt
		style   dialect.Style
		want    string
	}{
		{dialect.CompletionsBackend, capped, dialect.Style{}, `{"prompt":` + text + `,"max_tokens":7,` + streaming + `}`},
		{dialect.CompletionsBackend, capped, vllm, `{"model":"m","prompt":` + text + `,"repetition_penalty":1.0,"max_tokens":7,"logprobs":null,` + streaming + `}`},
		{dialect.ChatBackend, capped, dialect.Style{}, `{"messages":[{"role":"user","content":` + text + `}],"max_tokens":7,` + streaming + `}`},
		{dialect.ChatBackend, capped, vllm, `{"model":"m","messages":[{"role":"user","content":[{"type":"text","text":` + text + `}]}],"max_completion_tokens":7,` + streaming + `}`},
		{dialect.ChatBackend, tools, dialect.Style{}, `{"messages":[{"role":"assistant","content":"","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{\"x\":1}"}}]},` +
			`{"role":"tool","content":"2","tool_call_id":"1"}],"tools":[{"type":"function"}],` + streaming + `}`},
		{dialect.EmbeddingsBackend, capped, dialect.Style{}, `{"input":` + text + `}`},
		{dialect.EmbeddingsBackend, Prompt{Batch: []string{"a", "b"}}, vllm, `{"model":"m","input":["a","b"],"truncate_prompt_tokens":-1}`},
		{dialect.EmbeddingsChatBackend, Text("a"), dialect.Style{}, `{"messages":[{"role":"user","content":"a"}]}`},
		{dialect.RerankBackend, Prompt{Turns: Text("q").Turns, Batch: []string{"a"}}, vllm, `{"model":"m","query":"q","documents":["a"],"truncate_prompt_tokens":-1}`},
		{
			dialect.CompletionsBackend, Text("a"), dialect.Style{Extra: []dialect.Field{{Name: "stream", Value: []byte("false")}, {Name: "stream_options", Value: nil}, {Name: "top_k", Value: []byte("3")}}},
			`{"prompt":"a","stream":false,"top_k":3}`,
		},
	} {
		if got, err := c.prompt.Body(c.backend, c.style); err != nil || string(got) != c.want {
			t.Errorf("%s: %v\n got %s\nwant %s", c.backend, err, got, c.want)
		}
	}
}

// sample returns the first sample of a folder with the given files, at name.
func sample(t *testing.T, name string, files map[string][]byte) datasets.Sample {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	dataset, err := datasets.Open(t.Context(), filepath.Join(dir, name), datasets.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer dataset.Close()
	for s, err := range dataset.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	t.Fatal("no sample")
	return datasets.Sample{}
}

func TestImagesGoUnchanged(t *testing.T) {
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 3, 3))); err != nil {
		t.Fatal(err)
	}
	s := sample(t, "rows.jsonl", map[string][]byte{"a.png": picture.Bytes(), "rows.jsonl": []byte(`{"prompt":"x","image":"a.png"}`)})
	prompt := Text("x", s.Turns[0].Images[0], &datasets.Media{URL: "https://example.com/b.jpg"})
	want := `{"messages":[{"role":"user","content":[{"type":"text","text":"x"},` +
		`{"type":"image_url","image_url":{"url":"data:image/png;base64,` + base64.StdEncoding.EncodeToString(picture.Bytes()) + `"}},` +
		`{"type":"image_url","image_url":{"url":"https://example.com/b.jpg"}}]}],` + streaming + `}`
	if got, err := prompt.Body(dialect.ChatBackend, dialect.Style{}); err != nil || string(got) != want {
		t.Errorf("%v\n got %s\nwant %s", err, got, want)
	}
	if _, err := prompt.Body(dialect.CompletionsBackend, dialect.Style{}); err == nil || !strings.Contains(err.Error(), "use openai-chat") {
		t.Errorf("completions with an image: %v", err)
	}
}

func TestAudioForm(t *testing.T) {
	clip := "RIFF\x28\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\x3e\x00\x00\x00\x7d\x00\x00\x02\x00\x10\x00data\x04\x00\x00\x00\xff\xfe\r\n"
	s := sample(t, ".", map[string][]byte{"a.wav": []byte(clip)})
	style := dialect.Style{Model: "m", VLLM: true, Extra: []dialect.Field{{Name: "language", Value: []byte(`"de"`)}, {Name: "temperature", Value: []byte("0.5")}}}
	body, err := Prompt{Audio: s.Audio, MaxTokens: 9}.Body(dialect.AudioBackend, style)
	if err != nil {
		t.Fatal(err)
	}
	_, params, _ := mime.ParseMediaType(dialect.AudioBackend.ContentType())
	form := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	var got []string
	for part, err := form.NextPart(); err == nil; part, err = form.NextPart() {
		content, _ := io.ReadAll(part)
		got = append(got, strings.TrimSpace(part.FileName()+" "+part.Header.Get("Content-Type")+" "+part.FormName())+"="+string(content))
	}
	want := []string{
		"a.wav audio/wav file=" + clip, "model=m", "max_completion_tokens=9", "stream=True", "language=de",
		"stream_include_usage=True", "stream_continuous_usage_stats=True", "temperature=0.5",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if Text("a").Check(dialect.AudioBackend) == nil || (Prompt{Audio: s.Audio}).Check(dialect.EmbeddingsBackend) == nil {
		t.Error("a prompt that does not suit its backend passed")
	}
}
