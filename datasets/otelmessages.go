package datasets

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/skip"
)

// prompt returns the span's input as the turns of OpenAI's chat API.
func (sp *span) prompt() ([]dialect.Turn, error) {
	turns, err := sp.turns(sp.attribute("gen_ai.input.messages", "gen_ai.prompt"), "gen_ai.prompt.", User)
	instructions := sp.attribute("gen_ai.system_instructions", "gen_ai.system.instructions")
	if err != nil || instructions.isNull() || len(turns) > 0 && turns[0].Role == string(System) {
		return turns, err
	}
	system, err := addParts(nil, dialect.Turn{Role: string(System)}, sp.row.unpacked(instructions))
	return append(system, turns...), err
}

// answer returns a turn for each choice.
func (sp *span) answer() ([]dialect.Turn, error) {
	if text := sp.attribute("gen_ai.output.text"); !text.isNull() && sp.attribute("gen_ai.output.messages").isNull() {
		return addParts(nil, dialect.Turn{Role: string(Assistant)}, text)
	}
	// A reply only links requests and gives a length, so one that is unreadable costs no request.
	turns, _ := sp.turns(sp.attribute("gen_ai.output.messages", "gen_ai.completion"), "gen_ai.completion.", Assistant)
	return turns, nil
}

// turns reads a list of messages, or else those whose fields are numbered
// attributes, as in gen_ai.prompt.0.role.
func (sp *span) turns(listed value, prefix string, usual Role) (turns []dialect.Turn, err error) {
	listed = sp.row.unpacked(listed)
	if text := listed.label(); strings.HasPrefix(text, "[{") {
		return nil, skip.For("messages that are not JSON, or were cut short")
	}
	messages := listed.items()
	if listed.isNull() {
		messages = sp.numbered(prefix, "role", "content", "tool_call_id")
		for i, message := range messages {
			var calls []any
			for _, call := range sp.numbered(prefix+strconv.Itoa(i)+".tool_calls.", "id", "name", "arguments") {
				calls = append(calls, call.v)
			}
			message.v.(map[string]any)["tool_calls"] = calls
		}
	}
	if len(messages) > maxTurns {
		return nil, errManyTurns
	}
	for _, message := range messages {
		content := message.get("parts", "content")
		if _, isText := message.text(); isText {
			content = message
		} else if parts := sp.row.unpacked(content).items(); len(parts) > 0 && slices.Contains(partTypes, parts[0].get("type").label()) {
			content = sp.row.unpacked(content)
		}
		speaker := strings.ToLower(message.get("role").label())
		t := dialect.Turn{Role: string(cmp.Or(roles[speaker], usual)), CallID: message.get("tool_call_id").label()}
		for _, call := range message.get("tool_calls").items() {
			t.Parts = append(t.Parts, callPart(call))
		}
		if turns, err = addParts(turns, t, content); err != nil {
			return nil, err
		}
	}
	return turns, nil
}

// partTypes show that a string holds a list of parts, and not a prompt that is JSON.
var partTypes = []string{"text", "image_url", "tool_use", "tool_result", "tool_call", "tool_call_response"}

// numbered gathers the attributes prefix0.field, prefix1.field and so on into objects.
func (sp *span) numbered(prefix string, fields ...string) (objects []value) {
	for {
		object := map[string]any{}
		for _, field := range fields {
			if v := sp.attribute(prefix + strconv.Itoa(len(objects)) + "." + field); !v.isNull() {
				object[field] = v.v
			}
		}
		if len(object) == 0 {
			return objects
		}
		objects = append(objects, value{object})
	}
}

