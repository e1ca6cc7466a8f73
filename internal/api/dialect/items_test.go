package dialect

import (
	"fmt"
	"strings"
	"testing"
)

func TestItemsOfAgents(t *testing.T) {
	const (
		question = `{"role":"user","content":"q"},`
		answer   = `{"type":"message","role":"assistant","content":"a"},`
	)
	for items, want := range map[string]string{
		`{"type":"additional_tools","role":"developer","tools":[{"name":"f"}]}`:                                                                                      `developer tools [{"name":"f"}]`,
		answer + `{"type":"agent_message","author":"/root","content":[{"type":"input_text","text":"New:"},{"type":"encrypted_content","encrypted_content":"task"}]}`: "assistant text a; user text New: text task",
		`{"type":"custom_tool_call","name":"exec","input":"1+1"},{"type":"custom_tool_call_output","output":"2"}`:                                                    "assistant call exec1+1; tool text 2",
		question + `{"type":"web_search_call"},` + answer + `{"type":"novel"}`:                                                                                       `user text q; assistant item {"type":"web_search_call"} text a; user item {"type":"novel"}`,
		`{"type":"computer_call_output","output":"data:image/png;base64,AA"}`:                                                                                        `tool other {"type":"computer_call_output","output":"data:image/png;base64,AA"}`,
	} {
		r, err := Responses.ReadRequest("", []byte(`{"input":[`+items+`]}`))
		var turns []string
		for _, turn := range r.Turns {
			text := turn.Role
			for _, p := range turn.Parts {
				text += fmt.Sprintf(" %s %s%s", p.Kind, p.Name, p.Text)
			}
			turns = append(turns, text)
		}
		if got := strings.Join(turns, "; "); err != nil || got != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", items, got, err, want)
		}
	}
}

func TestSaltLeavesAnItemOfToolsWhole(t *testing.T) {
	const tools = `{"input":[{"type":"additional_tools","tools":[{"name":"f"}]},`
	body, done := Responses.Salt([]byte(tools+`{"role":"user","content":"q"}]}`), Salt{Tag: "1 "})
	if string(body) != tools+`{"role":"user","content":"1 q"}]}` || !done.Tools || !done.Covered {
		t.Errorf("got %s, %+v", body, done)
	}
}
