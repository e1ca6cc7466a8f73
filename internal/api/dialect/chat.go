package dialect

import "github.com/tidwall/gjson"

// Chat is OpenAI's chat completions.
var Chat = &Dialect{
	name:  "chat",
	paths: []string{"/v1/chat/completions", "/chat/completions"},
	frame: readChoices,
	grammar: grammar{
		prompt:    func(r *Request, v gjson.Result) { r.addMessages(v.Get("messages")) },
		write:     func(o *object, r Request) { o.set("messages", messagesOf(r.Turns, chatPart)) },
		caps:      []string{"n_predict", "max_completion_tokens", "max_tokens"},
		ignoreEOS: ignoringEOS,
		minimum:   "min_tokens",
		askUsage:  askStreamUsage,
	},
}

func askStreamUsage(o *object) {
	// vLLM refuses stream_options in a request that does not stream.
	if o.get("stream").Bool() {
		o.within("stream_options", func(o *object) { o.set("include_usage", "true") })
	}
}

func chatPart(_ string, p Part) string {
	switch p.Kind {
	case Text:
		return objectOf("type", `"text"`, "text", quote(p.Text))
	case Image:
		return objectOf("type", `"image_url"`, "image_url", objectOf("url", dataURLOf(p)))
	case Audio:
		return objectOf("type", `"input_audio"`, "input_audio", objectOf("data", base64Of(p), "format", `"wav"`))
	}
	return ""
}
