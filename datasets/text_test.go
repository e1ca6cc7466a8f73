package datasets

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
)

// said writes a sample as "user: a | assistant: b", with > before its first turn after a history.
func said(s Sample) string {
	var turns []string
	if s.System != "" {
		turns = append(turns, "System: "+s.System)
	}
	for i, t := range s.Turns {
		text := fmt.Sprintf("%s: %s", t.Role, t.Text)
		if i > 0 && i == s.History {
			text = ">" + text
		}
		if t.Reasoning != "" {
			text += "(" + t.Reasoning + ")"
		}
		for _, call := range t.ToolCalls {
			text += fmt.Sprint(call)
		}
		turns = append(turns, text+t.ToolCallID+strings.Repeat("[image]", len(t.Images)))
	}
	if s.Tools != nil {
		turns = append(turns, string(s.Tools))
	}
	return strings.Join(turns, " | ")
}

func writeNamed(t testing.TB, name, text string) string {
	return filepath.Join(files{name: text, "1.png": pngOf(1)}.write(t), name)
}

func TestTextSets(t *testing.T) {
	const two = "user: a | assistant: b | user: c | assistant: d"
	const past = "user: a | assistant: b | >user: c"
	for _, c := range []struct{ name, text, want string }{
		{"swift", `{"conversation":[{"human":"a","assistant":"b"},{"human":"c","assistant":"d"}]}`, two},
		{"xtuner", `[{"conversation":[{"system":"s","input":"a","output":"b"},{"input":"c","output":"d"}]}]`, "system: s | " + two},
		{"replies", `{"conversation":[{"user":"a","reply":"b"},{"human":"c","chatbot":"d"}]}`, two},
		{"lima", `{"conversations":["a","b","c","d"]}`, two},
		{"ultrachat", `{"data":["a","b","c","d"]}`, two},
		{"tuples", `{"conversation":[["a","b"],["c","d"]]}`, two},
		{"turns", `{"turns":[["a","b"],["c","d"]]}`, two},
		{"lists", `[["a","b","c","d"]]`, two},
		{"list-a-line", `[{"role":"user","content":"a"}]` + "\n" + `[{"role":"user","content":"b"}]`, "user: a\nuser: b"},
		{"speakers", `{"dialog":[{"speaker":"Human","utterance":"a"},{"speaker":"AI","utterance":"b"}]}`, "user: a | assistant: b"},
		{"preferred", `{"chosen_messages":[{"role":"user","content":"a"}],"rejected_messages":[{"role":"user","content":"b"}]}`, "user: a"},
		{"blank-column", `{"messages":[{"role":"user","value":"","content":"a"}]}`, "user: a"},
		{"gemini", `{"systemInstruction":{"parts":[{"text":"s"}]},"contents":[{"role":"user","parts":[{"text":"a"}]},{"role":"model","parts":[{"text":"r","thought":true},{"text":"b"}]}]}`,
			"System: s | user: a | assistant: b(r)"},
		{"values", `{"messages":[{"role":"system","content":[{"type":"text","value":"s"}]},{"role":"user","content":[{"type":"text","text":null,"content":"a"},{"type":"image_url","value":"1.png"}]},
			{"role":"assistant","content":[{"type":"reasoning","value":"r"},{"type":"tool_call","value":"{\"name\":\"f\",\"arguments\":{\"x\":1}}"}]}]}`,
			`system: s | user: a[image] | assistant: (r){call00001 f {"x":1}}`},
		{"reasoning", `{"messages":[{"role":"user","content":"a"},{"role":"assistant","reasoning_content":"r","content":"b"},{"role":"assistant","thinking":"only","content":""}]}`,
			"user: a | assistant: b(r) | assistant: only"},
		{"anthropic", `{"messages":[{"role":"user","content":"a"},{"role":"assistant","content":[{"type":"tool_use","id":"t","name":"f","input":{"x":1}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"t","content":"dry"}]}]}`, `user: a | assistant: {t f {"x":1}} | tool: dryt`},
		{"functions", `{"messages":[{"role":"user","content":"a"},{"role":"assistant","function_call":{"name":"w","arguments":"{}"}},{"role":"function","name":"w","content":{"sky":1}}],"functions":[{"name":"w"}]}`,
			`user: a | assistant: {call00001 w {}} | tool: {"sky":1}call00001 | [{"type":"function","function":{"name":"w"}}]`},
		{"history", `{"instruction":"c","input":"","output":"d","history":[["a","b"]]}`, past + " | assistant: d"},
		{"history.csv", "query,response,history\nc,d,\"[[\"\"a\"\",\"\"b\"\"]]\"\ne,f,[]\n", past + "\nuser: e"},
		{"input-alone", `{"instruction":"","input":"a","output":["b","worse"]}`, "user: a | assistant: b"},
		{"instances", `{"instruction":"a","instances":[{"input":"x","output":"b"}]}`, "user: a\n\nx | assistant: b"},
		{"question", `{"Question":"a","answer":"b"}`, "user: a"},
		{"evals", `{"input":[{"role":"system","content":"s"},{"role":"user","content":"a"}],"ideal":"b"}`, "system: s | user: a"},
		{"titled.csv", "My questions\nid;problem\n1;a\n2;text\n", "user: a\nuser: text"},
		{"titled-text.csv", "Text\nprompt,id\na,1\n", "user: a"},
		{"metadata.csv", "file_name,text\n1.png,a red square\n", "user: a red square[image]"},
		{"strings.jsonl", "\"a\"\n\"b\"\n", "user: a\nuser: b"},
		{"prompts.txt", "\ufeff[INST] a, \"b\r\n\r\n c\ntext\n", "user: [INST] a, \"b\nuser:  c\nuser: text"},
		{"commas.txt", "Read this, question, answer.\nb\n", "user: Read this, question, answer.\nuser: b"},
		{"table.txt", "id\tprompt\n1\ta\n", "user: a"},
		{"json.txt", `{"prompt":"a"}`, "user: a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := open(t, writeNamed(t, c.name, c.text), Options{})
			ix, err := d.Index()
			check(t, err)
			var got []string
			for _, s := range all(t, d) {
				got = append(got, said(s))
				again, err := ix.Sample(s.Row)
				check(t, err)
				equal(t, again, s)
				if c.name != "anthropic" {
					equal(t, ix.Turns(s.Row), len(s.Turns))
				}
			}
			equal(t, strings.Join(got, "\n"), c.want)
			equal(t, d.Warnings(), nil)
		})
	}
}

func TestTextErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"two", `{"question":"a","text":"b"}`, `it could be "question" or "text"`},
		{"two.csv", "question,text\na,b\n", `it could be "question" or "text"`},
		{"cell.csv", "id,kind\n1,question\n2,answer\n", `(found "id", "kind")`},
		{"flat", `[{"role":"user","content":"a"}]`, "each row is a single message"},
		{"clip", `{"recorded_as":"a.wav","text":"a"}`, `"recorded_as" names a clip`},
		{"wrapped", `{"version":1,"data":[{"question":"a","answer":"b"}]}`, `those inside "data"`},
		{"part", `{"messages":[{"role":"user","content":[{"type":"text","body":"a"}]}]}`, `no "text" field (found "type", "body")`},
		{"message", `{"messages":[{"role":"user","body":"a"}]}`, `no "content" field (found "role", "body")`},
		{"call", `{"messages":[{"role":"user","content":"a"},{"role":"assistant","tool_calls":[{"tool":"f"}]}]}`, "a tool call without a name"},
		{"python.csv", "messages\n\"[{'role': 'user'}]\"\n", "not as Python prints it"},
		{"history", `{"instruction":"","history":[["a","b"]]}`, "empty prompt"},
		{"table.txt", "id\tbody\n1\ta\n", `(found "id", "body")`},
		{"latin.txt", "a\ncaf\xe9\n", "latin.txt:2: the text is not UTF-8"},
	} {
		failsWith(t, readError(t, writeNamed(t, c.name, c.text), Options{}), c.want)
	}
	// bench tries this format first, and must not take Alpaca's input for the prompt.
	failsWith(t, readError(t, writeRows(t, `{"instruction":"a","input":"b"}`), Options{Format: "custom"}), `no "prompt" field`)
}

func TestUnusedTextColumnsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"question":"a","context":"b","choices":["c"],"passage":""}`: `The rows' "context" and "choices" are not used.`,
		`{"instruction":"a","input":"b","context":"c"}`:               `"context" is not used`,
		`{"prompt":"a","history":"long ago"}`:                         `"history" is not used`,
		`{"prompt":"a","picture":"1.png"}`:                            `"picture" is not used`,
		`{"instruction":"a","output_tokens":5}`:                       `"output_tokens" is not used`,
	} {
		if got := open(t, writeRows(t, text), Options{}).Warnings(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: got %q, want one with %s", text, got, want)
		}
	}
}

func TestEveryLineIsAPrompt(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	words := []string{"a", ",", ";", `"`, "[x]", "{y}", " ", "é", "text", "|"}
	for range 200 {
		lines := make([]string, 1+random.IntN(5))
		for i := range lines {
			for range random.IntN(6) {
				lines[i] += words[random.IntN(len(words))]
			}
			lines[i] += "z?"
		}
		equal(t, prompts(all(t, open(t, writeNamed(t, "p.txt", strings.Join(lines, "\n")), Options{}))), lines)
	}
}

func FuzzLines(f *testing.F) {
	f.Add("[INST] a\r\n\nb, question\tc")
	f.Fuzz(func(t *testing.T, text string) {
		_ = readError(t, writeNamed(t, "p.txt", text), Options{}) // any error will do, but no panic
	})
}
