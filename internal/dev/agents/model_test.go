package agents

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

type object = map[string]any

func jsonOf(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func with(o, more object) object {
	o = maps.Clone(o)
	maps.Copy(o, more)
	return o
}

// ServeHTTP speaks the Responses API and chat completions.
func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	write := map[string]func(gjson.Result, step, output) (object, []object){
		"/v1/responses": responseOf, "/v1/chat/completions": completionOf,
	}[r.URL.Path]
	if err != nil || write == nil || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	request := gjson.ParseBytes(body)
	now, out := s.answer(r.Context(), request)
	whole, frames := write(request, now, out)
	if !request.Get("stream").Bool() {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, jsonOf(whole))
		return
	}
	var stream strings.Builder
	for _, frame := range frames {
		if kind, named := frame["type"]; named {
			fmt.Fprintf(&stream, "event: %s\n", kind)
		}
		fmt.Fprintf(&stream, "data: %s\n\n", jsonOf(frame))
	}
	if whole["object"] == "chat.completion" {
		stream.WriteString("data: [DONE]\n\n")
	}
	// In one write, no client can act on a call while the rest of its reply is on the way.
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Content-Length", fmt.Sprint(stream.Len()))
	fmt.Fprint(w, stream.String())
}

func callID(now step, i int) string { return fmt.Sprintf("call_%012d_%d", now.Tokens, i) }

func responseOf(request gjson.Result, now step, out output) (whole object, frames []object) {
	whole = object{"id": replyID(now), "object": "response", "created_at": 1, "model": request.Get("model").Str, "status": "in_progress", "output": []object{}}
	frames = []object{{"type": "response.created", "response": whole}}
	var items []object
	add := func(item, empty, delta object) {
		item["id"], item["status"] = fmt.Sprintf("item_%d_%d", now.Tokens, len(items)), "completed"
		frames = append(frames,
			object{"type": "response.output_item.added", "output_index": len(items), "item": with(item, empty)},
			with(delta, object{"item_id": item["id"], "output_index": len(items)}),
			object{"type": "response.output_item.done", "output_index": len(items), "item": item})
		items = append(items, item)
	}
	if out.text != "" {
		add(object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": out.text, "annotations": []object{}}}},
			object{"content": []object{}}, object{"type": "response.output_text.delta", "content_index": 0, "delta": out.text})
	}
	for i, c := range out.calls {
		item, field, event := object{"type": "function_call", "call_id": callID(now, i), "name": c.name}, "arguments", "response.function_call_arguments.delta"
		tool, namespace := findTool(request, c.name)
		if tool.Get("type").Str == "custom" {
			item["type"], field, event = "custom_tool_call", "input", "response.custom_tool_call_input.delta"
		}
		if item[field] = c.arguments; namespace != "" {
			item["namespace"] = namespace
		}
		add(item, object{field: ""}, object{"type": event, "delta": c.arguments})
	}
	input := len(request.Raw) / 4
	whole = with(whole, object{"status": "completed", "output": items, "usage": object{"input_tokens": input, "output_tokens": now.Tokens, "total_tokens": input + now.Tokens}})
	return whole, append(frames, object{"type": "response.completed", "response": whole})
}

func findTool(request gjson.Result, name string) (tool gjson.Result, namespace string) {
	for _, tool := range append(request.Get("tools").Array(), request.Get(`input.#(type=="additional_tools").tools`).Array()...) {
		if tool.Get("name").Str == name {
			return tool, ""
		}
		if inner := tool.Get(fmt.Sprintf("tools.#(name==%q)", name)); inner.Exists() {
			return inner, tool.Get("name").Str
		}
	}
	return gjson.Result{}, ""
}

func completionOf(request gjson.Result, now step, out output) (whole object, frames []object) {
	message, reason := object{"role": "assistant", "content": out.text}, "stop"
	var calls []object
	for i, c := range out.calls {
		calls = append(calls, object{"index": i, "id": callID(now, i), "type": "function", "function": object{"name": c.name, "arguments": c.arguments}})
		message["tool_calls"], message["content"], reason = calls, nil, "tool_calls"
	}
	input := len(request.Raw) / 4
	usage := object{"prompt_tokens": input, "completion_tokens": now.Tokens, "total_tokens": input + now.Tokens}
	chunk := object{"id": fmt.Sprint("chatcmpl-", now.Tokens), "object": "chat.completion.chunk", "created": 1, "model": request.Get("model").Str}
	return with(chunk, object{"object": "chat.completion", "choices": []object{{"index": 0, "message": message, "finish_reason": reason}}, "usage": usage}), []object{
		with(chunk, object{"choices": []object{{"index": 0, "delta": message}}}),
		with(chunk, object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": reason}}, "usage": usage}),
	}
}
