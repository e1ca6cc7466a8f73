package trace

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// dialogue gives the messages of a chat request as "role:text|role:text".
func dialogue(r *Request) string {
	var turns []string
	for _, m := range gjson.Get(textOf(r), "messages").Array() {
		turns = append(turns, m.Get("role").Str+":"+m.Get("content").Str+m.Get("tool_calls.0.function.name").Str)
	}
	return strings.Join(turns, "|")
}

func capOf(r *Request) int { return int(gjson.Get(textOf(r), "max_tokens").Int()) }

func shareGPT(turns ...string) string {
	for i, turn := range turns {
		from, value, _ := strings.Cut(turn, ":")
		turns[i] = fmt.Sprintf(`{"from":%q,"value":%q}`, from, value)
	}
	return `{"conversations":[` + strings.Join(turns, ",") + `]}`
}

func TestRowsAreReadByRole(t *testing.T) {
	path := file(t, "chats.jsonl",
		shareGPT("system:s", "gpt:left over", "human:a", "gpt:b", "human:c"),
		shareGPT("gpt:alone"),
		shareGPT("human:d", `function_call:{"name":"f"}`, "observation:e", "gpt:g", "human:h"),
		shareGPT("human:i", "human:j"),
	)
	trace := open(t, Options{}, path)
	equal(t, column(trace, dialogue), []string{"system:s|user:a", "user:d", "user:i"})
	equal(t, trace.Sources()[0].Kind, "sharegpt")
	equal(t, trace.Sources()[0].Skipped, map[string]int{"no user turn": 1})
	equal(t, trace.Span(), 0)
	equal(t, trace.NeedsModel(), true)

	trace = open(t, Options{EveryTurn: true}, path)
	equal(t, column(trace, dialogue), []string{
		"system:s|user:a", "system:s|user:a|assistant:b|user:c",
		"user:d", "user:d|assistant:f|tool:e|assistant:g|user:h",
		"user:i", "user:i|assistant:|user:j",
	})
	equal(t, ids(trace), []string{"0", "0.2", "2", "2.2", "3", "3.2"})
	equal(t, links(trace), []string{"-", "0 0s 2", "-", "2 0s 0", "-", "3 0s 1"})
	warns(t, open(t, Options{Unlinked: true}, saved(t, trace, "t.jsonl")), "without --conversations")
}

func TestOutputLengths(t *testing.T) {
	custom := file(t, "rows.jsonl", `{"prompt":"a","output_tokens":9}`, `{"prompt":"b"}`)
	outputs := func(r *Request) int { return r.Output.Tokens }
	equal(t, column(open(t, Options{}, custom), capOf), []int{9, 256})
	equal(t, column(open(t, Options{}, custom), outputs), []int{9, 0})
	equal(t, column(open(t, Options{OutputLen: 5}, custom), capOf), []int{5, 5})
	equal(t, column(open(t, Options{Backend: "openai-embeddings"}, custom), outputs), []int{0, 0})

	r := all(open(t, Options{}, file(t, "chat.jsonl", shareGPT("human:a", "gpt:"+strings.Repeat(" the", 40)))))[0]
	equal(t, r.Output, capture.Count{Tokens: 40, Source: capture.Estimated})
	equal(t, capOf(r), 40)
}

func TestABatchFileIsSentAsItIs(t *testing.T) {
	const body = `{"model": "m", "input": "one two"}`
	path := file(t, "batch.jsonl", `{"custom_id":"a","method":"POST","url":"/v1/embeddings","body":`+body+`}`)
	r := all(open(t, Options{}, path))[0]
	equal(t, []string{r.Target, textOf(r)}, []string{"/v1/embeddings", body})
	equal(t, r.NeedsModel, false)
	_, err := Open(t.Context(), []string{path}, Options{OutputLen: 4})
	failsWith(t, err, "row 1: it spells out a request")
}

