package datasets

import (
	"encoding/json"
	"errors"
	"testing"
	"time"
)

func TestKinds(t *testing.T) {
	const weather = `{"name":"weather","parameters":{"z":1.0,"a":"é"}}`
	tools := json.RawMessage(`[{"type":"function","function":` + weather + `}]`)
	for _, c := range []struct {
		name, kind, text string
		options          Options
		want             []Sample
		skipped          map[string]int
	}{{
		name: "ShareGPT keeps its turns as they are", kind: "sharegpt",
		text: `[{"id":"a_1","conversations":[{"from":"gpt","value":"Go on."},{"from":"human","value":" Hi \u00e9\ud83d\ude00\n"},{"from":"Bing","value":null}]},
			{"id":"b","conversations":[{"from":"gpt","value":"Alone."}]}, {"conversations":[]}, {"conversations":null},
			{"conversations":[{"from":"human","value":" "}]},
			{"conversations":[{"from":"human","value":"x"},{"from":"narrator","value":"y"}]},
			{"conversations":[{"from":"human","value":"x"}],"video":"a.mp4"},
			{"id":7,"system":"Be brief.","conversations":[{"from":"human","value":"x"}],"video":""}]`,
		want: []Sample{
			{ID: "a_1", Turns: []Turn{assistant("Go on."), user(" Hi é😀\n"), assistant("")}},
			{Row: 7, ID: "7", System: "Be brief.", Turns: []Turn{user("x")}},
		},
		skipped: map[string]int{"no user turn": 3, "empty prompt": 1, "unknown role": 1, "video in a conversation": 1},
	}, {
		name: "tools as LLaMA-Factory writes them", kind: "sharegpt",
		text: `{"conversations":[{"from":"human","value":"Rain?"},{"from":"function_call","value":"{\"name\":\"weather\",\"arguments\":{\"z\":1}}"},
			{"from":"observation","value":"dry"}],"tools":"[{\"name\":\"weather\",\"parameters\":{\"z\":1.0,\"a\":\"é\"}}]"}`,
		want: []Sample{{Tools: tools, Turns: []Turn{
			user("Rain?"),
			{Role: Assistant, Text: `{"name":"weather","arguments":{"z":1}}`, TextIsCalls: true, ToolCalls: []ToolCall{{"call00001", "weather", `{"z":1}`}}},
			{Role: Tool, Text: "dry", ToolCallID: "call00001"},
		}}},
	}, {
		name: "tools and parts as OpenAI writes them", kind: "sharegpt",
		text: `{"messages":[{"role":"developer","content":"Be brief."},
			{"role":"user","content":[{"type":"text","text":"Rain"},{"type":"image_url","image_url":{"url":"https://example.com/a.png"}},{"type":"text","text":"here?"}]},
			{"role":"assistant","tool_calls":[{"id":"c1","type":"function","function":{"name":"weather","arguments":"{\"z\": 1}"}}]},
			{"role":"tool","tool_call_id":"c1","content":"dry"}],"tools":` + string(tools) + `}
			{"messages":[{"role":"user","content":[{"type":"file"}]}]}`,
		want: []Sample{{Tools: tools, Turns: []Turn{
			{Role: System, Text: "Be brief."},
			user("Rain\nhere?", &Media{URL: "https://example.com/a.png"}),
			{Role: Assistant, ToolCalls: []ToolCall{{"c1", "weather", `{"z": 1}`}}},
			{Role: Tool, Text: "dry", ToolCallID: "c1"},
		}}},
		skipped: map[string]int{"content other than text, images and audio": 1},
	}, {
		name: "VisionArena-Chat", kind: "vision-arena",
		text: `{"conversation_id":"c","conversation":[[{"role":"user","content":"a"}],[{"role":"assistant","content":"b"}],[{"content":"c"}]],"images":[]}`,
		want: []Sample{{ID: "c", Turns: []Turn{user("a"), assistant("b"), user("c")}}},
	}, {
		name: "MT-bench", kind: "mt-bench",
		text: `{"question_id":81,"turns":["One.","Two."]}`,
		want: []Sample{{ID: "81", Turns: []Turn{user("One."), user("Two.")}}},
	}, {
		name: "Alpaca", kind: "alpaca",
		text: `[{"instruction":"Add.","input":"1 2","output":"3"},{"instruction":"Sing.","input":""}]`,
		want: []Sample{{Turns: []Turn{user("Add.\n\n1 2"), assistant("3")}}, {Row: 1, Turns: []Turn{user("Sing.")}}},
	}, {
		name: "custom", kind: "custom",
		text:    `{"prompt":"a","output_tokens":12,"audio":null} {"prompt":null} {"prompt":42,"max_tokens":7.0} {"prompt":[{"role":"user","content":"b"}]}`,
		want:    []Sample{{Turns: []Turn{user("a")}, OutputTokens: 12}, {Row: 2, Turns: []Turn{user("42")}, OutputTokens: 7}, {Row: 3, Turns: []Turn{user("b")}}},
		skipped: map[string]int{"empty prompt": 1},
	}, {
		name: "an array of strings", kind: "custom",
		text: `["a", "b"]`,
		want: []Sample{{Turns: []Turn{user("a")}}, {Row: 1, Turns: []Turn{user("b")}}},
	}, {
		name: "a prompt field overrules recognition", kind: "custom", options: Options{PromptField: "input"},
		text: `{"instruction":"Add.","input":"1 2"}`,
		want: []Sample{{Turns: []Turn{user("1 2")}}},
	}, {
		name: "a batch body keeps its bytes", kind: "openai-batch",
		text: `{"custom_id":"r1","method":"POST","url":"/v1/embeddings","body":{"z": 1.0,  "input":"\u00e9"}}
			{"method":"GET","url":"/v1/models","body":{}}`,
		want:    []Sample{{ID: "r1", Path: "/v1/embeddings", Body: json.RawMessage(`{"z": 1.0,  "input":"\u00e9"}`)}},
		skipped: map[string]int{"not a POST request": 1},
	}, {
		name: "Mooncake", kind: "mooncake",
		text: `{"timestamp":1000,"input_length":513,"output_length":5,"hash_ids":[0,18446744073709551615]}
			{"timestamp":2500,"input_length":9,"output_length":1,"hash_ids":[3.0]}`,
		want: []Sample{
			{InputTokens: 513, OutputTokens: 5, HashIDs: []int64{0, -1}, BlockSize: 512},
			{Row: 1, At: 1500 * time.Millisecond, InputTokens: 9, OutputTokens: 1, HashIDs: []int64{3}, BlockSize: 512},
		},
	}, {
		name: "Bailian", kind: "bailian",
		text: `{"chat_id":4,"parent_chat_id":-1,"timestamp":0.206,"input_length":17,"output_length":5,"hash_ids":[1,2]}
			{"chat_id":9,"parent_chat_id":4,"timestamp":44.073,"input_length":16,"output_length":1,"hash_ids":[1]}`,
		want: []Sample{
			{ID: "4", InputTokens: 17, OutputTokens: 5, HashIDs: []int64{1, 2}, BlockSize: 16},
			{Row: 1, ID: "9", Parent: "4", At: 43867 * time.Millisecond, InputTokens: 16, OutputTokens: 1, HashIDs: []int64{1}, BlockSize: 16},
		},
	}, {
		name: "a format overrules recognition", kind: "bailian", options: Options{Format: "Bailian"},
		text: `{"timestamp":3,"input_length":17,"output_length":5,"hash_ids":[1,2]}`,
		want: []Sample{{InputTokens: 17, OutputTokens: 5, HashIDs: []int64{1, 2}, BlockSize: 16}},
	}, {
		name: "Azure's spellings of time", kind: "azure",
		text: "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\r\n2024-05-10 00:00:00.5000000,0,1,2\r\n2024-05-10 02:00:01+02:00,3,1,2\r\n2024-05-10T00:00:02.269Z,0,1,2",
		want: []Sample{
			{InputTokens: 1, OutputTokens: 2},
			{Row: 1, At: 500 * time.Millisecond, NumImages: 3, InputTokens: 1, OutputTokens: 2},
			{Row: 2, At: 1769 * time.Millisecond, InputTokens: 1, OutputTokens: 2},
		},
	}, {
		name: "BurstGPT with sessions and failures", kind: "burstgpt",
		text: "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens\n1,,1,GPT-4,8,0\n5,s,1,GPT-4,8,2\n6,,1,ChatGPT,3,4\n9,s,1,GPT-4,20,2\n",
		want: []Sample{
			{Row: 1, ID: "1", Model: "GPT-4", InputTokens: 8, OutputTokens: 2},
			{Row: 2, At: time.Second, Model: "ChatGPT", InputTokens: 3, OutputTokens: 4},
			{Row: 3, ID: "3", Parent: "1", At: 4 * time.Second, Model: "GPT-4", InputTokens: 20, OutputTokens: 2},
		},
		skipped: map[string]int{"no output tokens": 1},
	}} {
		t.Run(c.name, func(t *testing.T) {
			d := open(t, writeRows(t, c.text), c.options)
			equal(t, d.Kind(), c.kind)
			equal(t, d.Timed(), c.want[0].InputTokens > 0)
			if c.skipped == nil {
				c.skipped = map[string]int{}
			}
			for range 2 {
				equal(t, all(t, d), c.want)
				equal(t, d.Skipped(), c.skipped)
			}
			ix, err := d.Index()
			check(t, err)
			for _, want := range c.want {
				got, err := ix.Sample(want.Row)
				check(t, err)
				equal(t, got, want)
			}
		})
	}
}

