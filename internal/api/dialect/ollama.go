package dialect

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// OllamaChat is Ollama's own chat API.
var OllamaChat = &Dialect{
	name:  "ollama-chat",
	paths: []string{"/api/chat"},
	frame: readOllama,
	grammar: grammar{
		prompt:   Chat.prompt,
		write:    writeOllamaChat,
		settings: "options",
		caps:     []string{"num_predict"},
		streams:  true,
	},
}

// OllamaGenerate is Ollama's own completions API.
var OllamaGenerate = &Dialect{
	name:  "ollama-generate",
	paths: []string{"/api/generate"},
	frame: readOllama,
	grammar: grammar{
		prompt:   readOllamaPrompt,
		write:    writeOllamaPrompt,
		settings: "options",
		caps:     []string{"num_predict"},
		streams:  true,
	},
}

// OllamaEmbed is Ollama's own embeddings API.
var OllamaEmbed = &Dialect{
	name:     "ollama-embed",
	paths:    []string{"/api/embed"},
	noTokens: true,
	frame:    readOllama,
	grammar: grammar{
		prompt: Embeddings.prompt,
		write:  Embeddings.write,
	},
}

// ollamaEmbedding is the older one, which takes a single text.
var ollamaEmbedding = &Dialect{
	name:     "ollama-embedding",
	paths:    []string{"/api/embeddings"},
	noTokens: true,
	frame:    readOllama,
	grammar:  grammar{prompt: Completions.prompt, write: Completions.write},
}

func readOllama(d *Decoder, frame gjson.Result) {
	if d.failed(frame) {
		return
	}
	var done gjson.Result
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
			done = v
		case "prompt_eval_count":
			d.countInput(countOf(v), countOf(frame.Get("prompt_eval_cached_count")))
		case "eval_count":
			d.countOutput(allChoices, countOf(v))
		case "load_duration":
			d.setTime(&d.reply.Times.Load, v, time.Nanosecond)
		case "prompt_eval_duration":
			d.setTime(&d.reply.Times.Prefill, v, time.Nanosecond)
		case "eval_duration":
			d.setTime(&d.reply.Times.Decode, v, time.Nanosecond)
		}
		return true
	})
	if done.Bool() {
		d.close(frame.Get("done_reason").Str)
	} else if done.IsBool() {
		d.blank(0, BlankToken)
	}
}

func writeOllamaChat(o *object, r Request) {
	o.set("messages", arrayOf(r.Turns, func(t Turn) string {
		message := parseObject("").set("role", quote(t.Role)).set("content", quote(t.Text()))
		return setImages(message, t).String()
	}))
}

func setImages(o *object, t Turn) *object {
	if images := slices.DeleteFunc(slices.Clone(t.Parts), func(p Part) bool { return p.Kind != Image }); len(images) > 0 {
		o.set("images", arrayOf(images, base64Of))
	}
	return o
}

func readOllamaPrompt(r *Request, v gjson.Result) {
	r.addSystem(v.Get("system"))
	var t Turn
	t.add(Text, v.Get("prompt"))
	each(v.Get("images"), func(_ int, v gjson.Result) { t.add(Image, v) })
	r.addTurn(t)
}

func writeOllamaPrompt(o *object, r Request) {
	for _, t := range r.Turns {
		if t.Role == "system" {
			o.set("system", quote(t.Text()))
			continue
		}
		setImages(o.set("prompt", quote(t.Text())), t)
	}
}
