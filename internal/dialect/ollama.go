package dialect

import "github.com/tidwall/gjson"

// OllamaChat is Ollama's own chat API.
var OllamaChat = &Dialect{
	name:  "ollama-chat",
	paths: []string{"/api/chat"},
	frame: readOllama,
}

// OllamaGenerate is Ollama's own completions API.
var OllamaGenerate = &Dialect{
	name:  "ollama-generate",
	paths: []string{"/api/generate"},
	frame: readOllama,
}

// OllamaEmbed is Ollama's own embeddings API.
var OllamaEmbed = &Dialect{
	name:   "ollama-embed",
	paths:  []string{"/api/embed"},
	silent: true,
	frame:  readOllama,
}

func readOllama(d *Decoder, frame gjson.Result) {
	if d.failed(frame) {
		return
	}
	done := false
	frame.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "model":
			d.setModel(v)
		case "message":
			readMessage(d, 0, v)
		case "response":
			d.emit(0, answerText, v.Str)
		case "thinking":
			d.emit(0, reasoningText, v.Str)
		case "done":
			done = v.Bool()
		case "prompt_eval_count":
			d.usage.input.update(countOf(v))
		case "eval_count":
			d.countOutput(allChoices, countOf(v))
		}
		return true
	})
	if done {
		d.close(frame.Get("done_reason").Str)
	}
}
