package engines

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// gate runs compare with a limit, and returns its exit status and its JSON.
func (e target) gate(t *testing.T, base, new result, limit string) (status int, comparison gjson.Result) {
	t.Helper()
	cmd := e.command(t, "compare", base.dir, new.dir, "--fail-if", limit, "--json", "-")
	out, err := cmd.Output()
	if !gjson.ValidBytes(out) {
		t.Fatalf("tokentape compare: %v\n%s", err, out)
	}
	t.Log(gjson.GetBytes(out, "reason"))
	return cmd.ProcessState.ExitCode(), gjson.ParseBytes(out)
}

const exitWorse = 3

// coarseWeights copies the tiny model with two bits left of each fraction in its last
// tensors, as a careless quantization would. They are 32-bit floats, and end the file.
func coarseWeights(t *testing.T) string {
	model, err := os.ReadFile(testenv.Data(t, "engine/tiny.gguf"))
	if err != nil {
		t.Fatal(err)
	}
	for at := len(model) - 1<<20; at < len(model); at += 4 {
		binary.LittleEndian.PutUint32(model[at:], binary.LittleEndian.Uint32(model[at:])&^(1<<21-1))
	}
	path := filepath.Join(t.TempDir(), "coarse.gguf")
	if err := os.WriteFile(path, model, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// otherTemplate is the tiny model's own, but for the line feed after each turn.
const otherTemplate = "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// llamaGreedyAPIs checks that requests which sampled repeat themselves in a greedy replay.
func (e target) llamaGreedyAPIs(t *testing.T) {
	recorded := e.record(t, func(url string) {
		for path, body := range map[string]object{
			"/v1/completions": {"prompt": "Hello", "max_tokens": 16},
			"/v1/responses":   {"input": "Hello", "max_output_tokens": 16},
			"/v1/messages":    {"messages": chat("", "Hello")[1:], "max_tokens": 16},
			"/completion":     {"prompt": "Hello", "n_predict": 16},
		} {
			body["temperature"] = 2
			post(t, url+path, body)
		}
	})
	first := map[string]string{}
	for _, x := range e.replay(t, recorded, "--greedy", "--runs", "2", "--speed", "1000").exchanges {
		text := content.Answer(x).Text
		if before, again := first[x.Request.Target]; text == "" || again && text != before {
			t.Errorf("%s said %q and then %q", x.Request.Target, before, text)
		}
		first[x.Request.Target] = text
	}
}

func TestLlamaAnswers(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	// With one slot and no cache, no sum depends on the order in which requests come.
	serve := func(t *testing.T, flags ...string) string {
		return testenv.Llama(t, append([]string{"-np", "1", "-c", "512", "--no-cache-prompt", "--cache-ram", "0"}, flags...)...)
	}
	production := newTarget(t, serve(t))
	const requests = 40
	recorded := production.record(t, func(url string) {
		for i := range requests {
			post(t, url+"/v1/chat/completions", object{
				"messages": chat("Be brief.", fmt.Sprint("What follows ", i*i, "?")), "temperature": 1, "max_tokens": 12, "stream": i%2 == 0,
			})
		}
	})
	greedy := func(t *testing.T, e target) result {
		return e.replay(t, recorded, "--greedy", "--runs", "2", "--speed", "1000")
	}
	base := greedy(t, production)
	t.Run("every API", production.llamaGreedyAPIs)

	for name, c := range map[string]struct {
		flags           []string
		status          int
		templateChanged bool
	}{
		"unchanged": {},
		"template":  {[]string{"--jinja", "--chat-template", otherTemplate}, exitWorse, true},
		"weights":   {[]string{"-m", coarseWeights(t)}, exitWorse, false},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := greedy(t, target{production.binary, serve(t, c.flags...)})
			status, got := production.gate(t, base, candidate, "answer_drift>20%")
			named := strings.Contains(got.Get("reason").Str, "chat template")
			compared, equal := got.Get("answers.texts.compared").Int(), got.Get("answers.texts.equal").Int()
			t.Logf("%d of %d answers are equal", equal, compared)
			if status != c.status || named != c.templateChanged || compared != 2*requests || (equal == compared) != (c.status == 0) {
				t.Errorf("exit status %d, with %s", status, got.Get("answers"))
			}
		})
	}
}
