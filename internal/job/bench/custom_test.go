package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestCustomIsShuffledWithSeedZero(t *testing.T) {
	var lines strings.Builder
	for i := range 10 {
		fmt.Fprintf(&lines, `{"prompt":"%d","messages":[],"output_tokens":%d}`+"\n", i, 10+i)
	}
	o := options(Data{Dataset: Custom, Path: write(t, "p.jsonl", lines.String()), SkipTemplate: true, OutputLen: FromRows}, 15)
	o.Seed = 9
	// CPython's shuffle of 0 to 9, then five choices from the result.
	b := prepare(t, nil, o)
	if got := field(t, b, "prompt"); got != "7|8|1|5|3|4|2|0|9|6|2|2|7|3|9" {
		t.Errorf("the prompts are %s", got)
	}
	if got := field(t, b, "max_tokens"); !strings.HasPrefix(got, "17|18|11|") {
		t.Errorf("the caps are %s", got)
	}
	if list := requests(t, b); list[10].Body != list[6].Body {
		t.Error("a repeat has a body of its own")
	}
	wantNotes(t, b.Trace.Warnings()[0], "5 of the 15 requests repeat")
	if o.NumPrompts = -1; prepare(t, nil, o).Trace.Len() != 10 {
		t.Error("-1 prompts are not all rows")
	}
}

func TestCustomIsTemplatedOnce(t *testing.T) {
	path := write(t, "p.csv", "\uFEFFid;Prompt\r\n1;Hi\r\n2; \r\n")
	for name, c := range map[string]struct {
		change     func(*Options)
		path, want string
	}{
		"completions": {func(*Options) {}, "prompt", "<|start|>user\nHi<|end|>\n<|start|>assistant\n<think>"},
		"skipped":     {func(o *Options) { o.Data.SkipTemplate = true }, "prompt", "Hi"},
		"chat": {func(o *Options) { o.Backend = dialect.ChatBackend }, "[messages,chat_template_kwargs,max_completion_tokens]",
			`[[{"role":"user","content":[{"type":"text","text":"Hi"}]}],{"enable_thinking":true},256]`},
	} {
		o := options(Data{Dataset: Custom, Path: path, TemplateVariables: []byte(`{"enable_thinking":true}`)}, 0)
		c.change(&o)
		if got := field(t, prepare(t, nil, o), c.path); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}

	o := options(Data{Dataset: Custom, Path: path}, 0)
	o.Tokenizer, o.SkipTokenizer = "", true
	wantNotes(t, strings.Join(prepare(t, serve(t, &o, http.NotFound), o).Trace.Warnings(), "\n"), "without the model's chat template")
}

func TestUnfitDataIsRefused(t *testing.T) {
	const pixel = `"data:image/gif;base64,R0lGODlhAQABAAAAACw="`
	for want, c := range map[string]struct {
		data Data
		rows string
	}{
		"rows.jsonl:2: not valid JSON": {Data{Dataset: Custom}, "{\"prompt\":\"a\"}\n{\"prompt\":}\n"},
		`no "prompt" field`:            {Data{Dataset: Custom}, `{"riddle":"a"}`},
		`row 1: no "output_tokens"`:    {Data{Dataset: Custom, OutputLen: FromRows}, `{"prompt":"a"}`},
		"cannot carry its images":      {Data{Dataset: CustomMM}, `{"prompt":"a","image_files":[` + pixel + `]}`},
		"`tokentape replay` sends":     {Data{Dataset: Custom}, `{"timestamp":0,"input_length":9,"output_length":9,"hash_ids":[1]}`},
		"has no audio":                 {Data{Dataset: Speech}, `{"prompt":"a"}`},
		`no "conversations" field`:     {Data{Dataset: ShareGPT}, `{"prompt":"a"}`},
	} {
		c.data.Path = write(t, "rows.jsonl", c.rows)
		if _, err := newBenchmark(t.Context(), nil, options(c.data, 1)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	o := options(Data{Dataset: Custom, Path: write(t, "p.jsonl", `{"prompt":"a"}`)}, 1)
	o.Tokenizer = "../../api/tokenizer/testdata/sentencepiece"
	if _, err := newBenchmark(t.Context(), nil, o); err == nil || !strings.Contains(err.Error(), "--skip-chat-template") {
		t.Errorf("without a template: got %v", err)
	}
}
