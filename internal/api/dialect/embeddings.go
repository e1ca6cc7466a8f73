package dialect

import "github.com/tidwall/gjson"

// Embeddings is OpenAI's embeddings.
var Embeddings = &Dialect{
	name:     "embeddings",
	paths:    []string{"/v1/embeddings", "/embeddings"},
	noTokens: true,
	frame:    readScores,
	grammar: grammar{
		prompt: func(r *Request, v gjson.Result) {
			r.addPrompts(v.Get("input"))
			r.addPrompts(v.Get("content"))   // llama.cpp's older name
			r.addMessages(v.Get("messages")) // vLLM's form for images
		},
		write: func(o *object, r Request) {
			if len(r.Turns) > 0 && r.Turns[0].Role != "" {
				writeChat(o, r)
				return
			}
			o.set("input", promptsOf(r))
		},
		benchFields: poolingFields,
	},
}

func readScores(d *Decoder, v gjson.Result) {
	if !d.failed(v) {
		d.setModel(v.Get("model"))
		// Engines put it first. A search would pass over all the vectors of those that have none.
		d.setID(gjson.Get(v.Raw[:min(len(v.Raw), 256)], "id"))
		d.readUsage(v.Get("usage"), allChoices)
	}
}

func poolingFields(o *object, _ Request, vllm bool) {
	if vllm {
		o.set("truncate_prompt_tokens", "-1")
	}
}
