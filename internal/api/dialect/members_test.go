package dialect

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
)

func TestRepliesGiveTheirID(t *testing.T) {
	for _, c := range []struct {
		dialect           *Dialect
		contentType, body string
	}{
		{Chat, jsonBody, `{"choices":[{"message":{"tool_calls":[{"id":"call_1"}]}}],"id":"r-1"}`},
		{Chat, eventStream, sse(`{"id":"","choices":[]}`, `{"id":"r-1","choices":[]}`, `{"id":"r-2","choices":[]}`)},
		{Completions, jsonBody, `{"id":"r-1","choices":[{"text":"a"}]}`},
		{Messages, jsonBody, `{"content":[{"type":"tool_use","id":"toolu_1"}],"id":"r-1"}`},
		{Messages, eventStream, sse(`{"type":"message_start","message":{"id":"r-1"}}`)},
		{Responses, jsonBody, `{"output":[{"id":"msg_1"}],"id":"r-1"}`},
		{Responses, eventStream, sse(`{"type":"response.created","response":{"id":"r-1"}}`)},
		{Responses, eventStream, sse(`{"type":"response.output_text.delta","delta":"a"}`, `{"type":"response.completed","response":{"id":"r-1"}}`)},
		{Embeddings, jsonBody, `{"id":"r-1","data":[{"embedding":[` + strings.Repeat("0.5,", 99) + `1]}]}`},
	} {
		if got := decode(c.dialect, headOf(200, c.contentType), c.body).ID; got != "r-1" {
			t.Errorf("%s gives %q", c.body, got)
		}
	}
}

// FuzzMembers compares with encoding/json.
func FuzzMembers(f *testing.F) {
	for _, body := range []string{
		`{"a":1,"user":"x","b":{"user":"y","c":["}\"",{}]}}`, " {\n\"user\" : [1, 2] ,\"user\":null\n}\n", `{"a":"\\"}`,
		`{}`, `[{"a":1}]`, `{"a`, `{"`, `{"a":`, `{"a":"b`, `{"a":1,}`, `{"a":1,`, ``,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got := map[string]string{}
		Members(body, func(name, value []byte) { got[string(name)] = string(value) })
		edited := SetMembers(body, map[string]string{"user": `"new"`})
		read := func(body []byte) map[string]string {
			var raw map[string]json.RawMessage
			_ = json.Unmarshal(body, &raw)
			members := map[string]string{}
			for name, value := range raw {
				members[name] = string(value)
			}
			return members
		}
		want := read(body)
		for name := range got {
			if strings.ContainsFunc(name, func(c rune) bool { return c == '\\' || c > '~' }) {
				return
			}
		}
		if len(want) == 0 {
			return
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if want["user"] = `"new"`; !maps.Equal(read(edited), want) {
			t.Fatalf("edited to %s", edited)
		}
	})
}