func TestBadRowsNameTheirLine(t *testing.T) {
	const good = `{"prompt":"a"}` + "\n"
	for text, want := range map[string]string{
		"":                             "rows has no rows",
		"[]":                           "rows has no rows",
		"prompt\n":                     "rows has no rows",
		`{"prompt":""} {"prompt":" "}`: "no usable row (empty prompt: 2); the first is ",
		good + `{"text":"b"}`:          `rows:2: no "prompt" field (found "text"); name the prompt's field with --prompt-field`,
		good + "\n" + `{"prompt":"b` + "\n" + good: "rows:3: not valid JSON",
		good + `{"prompt":"b"`:                     "rows:2: not valid JSON: unexpected end",
		good + "prompt\n":                          "rows:2: not valid JSON: a row must be an object",
		good + "{\"prompt\":\"caf\xe9\"}":          "rows:2: the text is not UTF-8",
		"[" + good + ",{\n\"prompt\":\n oops}]":    "rows:4: not valid JSON",
		"[" + good + good + "]":                    "rows:2: not valid JSON: a comma or ]",
		"[" + good + ",":                           "rows:2: the file ends before its array is closed",
		"[" + good + "]\n[]":                       "rows:3: more follows the array",
		`{"prompt":[1,2]}`:                         "rows:1: \"prompt\" is a list of token ids",
		`{"prompt":"a","output_tokens":-1}`:        `rows:1: "output_tokens" is "-1"`,
		`{"conversations":"hi"}`:                   `rows:1: "conversations" is not a list`,
		`{"messages":[{"role":"user"}]}`:           `rows:1: turn 1: a message needs`,
		`{"url":"//example.com/v1","body":{}}`:     `rows:1: "url" is "//example.com/v1"; it must be a path`,
		`{"url":"/v1 HTTP/1.1\r\n","body":{}}`:     `it must be a path`,
		`{"url":"/v1/completions","body":"x"}`:     `rows:1: "body" is not a valid JSON object`,
		"title\nprompt\na\n\"b\nc\n":               "rows:4: extraneous or missing \"",
		"prompt\na\nb, c\n":                        "rows:3: the row has 2 fields and the header 1",
		"prompt\ncaf\xe9\n":                        "rows:2: the text is not UTF-8",
		"prompt;output_tokens\na;1.200\n":          `rows:2: "output_tokens" is "1.200"`,
		"version https://git-lfs.github.com/spec":  "is a Git LFS pointer",
		"PAR1 and no more":                         "rows: reading Parquet",

		"TIMESTAMP,ContextTokens,GeneratedTokens\n01/02/2024 10:00:00,1,1":     "rows:2: \"TIMESTAMP\" is \"01/02/2024 10:00:00\"; write it with the year first",
		`{"timestamp":1e300,"input_length":1,"output_length":1}`:               "number of milliseconds",
		`{"timestamp":0,"input_length":1e12,"output_length":1}`:                "from 0 to 16777216",
		`{"timestamp":0,"input_length":32,"output_length":1,"hash_ids":[1,2]}`: "2 hash ids are too many for 32 tokens in blocks of 512",
	} {
		failsWith(t, readError(t, writeRows(t, text), Options{}), want)
	}
}

func TestUnknownKind(t *testing.T) {
	for _, text := range []string{`{"riddle":"a"}`, "riddle,answer\na,b\n", pngOf(1)} {
		if err := readError(t, writeRows(t, text), Options{}); !errors.Is(err, errUnknownKind) {
			t.Errorf("%q: got %v, want errUnknownKind", text, err)
		}
	}
	rows := writeRows(t, "TIMESTAMP,ContextTokens\n2024-01-01 00:00:00,1\n")
	failsWith(t, readError(t, rows, Options{Format: "sonnet"}), `unknown format "sonnet"`, "sharegpt, mt-bench")
	failsWith(t, readError(t, rows, Options{Format: "random"}), "reads no file")
	failsWith(t, readError(t, rows, Options{Format: "azure"}), `rows:1: no "GeneratedTokens" field`)
	failsWith(t, readError(t, rows, Options{PromptField: "text"}), `rows:1: no "text" field (found "TIMESTAMP", "ContextTokens")`)
}