func TestOversampling(t *testing.T) {
	path := file(t, "mt.jsonl", `{"question_id":1,"turns":["a","b"]}`, `{"question_id":2,"turns":["c"]}`, `{"question_id":3,"turns":["d","e"]}`)
	trace := open(t, Options{NumPrompts: 3000}, path)
	prompts := column(trace, promptOf)
	equal(t, prompts[:3], []string{"a", "c", "d"})
	equal(t, []int{len(prompts), trace.Repeats(), len(slices.Compact(slices.Sorted(slices.Values(ids(trace)))))}, []int{3000, 2997, 3000})
	for _, prompt := range prompts[:3] {
		if n := strings.Count(strings.Join(prompts, ""), prompt); n < 900 || n > 1100 {
			t.Errorf("%q is %d of 3,000 draws from three", prompt, n)
		}
	}
	warns(t, trace, "Repeats make up 2,997 of the 3,000 requests")
	equal(t, open(t, Options{NumPrompts: 3000}, path).Fingerprint(), trace.Fingerprint())
	equal(t, open(t, Options{}, saved(t, trace, "t.gz")).Fingerprint(), trace.Fingerprint())
	if open(t, Options{NumPrompts: 3000, Seed: 1}, path).Fingerprint() == trace.Fingerprint() {
		t.Error("another seed drew the same")
	}

	equal(t, ids(open(t, Options{NumPrompts: 2}, path)), []string{"0", "1"})
	short := open(t, Options{NumPrompts: 9, NoOversample: true}, path)
	equal(t, short.Len(), 3)
	warns(t, short, "only 3 requests of the 9")
	_, err := Open(t.Context(), []string{path}, Options{NumPrompts: 1e9})
	failsWith(t, err, "more than 100 million repeats")

	turns := all(open(t, Options{NumPrompts: 101, EveryTurn: true}, path))
	equal(t, len(turns), 101)
	for i, r := range turns {
		if strings.Contains(dialogue(r), "|") && r.Parent != turns[i-1].ID {
			t.Errorf("%s follows %q, want %s", r.ID, r.Parent, turns[i-1].ID)
		}
	}
}

func TestABrokenRowStopsEverything(t *testing.T) {
	_, err := Open(t.Context(), []string{file(t, "rows.jsonl", `{"prompt":"a"}`, `{"prompt":"b"}`, `{"prompt":`)}, Options{})
	failsWith(t, err, "rows.jsonl:3")
	_, err = Open(t.Context(), []string{file(t, "rows.jsonl", `{"prompt":"a"}`)}, Options{Backend: "openai-audio"})
	failsWith(t, err, "rows.jsonl: row 1: it has no audio")
}

func TestEqualHashIDsGiveEqualText(t *testing.T) {
	path := file(t, "mooncake.jsonl",
		`{"timestamp":2500,"input_length":1100,"output_length":7,"hash_ids":[1,4,5]}`,
		`{"timestamp":1000,"input_length":1030,"output_length":8,"hash_ids":[1,2,3]}`,
		`{"timestamp":3000,"input_length":600,"output_length":9,"hash_ids":[2,1]}`,
	)
	words := func(r *Request) []string { return strings.Fields(promptOf(r)) }
	trace := open(t, Options{}, path)
	got := column(trace, words)
	equal(t, times(trace), []time.Duration{0, 1500 * ms, 2000 * ms})
	equal(t, column(trace, capOf), []int{8, 7, 9})
	equal(t, []int{len(got[0]), len(got[1]), len(got[2])}, []int{1030, 1100, 600})
	equal(t, got[1][:512], got[0][:512])
	equal(t, got[2], slices.Concat(got[0][512:1024], got[0][:88]))
	if slices.Equal(got[0][512:520], got[1][512:520]) {
		t.Error("different ids gave the same text")
	}
	// Only a leading run is a shared prefix.
	equal(t, must(trace.CachedShare(t.Context())), math.Round(512.0/2730*1e6)/1e6)

	fitted := open(t, Options{MaxInputLen: 700}, saved(t, trace, "t.jsonl"))
	equal(t, column(fitted, words), [][]string{got[0][:700], got[1][:700], got[2]})
	equal(t, column(fitted, func(r *Request) int { return r.Input.Tokens }), []int{700, 700, 600})
	warns(t, fitted, "shortened 2 prompts, by 730 tokens")
}

