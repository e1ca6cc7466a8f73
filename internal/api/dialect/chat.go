package dialect

import (
	"slices"

	"github.com/tidwall/gjson"
)

// Chat is OpenAI's chat completions.
var Chat = &Dialect{
	name:  "chat",
	paths: []string{"/v1/chat/completions", "/chat/completions"},
	frame: readChoices,
	grammar: grammar{
		prompt:      func(r *Request, v gjson.Result) { r.addMessages(v.Get("messages")) },
		write:       writeChat,
		benchFields: chatFields,
		caps:        []string{"n_predict", "max_completion_tokens", "max_tokens"},
		ignoreEOS:   ignoringEOS,
		minimum:     "min_tokens",
		askUsage:    askStreamUsage,
	},
}

func askStreamUsage(o *object) {
	// vLLM refuses stream_options in a request that does not stream.
	if o.get("stream").Bool() {
		o.within("stream_options", func(o *object) { o.set("include_usage", "true") })
	}
}

func chatFields(o *object, r Request, vllm bool) {
	if r.Tools != "" {
		o.set("tools", r.Tools)
	}
	name := "max_tokens" // Ollama ignores the newer name
	if vllm {
		name = "max_completion_tokens"
	}
	askStreamUsage(o.setCap(name, r).set("stream", "true"))
}

func writeChat(o *object, r Request) {
	o.set("messages", arrayOf(r.Turns, func(t Turn) string {
		calls := slices.DeleteFunc(slices.Clone(t.Parts), func(p Part) bool { return p.Kind != Call })
		message := messageOf(t, r.userParts && t.Role == "user", chatPart)
		if len(calls) > 0 {
			message.set("tool_calls", arrayOf(calls, chatCall))
		}
		if t.CallID != "" {
			message.set("tool_call_id", quote(t.CallID))
		}
		return message.String()
	}))
}

func chatCall(p Part) string {
	return objectOf("id", quote(p.CallID), "type", `"function"`, "function", objectOf("name", quote(p.Name), "arguments", quote(p.Text)))
}

func chatPart(_ string, p Part) string {
	switch p.Kind {
	case Text:
		return objectOf("type", `"text"`, "text", quote(p.Text))
	case Image:
		return objectOf("type", `"image_url"`, "image_url", objectOf("url", urlOf(p)))
	case Audio:
		// OpenAI's part takes only WAV and MP3; vLLM's takes any format.
		format := `"wav"`
		switch {
		case p.Upload != nil && p.MIME == "", p.Bare && p.MIME == "audio/wav":
		case p.Bare && p.MIME == "audio/mpeg":
			format = `"mp3"`
		default:
			return objectOf("type", `"audio_url"`, "audio_url", objectOf("url", urlOf(p)))
		}
		return objectOf("type", `"input_audio"`, "input_audio", objectOf("data", base64Of(p), "format", format))
	}
	return ""
}
