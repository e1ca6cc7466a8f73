package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Responses is OpenAI's Responses API.
var Responses = &Dialect{
	name:  "responses",
	paths: []string{"/v1/responses", "/responses"},
	frame: readResponsesFrame,
	whole: readResponse,
	grammar: grammar{
		prompt: readResponsesInput,
		write: func(o *object, r Request) {
			// llama.cpp refuses an assistant's message that does not give its type.
			o.set("input", arrayOf(r.Turns, func(t Turn) string {
				return messageOf(t, false, responsesPart).set("type", `"message"`).String()
			}))
		},
		caps:      []string{"max_output_tokens"},
		ignoreEOS: []Engine{UnknownEngine, VLLMEngine, LlamaCppEngine},
	},
}

func readResponsesFrame(d *Decoder, v gjson.Result) {
	kind := v.Get("type").Str
	d.assembly.addResponsesFrame(kind, v)
	delta := func(kind textKind) {
		d.emit(0, kind, v.Get("delta").Str)
		if v.Get("delta").Type == gjson.String {
			d.blank(0, BlankToken)
		}
	}
	switch kind {
	case "response.output_text.delta", "response.refusal.delta":
		delta(answerText)
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta", "response.reasoning.delta":
		delta(reasoningText)
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta",
		"response.mcp_call_arguments.delta", "response.code_interpreter_call_code.delta":
		delta(toolText)
	case "response.output_item.added":
		item := v.Get("item")
		if d.passOver(); isCall(item) {
			d.emit(0, toolText, item.Get("name").Str)
		}
	case "response.output_item.done":
		// Only here does an item show that it holds reasoning which was not streamed.
		d.reasoningBlock = d.reasoningBlock || v.Get("item.type").Str == "reasoning" && v.Get("item.encrypted_content").Str != ""
		d.keepItem(v.Get("item"))
		d.passOver()
	case "response.created", "response.in_progress", "response.queued":
		d.setModel(v.Get("response.model"))
		d.setID(v.Get("response.id"))
		d.idle()
	case "response.completed", "response.incomplete", "response.done":
		// These repeat the output, unless the server streamed none of it.
		if d.answers.hadOutput {
			endResponse(d, v.Get("response"))
		} else {
			readResponse(d, v.Get("response"))
		}
	case "response.failed", "response.error":
		d.failAs(kind, "")
		d.failed(v)
		endResponse(d, v.Get("response"))
	default:
		if !d.failed(v) && strings.HasPrefix(kind, "response.") && !strings.HasSuffix(kind, ".delta") {
			d.passOver()
		}
	}
}

func isCall(item gjson.Result) bool {
	kind := item.Get("type").Str
	return kind == "function_call" || kind == "custom_tool_call"
}

func readResponse(d *Decoder, v gjson.Result) {
	each(v.Get("output"), func(_ int, item gjson.Result) {
		kind := answerText
		if item.Get("type").Str == "reasoning" {
			kind = reasoningText
		}
		read := func(_ int, part gjson.Result) {
			d.emit(0, kind, cmp.Or(part.Get("text").Str, part.Get("refusal").Str))
		}
		each(item.Get("summary"), read)
		each(item.Get("content"), read)
		if isCall(item) {
			d.assembly.addItem("", item)
			d.emit(0, toolText, item.Get("name").Str)
			d.emit(0, toolText, item.Get("arguments").Str+item.Get("input").Str)
		}
	})
	if endResponse(d, v); !d.Streamed() && !v.Get("output").IsArray() {
		d.frame = unreadFrame
	}
}

func endResponse(d *Decoder, response gjson.Result) {
	status := response.Get("status").Str
	if !d.failed(response) && status == "failed" {
		d.failAs("response.failed", "")
	}
	d.setModel(response.Get("model"))
	d.setID(response.Get("id"))
	// Some servers leave it out here, having streamed each item.
	if output := response.Get("output"); d.reply.HasText && output.Get("0").Exists() {
		d.reply.Items = nil
		each(output, func(_ int, item gjson.Result) { d.keepItem(item) })
	}
	d.close(cmp.Or(response.Get("incomplete_details.reason").Str, status))
	d.readUsage(response.Get("usage"), allChoices)
}

func readResponsesInput(r *Request, v gjson.Result) {
	r.addSystem(v.Get("instructions"))
	if r.Stateful = v.Get(PreviousReplyField).Str != ""; r.Stateful {
		r.Instructed = len(r.Turns) > 0
	}
	input := v.Get("input")
	if input.Type == gjson.String {
		t := Turn{Role: "user"}
		t.add(Text, input)
		r.addTurn(t)
	}
	each(input, func(_ int, item gjson.Result) {
		t := readResponsesItem(item)
		// One reply comes back as several items: reasoning, a message, calls.
		if last := len(r.Turns) - 1; last >= 0 && t.Role == "assistant" && r.Turns[last].Role == t.Role {
			if r.fits(t) {
				r.Turns[last].Parts = append(r.Turns[last].Parts, t.Parts...)
			}
			return
		}
		r.addTurn(t)
	})
}

func readResponsesItem(item gjson.Result) Turn {
	kind := item.Get("type").Str
	t := Turn{Role: cmp.Or(item.Get("role").Str, roleOfItem(kind))}
	switch kind {
	case "function_call":
		t.addCall(item.Get("call_id"), item.Get("name"), item.Get("arguments"))
	case "custom_tool_call":
		t.addCall(item.Get("call_id"), item.Get("name"), item.Get("input"))
	case "function_call_output", "custom_tool_call_output":
		t.Role = "tool"
		t.addContent(item.Get("output"), false)
	case "", "message", "reasoning", "agent_message":
		t.addContent(item.Get("summary"), false)
		t.addContent(item.Get("content"), false)
	case "additional_tools":
		t.addPart(Part{Kind: Tools, Text: item.Get("tools").Raw})
	default:
		part := Part{Kind: Item, Text: item.Raw}
		// As text, a screenshot would cost a hundred times its tokens.
		if kind == "image_generation_call" || strings.Contains(item.Raw, ";base64,") {
			part.Kind = Other
		}
		t.addPart(part)
	}
	return t
}

// roleOfItem says who wrote an item that names no role. Only what a model can have
// written is the assistant's, as anything else would pass for a part of its reply.
func roleOfItem(kind string) string {
	switch {
	case strings.HasSuffix(kind, "_call"), slices.Contains([]string{"", "message", "reasoning", "mcp_list_tools", "mcp_approval_request"}, kind):
		return "assistant"
	case strings.HasSuffix(kind, "_output"):
		return "tool"
	}
	return "user"
}

func responsesPart(role string, p Part) string {
	switch {
	case p.Kind == Text && role == "assistant":
		return objectOf("type", `"output_text"`, "text", quote(p.Text))
	case p.Kind == Text:
		return objectOf("type", `"input_text"`, "text", quote(p.Text))
	case p.Kind == Image:
		return objectOf("type", `"input_image"`, "image_url", urlOf(p), "detail", `"auto"`)
	}
	return ""
}
