package datasets

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/skip"
)

// addContent takes text, or a list of parts, and returns the calls among them.
func (c *conversation) addContent(t *Turn, content value) (calls []value, err error) {
	var texts []string
	for _, part := range content.items() {
		text, isText := part.text()
		if isText {
			texts = append(texts, text)
			continue
		}
		switch partType := typeOfPart(part); partType {
		case "text", "input_text", "output_text", "refusal":
			text, err = textOfPart(part, "text", "value", "content", "refusal")
			texts = append(texts, text)
		case "reasoning", "thinking", "reasoning_text", "think":
			if text, err = textOfPart(part, "text", "value", "content", "thinking", "reasoning", "think", "summary"); t.Role == Assistant {
				t.Reasoning += text
			} else {
				texts = append(texts, text)
			}
		case "redacted_thinking":
		case "tool_call", "tool_use", "function_call":
			if inner := part.get("value", "content", "tool_call", "function_call"); !inner.isNull() {
				part = c.row.unpacked(inner)
			}
			calls = append(calls, part.items()...)
		case "tool_result":
			err = c.add(value{map[string]any{"role": "tool", "content": part.get("content", "value").v, "tool_call_id": part.get("tool_use_id").v}})
		case "image", "image_url", "input_image":
			if source := imageOfPart(part); source.isNull() { // it stands for the next of the row's images
				c.slots = append(c.slots, len(c.turns))
			} else {
				err = c.addImage(t, source)
			}
		case "":
			err = errors.New(`the content is neither text nor a list of parts with a "type"`)
		default:
			if !isAudioPart(partType) {
				return nil, &skip.Error{Reason: "content other than text, images and audio", Detail: fmt.Sprintf("%.40q", partType)}
			}
			err = c.addAudioPart(t, part, len(texts) == 0)
		}
		if err != nil {
			return nil, err
		}
	}
	t.Text = strings.Join(texts, "\n")
	if t.Role == User {
		c.slots = append(c.slots, slices.Repeat([]int{len(c.turns)}, strings.Count(t.Text, imageMarker))...)
	}
	return calls, nil
}

// typeOfPart returns a part's type. Gemini, Bedrock and Qwen give none, and name it by its key.
func typeOfPart(part value) string {
	if name := lower(part.get("type")); name != "" {
		return name
	}
	if part.get("thought").label() == "true" {
		return "reasoning"
	}
	for _, name := range []string{"text", "image", "image_url", "function_call"} {
		if part.hasAny(name) {
			return name
		}
	}
	return ""
}

// textOfPart returns the text under one of the names. A part with text under
// another name is an error, as it would otherwise be sent empty.
func textOfPart(part value, names ...string) (string, error) {
	var texts []string
	for _, item := range part.filled(names...).items() {
		if !isText(item) {
			item = item.get("text", "value") // as in OpenAI's threads and summaries of reasoning
		}
		text, ok := item.text()
		if !ok || item.isNull() {
			return "", fmt.Errorf("a part of the type %.40q holds something other than text", typeOfPart(part))
		}
		texts = append(texts, text)
	}
	if texts == nil && part.nameOf(names...) == "" {
		return "", fmt.Errorf("a part of the type %.40q has %w", typeOfPart(part), part.lacks("text"))
	}
	return strings.Join(texts, "\n"), nil
}

func imageOfPart(part value) value {
	source := part.get("image_url", "image", "url", "path", "value", "content", "source")
	if source.has("media_type", "data") { // Anthropic's
		return value{"data:;base64," + source.get("data").label()}
	}
	return source
}

// isRecord reports whether content is data, such as a tool's result, and not text or parts.
func isRecord(content value) bool {
	return slices.ContainsFunc(content.items(), func(item value) bool {
		return !isText(item) && !slices.Contains([]string{"text", "input_text", "output_text", "image", "image_url", "input_image"}, typeOfPart(item))
	})
}

func lower(v value) string { return strings.ToLower(v.label()) }