func TestPromptsOfOnlyLengthsShareNothing(t *testing.T) {
	path := file(t, "burst.csv", "Timestamp,Session ID,Model,Request tokens,Response tokens",
		"5,s,GPT-4,30,2", "7,,ChatGPT,30,2", "9,s,GPT-4,30,2")
	trace := open(t, Options{Select: capture.Query{Model: "GPT-4"}}, path)
	prompts := column(trace, promptOf)
	if prompts[0][:30] == prompts[1][:30] {
		t.Errorf("both begin %q", prompts[0][:30])
	}
	equal(t, links(trace), []string{"-", "0 4s 0"})
	equal(t, must(trace.CachedShare(t.Context())), 0)
}

func TestLongRealPromptsAreLeftOut(t *testing.T) {
	path := file(t, "rows.jsonl", `{"prompt":"`+strings.Repeat("long ", 100)+`"}`, `{"prompt":"a"}`, `{"prompt":"b"}`)
	trace := open(t, Options{MaxInputLen: 50, NumPrompts: 2}, path)
	equal(t, column(trace, promptOf), []string{"a", "b"})
	warns(t, trace, "longer than --max-input-len: 1")
}

func TestFillerHasItsLengthInRealTokens(t *testing.T) {
	for _, model := range []string{"qwen3", "llama2"} {
		dir := testenv.Tokenizer(t, model)
		filled := open(t, Options{Tokenizer: dir, NumPrompts: 5}, testenv.Data(t, "traces/bailian/qwen_traceA_subsample_head37.jsonl"))
		rows := column(filled, func(r *Request) string { return fmt.Sprintf(`{"prompt":%q}`, promptOf(r)) })
		inputs := func(r *Request) int { return r.Input.Tokens }
		equal(t, column(open(t, Options{Tokenizer: dir}, file(t, "rows.jsonl", rows...)), inputs), column(filled, inputs))
	}
}

func TestMediaRowsKeepTheirMedia(t *testing.T) {
	clips := open(t, Options{NumPrompts: 2000}, testenv.Data(t, "made/ami-like.parquet"))
	r := all(clips)[1]
	equal(t, []string{r.Target, r.Reference}, []string{"/v1/audio/transcriptions", "OKAY LET'S START"})
	equal(t, r.Audio, 22251*time.Second/16000)
	const clipsInBase64, line = 1339928 * 4 / 3, 400
	if size := len(written(t, clips)); size > clipsInBase64+2000*line {
		t.Errorf("2,000 requests of 12 clips take %d bytes", size)
	}

	pictures := all(open(t, Options{}, testenv.Data(t, "made/onevision-like.parquet")))
	content := gjson.Get(textOf(pictures[3]), "messages.0.content")
	equal(t, []string{content.Get("0.text").Str, content.Get("1.image_url.url").Str[:22]}, []string{"Count the shapes.", "data:image/png;base64,"})
}

func TestTwoFilesOfOnlyLengthsShareNothing(t *testing.T) {
	const header = "TIMESTAMP,ContextTokens,GeneratedTokens"
	code := file(t, "code.csv", header, "2023-11-16 18:00:00,1000,5", "2023-11-16 18:00:01,1000,5")
	chat := file(t, "chat.csv", header, "2023-11-16 18:00:00,900,5", "2023-11-16 18:00:02,1000,5")
	equal(t, must(open(t, Options{}, code, chat).CachedShare(t.Context())), 0)
}

func TestRepeatsOfRepeatsHaveIDsOfTheirOwn(t *testing.T) {
	once := saved(t, open(t, Options{NumPrompts: 2}, file(t, "one.jsonl", `{"prompt":"a"}`)), "once.jsonl")
	list := ids(open(t, Options{NumPrompts: 20}, once))
	slices.Sort(list)
	equal(t, len(slices.Compact(list)), 20)
}

func TestToolsCountTowardsThePrompt(t *testing.T) {
	tools := `"tools":[{"type":"function","function":{"name":"f","description":"` + strings.Repeat("word ", 100) + `"}}]`
	const messages = `"messages":[{"role":"user","content":"hi"}]`
	for _, row := range []string{`{` + messages + `,` + tools + `}`, `{"url":"` + chatPath + `","body":{` + messages + `,` + tools + `}}`} {
		if r := all(open(t, Options{}, file(t, "row.jsonl", row)))[0]; r.Input.Tokens < 100 {
			t.Errorf("%.20s counts as %d tokens, with 100 words in its tools", row, r.Input.Tokens)
		}
	}
}