// addParts appends t with its content, which is text or the parts of the GenAI
// conventions, of OpenAI or of Anthropic. Each result of a tool becomes a turn.
func addParts(turns []dialect.Turn, t dialect.Turn, content value) ([]dialect.Turn, error) {
	results := 0
	for _, part := range content.items() {
		text, isText := part.text()
		partType, image := part.get("type").label(), part.get("modality").label() == "image"
		switch {
		case isText:
			t.Parts = append(t.Parts, dialect.Part{Kind: dialect.Text, Text: text})
		case slices.Contains([]string{"text", "input_text", "output_text"}, partType):
			t.Parts = append(t.Parts, dialect.Part{Kind: dialect.Text, Text: part.get("content", "text").textOrJSON()})
		case partType == "tool_call" || partType == "tool_use":
			t.Parts = append(t.Parts, callPart(part))
		case partType == "tool_call_response" || partType == "tool_result":
			result := dialect.Part{Kind: dialect.Text, Text: part.get("response", "result", "content").textOrJSON()}
			turns = append(turns, dialect.Turn{Role: string(Tool), CallID: part.get("id", "tool_use_id").label(), Parts: []dialect.Part{result}})
			results++
		case partType == "reasoning" || partType == "thinking" || partType == "redacted_thinking": // which chat has no place for
		case partType == "image_url":
			t.Parts = append(t.Parts, dialect.Part{Kind: dialect.Image, Text: cmp.Or(part.get("image_url").get("url").label(), part.get("image_url").label())})
		case partType == "uri" && image:
			t.Parts = append(t.Parts, dialect.Part{Kind: dialect.Image, Text: part.get("uri").label()})
		case partType == "blob" && image:
			t.Parts = append(t.Parts, dialect.Part{Kind: dialect.Image, Text: "data:" + part.get("mime_type").label() + ";base64," + part.get("content").label()})
		default:
			return nil, &skip.Error{Reason: "content other than text and images", Detail: fmt.Sprintf("%.40q", partType)}
		}
	}
	if results > 0 && len(t.Parts) == 0 {
		return turns, nil
	}
	return append(turns, t), nil
}

func callPart(call value) dialect.Part {
	function := call
	if call.has("function") {
		function = call.get("function")
	}
	return dialect.Part{
		Kind: dialect.Call, CallID: call.get("id").label(), Name: function.get("name").label(),
		Text: cmp.Or(function.get("arguments", "input").textOrJSON(), "{}"),
	}
}

// tools returns the span's tools in the form of OpenAI's chat API.
func (sp *span) tools() (string, error) {
	definitions := sp.row.unpacked(sp.attribute("gen_ai.tool.definitions")).items()
	if len(definitions) == 0 {
		definitions = sp.numbered("llm.request.functions.", "name", "description", "parameters")
	}
	var tools []string
	for _, tool := range definitions {
		if tool = sp.row.unpacked(tool); tool.has("function") {
			tool = tool.get("function")
		}
		var fields jsonFields
		fields.set("name", tool.get("name"))
		fields.set("description", tool.get("description"))
		fields.set("parameters", sp.row.unpacked(tool.get("parameters", "input_schema")))
		function, err := fields.object()
		if err != nil || !tool.hasAny("name") {
			return "", skip.For("tools that are not JSON")
		}
		tools = append(tools, `{"type":"function","function":`+string(function)+`}`)
	}
	if tools == nil {
		return "", nil
	}
	return "[" + strings.Join(tools, ",") + "]", nil
}

// completionOf writes an answer as the reply of OpenAI's chat API.
func completionOf(answer dialect.Turn) ([]byte, error) {
	calls := slices.DeleteFunc(slices.Clone(answer.Parts), func(p dialect.Part) bool { return p.Kind != dialect.Call })
	answer = dialect.Turn{Role: string(Assistant), Parts: append(calls, dialect.Part{Kind: dialect.Text, Text: answer.Text()})}
	_, request, err := dialect.Chat.WriteRequest(dialect.Request{Turns: []dialect.Turn{answer}}, nil)
	return []byte(`{"choices":[{"index":0,"finish_reason":"stop","message":` + gjson.GetBytes(request, "messages.0").Raw + `}]}`), err
}
