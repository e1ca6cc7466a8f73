package dialect

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Completions is OpenAI's text completions.
var Completions = &Dialect{
	name:  "completions",
	paths: []string{"/v1/completions", "/completions"},
	frame: func(d *Decoder, v gjson.Result) {
		// At /completions without /v1, llama.cpp answers in its own dialect.
		if !strings.Contains(v.Raw, `"choices"`) && v.Get("stop").IsBool() {
			readLlamaCpp(d, v)
			return
		}
		readChoices(d, v)
	},
	grammar: grammar{
		prompt:      func(r *Request, v gjson.Result) { r.addPrompts(v.Get("prompt")) },
		write:       func(o *object, r Request) { o.set("prompt", promptsOf(r)) },
		benchFields: completionFields,
		caps:        []string{"n_predict", "max_completion_tokens", "max_tokens"},
		ignoreEOS:   ignoringEOS,
		minimum:     "min_tokens",
		askUsage:    askStreamUsage,
	},
}

func completionFields(o *object, r Request, vllm bool) {
	if vllm {
		o.set("repetition_penalty", "1.0")
	}
	if o.setCap("max_tokens", r); vllm {
		o.set("logprobs", "null")
	}
	askStreamUsage(o.set("stream", "true"))
}
