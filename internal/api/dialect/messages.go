package dialect

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"
)

// Messages is Anthropic's Messages API.
var Messages = &Dialect{
	name:  "messages",
	paths: []string{"/v1/messages"},
	frame: readMessagesFrame,
	whole: readMessagesReply,
	grammar: grammar{
		prompt: func(r *Request, v gjson.Result) {
			r.addSystem(v.Get("system"))
			r.addMessages(v.Get("messages"))
		},
		write: writeMessages,
		caps:  []string{"max_tokens"},
	},
}

func readMessagesFrame(d *Decoder, v gjson.Result) {
	switch v.Get("type").Str {
	case "content_block_delta":
		delta := v.Get("delta")
		readBlock(d, delta)
		d.assembly.addBlock(v, delta)
		switch delta.Get("type").Str {
		case "text_delta", "thinking_delta":
			d.blank(0, BlankToken)
		case "input_json_delta", "signature_delta", "citations_delta":
			d.passOver()
		}
	case "content_block_start":
		block := v.Get("content_block")
		readBlock(d, block)
		d.assembly.addBlock(v, block)
		d.passOver()
	case "content_block_stop":
		d.passOver()
	case "message_start":
		// Its output count is left out: it is given before there is any output.
		d.setModel(v.Get("message.model"))
		d.setID(v.Get("message.id"))
		d.passOver()
		readMessagesInput(d, v.Get("message.usage"))
	case "message_delta":
		if reason := v.Get("delta.stop_reason").Str; reason != "" {
			d.finish(0, reason)
		}
		readMessagesUsage(d, v.Get("usage"))
		d.passOver()
	case "message_stop":
		d.reply.Closed = true
		d.passOver()
	default:
		d.failed(v)
	}
}

func readMessagesReply(d *Decoder, v gjson.Result) {
	if d.failed(v) {
		return
	}
	d.setModel(v.Get("model"))
	d.setID(v.Get("id"))
	each(v.Get("content"), func(_ int, block gjson.Result) {
		readBlock(d, block)
		d.assembly.addBlock(block, block)
		d.emit(0, toolText, block.Get("input").Raw)
	})
	d.close(v.Get("stop_reason").Str)
	readMessagesUsage(d, v.Get("usage"))
	if !v.Get("content").IsArray() {
		d.frame = unreadFrame
	}
}

func readMessagesUsage(d *Decoder, usage gjson.Result) {
	if usage.Get("prompt_tokens").Exists() && !usage.Get("output_tokens").Exists() {
		d.readUsage(usage, allChoices) // a gateway left it in OpenAI's form
		return
	}
	readMessagesInput(d, usage)
	d.countOutput(allChoices, countOf(usage.Get("output_tokens")))
	d.usage.reasoning = cmp.Or(countOf(usage.Get("output_tokens_details.thinking_tokens")), d.usage.reasoning)
}

// readBlock reads a content block or a delta of one.
func readBlock(d *Decoder, block gjson.Result) {
	block.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "type":
			d.reasoningBlock = d.reasoningBlock || v.Str == "redacted_thinking" || v.Str == "signature_delta"
		case "text":
			d.emitString(0, answerText, v)
		case "thinking":
			d.emitString(0, reasoningText, v)
		case "name":
			d.emit(0, toolText, v.Str)
		case "partial_json":
			d.emitString(0, toolText, v)
		}
		return true
	})
}

// readMessagesInput adds up the prompt, which this API counts in three parts,
// any of which a later frame may repeat or leave out.
func readMessagesInput(d *Decoder, v gjson.Result) {
	u := &d.usage
	uncached, cached := countOf(v.Get("input_tokens")), countOf(v.Get("cache_read_input_tokens"))
	written := countOf(v.Get("cache_creation_input_tokens"))
	if uncached.Tokens+cached.Tokens+written.Tokens == 0 {
		return // no prompt is empty: these are placeholders
	}
	u.uncached = cmp.Or(uncached, u.uncached)
	u.cached = cmp.Or(cached, u.cached)
	u.written = cmp.Or(written, u.written)
	u.input = plus(plus(u.uncached, u.cached), u.written)
}

func writeMessages(o *object, r Request) {
	turns := r.Turns
	if len(turns) > 0 && turns[0].Role == "system" {
		o.set("system", quote(turns[0].Text()))
		turns = turns[1:]
	}
	o.set("messages", arrayOf(turns, func(t Turn) string { return messageOf(t, false, messagesPart).String() }))
	// A budget is refused without the type that goes with it, which is no number.
	if r.thinks {
		o.set("thinking", `{"type":"enabled"}`)
	}
}

func messagesPart(_ string, p Part) string {
	switch p.Kind {
	case Text:
		return objectOf("type", `"text"`, "text", quote(p.Text))
	case Image:
		source := objectOf("type", `"base64"`, "media_type", quote(http.DetectContentType(p.Upload)), "data", base64Of(p))
		return objectOf("type", `"image"`, "source", source)
	}
	return ""
}
