package dialect

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

func replyOf(contentType, body string) Reply {
	d := Responses.NewDecoder(&capture.Reply{Status: 200, Header: []capture.Header{{Name: "Content-Type", Value: contentType}}}, true)
	d.Feed([]byte(body))
	d.Flush()
	return d.Reply()
}

func TestHistoryOfAReply(t *testing.T) {
	items := []string{
		`{"type":"reasoning","id":"rs_1","encrypted_content":"x"}`,
		`{"type":"message","id":"msg_1","content":[{"type":"output_text","text":"a"}]}`,
		`{"type":"function_call","id":"fc_1","call_id":"c","name":"f","arguments":"{}","status":"completed"}`,
	}
	const want = `[{"type":"message","role":"assistant","content":"a"},{"type":"function_call","call_id":"c","name":"f","arguments":"{}"}]`
	whole, done := `{"status":"completed","output":`+listOf(items)+`}`, ""
	for _, item := range items {
		done += `data: {"type":"response.output_item.done","item":` + item + "}\n\n"
	}
	const end = `data: {"type":"response.completed","response":`
	for name, reply := range map[string]Reply{
		"whole":           replyOf("application/json", whole),
		"items and end":   replyOf("text/event-stream", done+end+whole+"}\n\n"),
		"an end of usage": replyOf("text/event-stream", done+end+`{"status":"completed","output":[]}}`+"\n\n"),
	} {
		if got := string(reply.History()); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestHistoryIsPutOnAndTakenOff(t *testing.T) {
	const turn = `{"instructions":"new", "input":"second","previous_response_id":"recorded"}`
	whole, own, err := WithHistory([]byte(turn), []byte(`{"instructions":"old","input":"first"}`), []byte(`[{"role":"assistant","content":"a"}]`))
	const want = `{"instructions":"new", "input":[{"role":"user","content":"first","type":"message"},{"role":"assistant","content":"a"},{"role":"user","content":"second","type":"message"}]}`
	if string(whole) != want || own != 1 || err != nil {
		t.Fatalf("got %s, %d, %v", whole, own, err)
	}
	if got, adapted, err := Continue(whole, own, Reply{ID: "live"}); string(got) != strings.Replace(turn, "recorded", "live", 1) || adapted || err != nil {
		t.Errorf("got %s, %v, %v", got, adapted, err)
	}
}

func TestOutputsAnswerTheLiveCalls(t *testing.T) {
	call := func(id, name string) string {
		return `{"type":"function_call","call_id":"` + id + `","name":"` + name + `"}`
	}
	output := func(id, text string) string {
		return `{"type":"function_call_output","call_id":"` + id + `","output":"` + text + `"}`
	}
	said := func(text string) string { return `{"type":"message","role":"user","content":"` + text + `"}` }
	whole := `{"input":` + listOf([]string{call("r1", "f"), call("r2", "g"), output("r1", "F"), output("r2", "G")}) + `}`
	for name, c := range map[string]struct {
		live, want []string
		adapted    bool
	}{
		"in another order": {[]string{call("l1", "g"), call("l2", "f")}, []string{output("l2", "F"), output("l1", "G")}, false},
		"other tools":      {[]string{call("l1", "h"), call("l2", "i")}, []string{output("l1", "F"), output("l2", "G")}, false},
		"fewer":            {[]string{call("l1", "g")}, []string{output("l1", "G"), said("F")}, true},
		"none":             {nil, []string{said("F"), said("G")}, true},
		"more":             {[]string{call("l1", "f"), call("l2", "g"), call("l3", "g")}, []string{output("l3", ""), output("l1", "F"), output("l2", "G")}, true},
	} {
		got, adapted, err := Continue([]byte(whole), 2, Reply{ID: "live", Items: c.live})
		if want := `{"input":` + listOf(c.want) + `,"previous_response_id":"live"}`; string(got) != want || adapted != c.adapted || err != nil {
			t.Errorf("%s: got %s, %v, %v\nwant %s", name, got, adapted, err, want)
		}
	}
}

func FuzzStatefulEdits(f *testing.F) {
	f.Add(`{"input":[{"type":"function_call_output","call_id":"c","output":[{"type":"input_text"}]},1],"previous_response_id":"r"}`,
		`{"output":[{"type":"custom_tool_call","call_id":"d"},{"type":"message","content":"a"}]}`, 2)
	f.Add(`{"input":"q"}`, `{"output":[{"x":NaN}]}`, -1)
	f.Fuzz(func(t *testing.T, turn, reply string, own int) {
		live := replyOf("application/json", reply)
		for _, before := range [][]byte{nil, []byte(turn)} {
			whole, _, err := WithHistory([]byte(turn), before, live.History())
			if err != nil {
				return
			}
			previous, _ := StoredState(whole)
			continued, _, err := Continue(whole, own, live)
			if previous != "" || err != nil || !json.Valid(whole) || !json.Valid(continued) {
				t.Fatalf("got %s and %s, %v", whole, continued, err)
			}
		}
	})
}
