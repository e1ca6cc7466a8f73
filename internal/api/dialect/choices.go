package dialect

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// readChoices reads a frame or a whole reply of the APIs that answer with
// "choices". It runs for nearly every chunk, so it walks each object once
// rather than searching it for every key.
func readChoices(d *Decoder, frame gjson.Result) {
	var usage, timings gjson.Result
	choice, choices, mayBeError, unknownKeys := allChoices, 0, false, false
	frame.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "choices":
			if v.IsArray() {
				d.idle()
			}
			each(v, func(_ int, v gjson.Result) {
				var understood bool
				choice, understood = readChoice(d, v)
				unknownKeys = unknownKeys || !understood
				choices++
			})
		case "usage", "usage_metadata", "usageMetadata", "amazon-bedrock-invocationMetrics":
			if v.IsObject() && (key.Str == "usage" || !usage.Exists()) {
				usage = v
			}
		case "x_groq":
			if inner := v.Get("usage"); inner.IsObject() && !usage.Exists() {
				usage = inner
			}
		case "timings":
			timings = v
		case "id":
			d.setID(v)
		case "model":
			d.setModel(v)
		case "error":
			mayBeError = true
		case "object", "type":
			mayBeError = mayBeError || v.Str == "error"
		}
		return true
	})
	if mayBeError && d.failed(frame) {
		return
	}
	if choices != 1 {
		choice = allChoices
	}
	readTimings(d, timings, choice)
	d.readUsage(usage, choice)
	// llama.cpp merges the choices of a whole reply, and keeps the first one's count.
	if choices > 1 && timings.IsObject() && d.usage.total == countOf(timings.Get("predicted_n")) {
		d.usage.total = capture.Count{}
	}
	if unknownKeys && !d.usage.outputInFrame {
		d.frame = unreadFrame
	}
}

// readChoice also reports whether all that may be output was under a known key.
func readChoice(d *Decoder, v gjson.Result) (choice int, understood bool) {
	var message, text, usage gjson.Result
	var reason string
	v.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "index":
			choice = choiceOf(v)
		case "delta", "message":
			if v.IsObject() && len(message.Raw) <= len("{}") {
				message = v
			} else if v.Str != "" {
				text = v
			}
		case "text":
			if v.Str != "" {
				text = v
			}
		case "finish_reason":
			reason = v.Str
		case "usage": // Moonshot
			usage = v
		case "error": // OpenRouter
			if isError(v) {
				d.failWithBody(v.String())
			}
		}
		return true
	})
	kind, sizeBefore := BlankToken, d.reply.TextSize
	if choice >= len(d.answers.list) || !d.answers.list[choice].begun {
		if message.Get("role").Str != "" {
			kind = BlankOpening
		}
	}
	d.answers.at(choice)
	if understood = readMessage(d, choice, message); d.reply.TextSize == sizeBefore {
		d.emitString(choice, answerText, text)
	}
	if reason != "" {
		choice = d.finish(choice, reason)
	} else if understood {
		d.blank(choice, kind)
	}
	d.readUsage(usage, choice)
	return choice, understood
}

// readParts reads content that is a part or a list of them, as Mistral, Databricks
// and OpenRouter send it. It reports false if one is of a kind that we do not know.
func readParts(d *Decoder, choice int, kind textKind, content gjson.Result) (understood bool) {
	understood = true
	read := func(_ int, part gjson.Result) {
		kind, name := kind, part.Get("type").Str
		if strings.HasPrefix(name, "thinking") || strings.HasPrefix(name, "reasoning") {
			kind, d.reasoningBlock = reasoningText, true
		}
		found := !part.IsObject() || kind == reasoningText
		d.emit(choice, kind, part.Str)
		for _, key := range []string{"text", "refusal", "thinking", "summary"} {
			v := part.Get(key)
			found = found || v.Exists()
			d.emit(choice, kind, v.Str)
			each(v, func(_ int, inner gjson.Result) { d.emit(choice, kind, inner.Get("text").Str) })
		}
		understood = understood && found
	}
	if each(content, read); content.IsObject() {
		read(0, content)
	}
	return understood
}

// readMessage reads an assistant's message or a piece of one. It reports false if
// that has text under a key that we do not know.
func readMessage(d *Decoder, choice int, message gjson.Result) (understood bool) {
	var reasoning, details gjson.Result
	understood = true
	message.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "content", "refusal", "text":
			d.emitString(choice, answerText, v)
			d.assembly.refuse(choice, v.Str != "" && key.Str == "refusal")
			understood = readParts(d, choice, answerText, v) && understood
		case "reasoning", "reasoning_content", "reasoning_text", "thinking":
			// Some releases of vLLM send the same text under two of these names.
			if v.Str != "" {
				reasoning = v
			}
		case "reasoning_details":
			details = v
		case "audio":
			// Speech is output too, though only its transcript is text.
			if d.emit(choice, answerText, v.Get("transcript").Str); v.Get("data").Str != "" {
				d.markOutput(choice, answerText)
				d.assembly.otherOutput(choice)
			}
		case "tool_calls":
			each(v, func(_ int, call gjson.Result) { readCall(d, choice, call) })
		case "function_call":
			readCall(d, choice, v)
		case "role", "name", "channel", "annotations", "provider_specific_fields", "extra_content":
		default:
			understood = understood && v.Str == "" && (v.Type != gjson.JSON || len(v.Raw) <= len("{}"))
		}
		return true
	})
	if d.emitString(choice, reasoningText, reasoning); reasoning.Str == "" {
		readParts(d, choice, reasoningText, details)
	}
	if !understood {
		d.assembly.otherOutput(choice)
	}
	return understood
}

// readCall takes a call, or the function inside one.
func readCall(d *Decoder, choice int, function gjson.Result) {
	call := function
	if inner := function.Get("function"); inner.IsObject() {
		function = inner
	} else if custom := function.Get("custom"); custom.IsObject() {
		function = custom
		defer d.emit(choice, toolText, custom.Get("input").Str)
	}
	d.assembly.addChatCall(choice, call, function, d.Streamed())
	d.emit(choice, toolText, function.Get("name").Str)
	if arguments := function.Get("arguments"); arguments.Type == gjson.String {
		d.emitString(choice, toolText, arguments)
	} else { // Ollama's are an object, whose String is its JSON
		d.emit(choice, toolText, arguments.String())
	}
}
