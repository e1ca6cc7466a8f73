package tokenizer

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

var conversations = []json.RawMessage{
	[]byte(`{"messages":[{"role":"user","content":" Hi <b>\"é\" {{ 1 }}\n"}]}`),
	[]byte(`{"messages":[{"role":"user","content":"Hi"}],"add_generation_prompt":false}`),
	[]byte(`{"messages":[{"role":"user","content":"Hi"}],"enable_thinking":false}`),
	[]byte(`{"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"One"},
		{"role":"assistant","content":"<think>\nhm\n</think>\n\nTwo"},{"role":"user","content":"你好"}]}`),
	[]byte(`{"messages":[{"role":"assistant","content":"I speak first."},{"role":"assistant","content":"And again."}]}`),
	[]byte(`{"tools":[{"type":"function","function":{"name":"weather","parameters":{"z":1,"a":[0.5,true,null,"<é>"]}}}],
		"messages":[{"role":"user","content":"Rain?"},
		{"role":"assistant","content":"","tool_calls":[{"type":"function","function":{"name":"weather","arguments":"{\"z\":2}"}}]},
		{"role":"tool","content":"No."}]}`),
}

func TestTemplatesEqualJinja2(t *testing.T) {
	for _, model := range []string{"llama3", "qwen3", "gemma3", "deepseek_v3"} {
		t.Run(model, func(t *testing.T) {
			dir := testenv.Tokenizer(t, model)
			var want []*string
			askPython(t, "render", map[string]any{"config": filepath.Join(dir, "tokenizer_config.json"), "cases": conversations}, &want)
			template, err := LoadTemplate(t.Context(), dir)
			if err != nil {
				t.Fatal(err)
			}
			for i, variables := range conversations {
				got, err := template.Render(variables)
				if want[i] == nil && err == nil {
					t.Errorf("jinja2 refuses %s; got %q", variables, got)
				} else if want[i] != nil && got != *want[i] {
					t.Errorf("%s\n got %q, %v\nwant %q", variables, got, err, *want[i])
				}
			}
		})
	}
}

func TestTemplateSources(t *testing.T) {
	const config = "tokenizer_config.json"
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"config":   {map[string]string{config: "\uFEFF" + `{"bos_token":{"content":"<s>"},"chat_template":"{{bos_token}}{{messages[0].content}}"}`}, "<s>Hi"},
		"named":    {map[string]string{config: `{"chat_template":[{"name":"rag","template":"no"},{"name":"default","template":"yes"}]}`}, "yes"},
		"own file": {map[string]string{config: `{"chat_template":"old"}`, "chat_template.jinja": "new\r\nlines\r\n"}, "new\nlines"},
		"refusing": {map[string]string{"chat_template.jinja": `{{ raise_exception("no users") }}`}, "no users"},
		"none":     {map[string]string{config: `{}`}, "no chat template"},
		"damaged":  {map[string]string{config: `{"chat_template"`}, "not JSON"},
	} {
		dir := t.TempDir()
		for file, text := range c.files {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		var got string
		template, err := LoadTemplate(t.Context(), dir)
		if err == nil {
			got, err = template.Render(conversations[1])
		}
		if err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) || errors.Is(err, errNoTemplate) != (name == "none") {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
