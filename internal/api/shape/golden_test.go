package shape

import (
	"os"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// testdata/shapes-0.2.0.jsonl is never made again. Shapes that different releases took
// under one key are read together, so both the keys and the hashes have to stay.
func TestShapesOfRelease020(t *testing.T) {
	sources := []Source{{
		Request: content.Open(dialect.Chat, nil, []byte(`{"model":"m","max_tokens":9,"tools":[{"type":"function","function":{"name":"look"}}],"messages":[
			{"role":"user","content":"Count the lights in the hall."},
			{"role":"assistant","tool_calls":[{"id":"c1","type":"function","function":{"name":"look","arguments":"{}"}}]},
			{"role":"tool","tool_call_id":"c1","content":"There are four lights in the hall."}]}`)),
		Reply: dialect.Reply{
			HasText: true, Text: "I will ask which of them are dark.", ToolCall: true, Calls: []string{"look", "look"}, CallIDs: []string{"c2", "c3"},
			Arguments: []string{`{}`, `{"task":"Say which of the lights are dark."}`},
		},
	}, {
		Request: content.Open(dialect.Responses, nil, []byte(`{"model":"m","previous_response_id":"resp_1","instructions":"Be brief.","input":"And in the yard?"}`)),
	}}
	data, err := os.ReadFile("testdata/shapes-0.2.0.jsonl")
	golden := strings.Fields(string(data))
	if err != nil || len(golden) != len(sources) {
		t.Fatalf("read %d shapes: %v", len(golden), err)
	}
	for i, want := range golden {
		if got := stored(t, NewTaker([]byte("golden"), nil), sources[i]).JSON(); string(got) != want {
			t.Errorf("took\n%s\nwant\n%s", got, want)
		}
	}
}
