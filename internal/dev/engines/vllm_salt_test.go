package engines

import (
	"strings"
	"testing"
)

func (e target) vllmFullContext(t *testing.T) {
	const input, output = 4059, 37
	production := e.record(t, func(url string) {
		post(t, url+"/v1/completions", object{"prompt": strings.Repeat(" word", input), "max_tokens": output, "ignore_eos": true})
		// A chat's template adds 8 tokens.
		post(t, url+"/v1/chat/completions", object{"messages": []object{{"role": "user", "content": strings.Repeat(" more", input-8)}}, "max_tokens": output, "ignore_eos": true})
	})
	if got, want := production.totals(), (totals{2, 2 * input, 2 * output, 0}); got != want {
		t.Fatalf("production has %+v, want %+v", got, want)
	}
	replayed := e.replay(t, production, "--pin-output", "--runs", "2")
	if got, want := replayed.totals(), (totals{4, 4 * input, 4 * output, 0}); got != want {
		t.Errorf("two runs have %+v, want %+v; warnings: %s", got, want, replayed.warnings())
	}
}

// Without a system message, Qwen's template puts the tools before every message.
func (e target) vllmTools(t *testing.T) {
	tools := []object{{"type": "function", "function": object{
		"name": "weather", "description": strings.Repeat("Tells the weather. ", 100), "parameters": object{"type": "object"},
	}}}
	production := e.record(t, func(url string) {
		for _, question := range []string{"Rain?", "Snow?"} {
			post(t, url+"/v1/chat/completions", object{
				"messages": []object{{"role": "user", "content": question}}, "tools": tools, "tool_choice": "none", "max_tokens": 2,
			})
		}
	})
	shared := production.exchanges[1].Usage.Cached.Tokens
	if shared < 400 {
		t.Fatalf("production's second request found only %d tokens cached", shared)
	}
	replayed := e.replay(t, production, "--cache", "salt")
	if first, second := replayed.exchanges[0].Usage.Cached.Tokens, replayed.exchanges[1].Usage.Cached.Tokens; first != 0 || second != shared {
		t.Errorf("%d and %d tokens were cached, want 0 and %d", first, second, shared)
	}
}
