package backend

import (
	"encoding/base64"
	"slices"

	"github.com/tokentape/tokentape/datasets"
)

// messages returns the turns of p as a JSON array. With asParts, even a user
// turn of only text has an array as its content.
func messages(p Prompt, asParts bool) ([]byte, error) {
	turns := p.Turns
	if len(turns) == 0 {
		turns = []datasets.Turn{{Role: datasets.User}}
	}
	list := make([][]byte, len(turns))
	for i, turn := range turns {
		var audio *datasets.Audio
		if i == len(turns)-1 {
			audio = p.Audio
		}
		content, err := content(turn, audio, asParts && turn.Role == datasets.User)
		if err != nil {
			return nil, err
		}
		message := object{{"role", quote(string(turn.Role))}, {"content", content}}
		if len(turn.ToolCalls) > 0 {
			message.set("tool_calls", toolCalls(turn.ToolCalls))
		}
		if turn.ToolCallID != "" {
			message.set("tool_call_id", quote(turn.ToolCallID))
		}
		list[i] = message.json()
	}
	return array(list), nil
}

func content(turn datasets.Turn, audio *datasets.Audio, asParts bool) ([]byte, error) {
	if turn.TextIsCalls {
		turn.Text = ""
	}
	if !asParts && len(turn.Images) == 0 && audio == nil {
		return quote(turn.Text), nil
	}
	parts := [][]byte{object{{"type", quote("text")}, {"text", quote(turn.Text)}}.json()}
	for _, image := range turn.Images {
		part, err := mediaPart("image_url", image)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	if audio != nil {
		part, err := mediaPart("audio_url", &audio.Media)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return array(parts), nil
}

func mediaPart(kind string, media *datasets.Media) ([]byte, error) {
	part := []byte(`{"type":"` + kind + `","` + kind + `":{"url":`)
	if media.URL != "" {
		return slices.Concat(part, quote(media.URL), []byte("}}")), nil
	}
	data, err := media.Bytes()
	if err != nil {
		return nil, err
	}
	part = append(part, `"data:`+media.MIME+";base64,"...)
	part = slices.Grow(part, base64.StdEncoding.EncodedLen(len(data))+3)
	return append(base64.StdEncoding.AppendEncode(part, data), `"}}`...), nil
}

func toolCalls(calls []datasets.ToolCall) []byte {
	list := make([][]byte, len(calls))
	for i, call := range calls {
		function := object{{"name", quote(call.Name)}, {"arguments", quote(call.Arguments)}}
		list[i] = object{{"id", quote(call.ID)}, {"type", quote("function")}, {"function", function.json()}}.json()
	}
	return array(list)
}
