package dialect

import (
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// readChoices reads a frame or a whole reply of the APIs that answer with
// "choices". It runs for nearly every chunk, so it walks each object once
// rather than searching it for every key.
func readChoices(d *Decoder, frame gjson.Result) {
	var usage, timings gjson.Result
	choice, choices, suspect := allChoices, 0, false
	frame.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "choices":
			each(v, func(_ int, v gjson.Result) {
				choice = readChoice(d, v)
				choices++
			})
		case "usage":
			usage = v
		case "timings":
			timings = v
		case "model":
			d.setModel(v)
		case "error":
			suspect = true
		case "object", "type":
			suspect = suspect || v.Str == "error"
		}
		return true
	})
	if suspect && d.failed(frame) {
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
}

func readChoice(d *Decoder, v gjson.Result) (choice int) {
	var message, text gjson.Result
	var reason string
	v.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "index":
			choice = choiceOf(v)
		case "delta", "message":
			if !message.IsObject() {
				message = v
			}
		case "text":
			text = v
		case "finish_reason":
			reason = v.Str
		}
		return true
	})
	d.answers.at(choice)
	if message.IsObject() {
		readMessage(d, choice, message)
	} else {
		d.emitString(choice, answerText, text)
	}
	if reason != "" {
		return d.finish(choice, reason)
	}
	return choice
}

// readMessage reads an assistant's message or a piece of one.
func readMessage(d *Decoder, choice int, message gjson.Result) {
	var reasoning gjson.Result
	message.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "content", "refusal":
			d.emitString(choice, answerText, v)
			each(v, func(_ int, part gjson.Result) { d.emit(choice, answerText, part.Get("text").Str) })
		case "reasoning", "reasoning_content", "thinking":
			// Some releases of vLLM send the same text under two of these names.
			if v.Str != "" {
				reasoning = v
			}
		case "audio":
			// Speech is output too, though only its transcript is text.
			if d.emit(choice, answerText, v.Get("transcript").Str); v.Get("data").Str != "" {
				d.markOutput(choice, answerText)
			}
		case "tool_calls":
			each(v, func(_ int, call gjson.Result) { readCall(d, choice, call.Get("function")) })
		case "function_call":
			readCall(d, choice, v)
		}
		return true
	})
	d.emitString(choice, reasoningText, reasoning)
}

func readCall(d *Decoder, choice int, function gjson.Result) {
	d.call(choice, function.Get("name").Str)
	// Ollama's arguments are an object, whose String is its JSON.
	d.emit(choice, toolText, function.Get("arguments").String())
}
