package datasets

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tokentape/tokentape/internal/skip"
)

// addCalls takes calls as {name, arguments}, bare or under "function". What is
// not a call stays the turn's text.
func (c *conversation) addCalls(t *Turn, calls []value) {
	c.unanswered = nil
	for _, call := range calls {
		function := call
		if call.has("function") {
			function = call.get("function")
		}
		name := function.get("name").label()
		if name == "" {
			continue
		}
		arguments, isText := function.get("arguments").text()
		if !isText {
			data, _ := function.get("arguments").json()
			arguments = string(data)
		}
		c.calls++
		// Mistral's chat templates insist on nine letters or digits.
		id := cmp.Or(call.get("id").label(), fmt.Sprintf("call%05d", c.calls))
		t.ToolCalls = append(t.ToolCalls, ToolCall{ID: id, Name: name, Arguments: cmp.Or(arguments, "{}")})
		c.unanswered = append(c.unanswered, id)
	}
}

// readTools returns tools in the form of OpenAI's chat API.
func readTools(v value) (json.RawMessage, error) {
	v = v.unpacked()
	if v.isEmpty() {
		return nil, nil
	}
	if _, isText := v.text(); isText {
		return nil, skip.For("tools that are not JSON")
	}
	var tools []string
	for _, tool := range v.items() {
		data, err := tool.unpacked().json()
		if err != nil {
			return nil, skip.For("tools that are not JSON")
		}
		if tool.unpacked().has("function") {
			tools = append(tools, string(data))
		} else {
			tools = append(tools, `{"type":"function","function":`+string(data)+`}`)
		}
	}
	if tools == nil {
		return nil, nil
	}
	return json.RawMessage("[" + strings.Join(tools, ",") + "]"), nil
}
