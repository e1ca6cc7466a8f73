package engines

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestOllama(t *testing.T) {
	e := newTarget(t, testenv.Ollama(t))
	messages := chat("Be brief.", "Tell me about rivers")
	// --pin-output removes this, so only a cap that works can give the same length.
	stop := []string{" b"}
	var calls []call
	production := e.record(t, func(url string) {
		calls = []call{
			post(t, url+"/api/chat", object{"messages": messages, "options": object{"num_predict": 23}}),
			post(t, url+"/api/chat", object{"messages": messages, "stream": false, "options": object{"num_predict": 24}}),
			post(t, url+"/api/generate", object{"prompt": "Once", "options": object{"num_predict": 150, "stop": stop}}),
			post(t, url+"/api/generate", object{"prompt": "Twice", "stream": false, "options": object{"num_predict": 26}}),
			post(t, url+"/v1/chat/completions", object{"messages": messages, "max_tokens": 12, "stream": true, "stream_options": withUsage}),
			post(t, url+"/v1/chat/completions", object{"messages": messages, "max_tokens": 150, "stop": stop}),
			post(t, url+"/v1/chat/completions", object{"messages": messages, "max_completion_tokens": 5, "stop": stop}),
			post(t, url+"/v1/completions", object{"prompt": "Thrice", "max_tokens": 16, "stream": true, "stream_options": withUsage}),
			post(t, url+"/v1/responses", object{"input": "Trees?", "max_output_tokens": 19, "stream": true}),
			post(t, url+"/v1/messages", object{"messages": messages[1:], "max_tokens": 21, "stream": true}),
		}
	})
	t.Run("listens only on loopback", func(t *testing.T) { checkLoopback(t, e.url) })
	t.Run("stateful turns get their history", func(t *testing.T) { e.checkRebuilt(t, "ignores previous_response_id") })
	t.Run("records each API", func(t *testing.T) { checkRecorded(t, production, calls) })

	for _, cache := range []string{"keep", "salt"} {
		t.Run("pinned with --cache "+cache, func(t *testing.T) {
			replayed := e.replay(t, production, "--pin-output", "--cache", cache)
			if same, obeyed := sameLengths(production, replayed), replayed.count("pinned.obeyed"); same != len(calls) || obeyed != len(calls) {
				t.Errorf("of %d lengths, %d are the recorded ones and %d are said to be", len(calls), same, obeyed)
			}
			for i, x := range replayed.exchanges {
				if was := production.exchanges[i].Usage.Input.Tokens; (x.Usage.Input.Tokens > was) != (cache == "salt") {
					t.Errorf("%s: the engine read %d tokens, and %d in production", x.Request.Target, x.Usage.Input.Tokens, was)
				}
			}
		})
	}
	t.Run("has no --cache reset", func(t *testing.T) {
		cmd := e.command(t, "replay", production.dir, "--base-url", e.url, "--cache", "reset")
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "--cache salt") {
			t.Errorf("%s: %s", cmd.ProcessState, out)
		}
	})
	t.Run("bench finds the cap that works", func(t *testing.T) {
		// Ollama ignores max_completion_tokens, which vLLM's client sends to chat.
		sent := e.send(t, "bench", "--backend", "openai-chat", "--model", "tiny", "--skip-tokenizer-init",
			"--num-prompts", "3", "--random-input-len", "20", "--random-output-len", "9")
		if sent.count("total_output_tokens") != 3*9 || !strings.Contains(sent.warnings(), "max_completion_tokens") {
			t.Errorf("%+v, with the warnings %s", sent.totals(), sent.warnings())
		}
	})
	t.Run("embeddings", func(t *testing.T) {
		var calls []call
		recorded := e.record(t, func(url string) {
			calls = []call{
				post(t, url+"/api/embed", object{"input": []string{"a b", "c d"}}),
				post(t, url+"/v1/embeddings", object{"input": "a b c"}),
			}
		})
		checkRecorded(t, recorded, calls)
		if got, want := e.replay(t, recorded).totals(), recorded.totals(); got != want {
			t.Errorf("replayed %+v of %+v", got, want)
		}
	})
}
