package trace

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/render/export"
)

// plan gives "time in/out" of each request and then its links, by their places in
// the trace: "<" for its parent, "^" for its spawner, "+" for a join.
func plan(trace *Trace) []string {
	order := ids(trace)
	return column(trace, func(r *Request) string {
		lengths := fmt.Sprintf("%v %d/%d", r.At, r.Input.Tokens, r.Output.Tokens)
		line := lengths
		for i, id := range append([]string{r.Parent, r.SpawnedBy}, r.Joins...) {
			if id != "" {
				line += fmt.Sprintf(" %c%d", "<^+"[min(i, 2)], slices.Index(order, id))
			}
		}
		if line != lengths {
			line += " after " + r.Think.String()
		}
		return line
	})
}

// totalsOf gives the kind, and the numbers of requests, sessions, and tokens in and out.
func totalsOf(trace *Trace) string {
	sessions, in, out := map[string]bool{}, 0, 0
	for _, r := range all(trace) {
		sessions[r.Session], in, out = true, in+r.Input.Tokens, out+r.Output.Tokens
	}
	return fmt.Sprint(trace.Sources()[0].Kind, " ", trace.Len(), len(sessions), in, out)
}

func sharedWords(a, b *Request) (n int) {
	x, y := strings.Fields(promptOf(a)), strings.Fields(promptOf(b))
	for n < min(len(x), len(y)) && x[n] == y[n] {
		n++
	}
	return n
}

func form(name string) string { return filepath.Join("testdata", "forms", name) }

func quoted(text string) string { return string(must(json.Marshal(text))) }

func TestPublishedWeka(t *testing.T) {
	large, small := testenv.Data(t, "agents/weka/trace_0291.json"), testenv.Data(t, "agents/weka/trace_0504.json")
	trace := open(t, Options{}, large)
	equal(t, totalsOf(trace), "weka 32 1 2254119 19504")
	for _, want := range []string{
		"19s 18763/300 <0 after 8.98s",
		"19m8.013s 11353/196 ^15 after 47.373s", "19m13.013s 62040/394 <16 after 3.52s", "19m40.553s 11341/213 ^15 after 1m19.913s",
		"20m9s 97317/3035 <15 +20 after 16.147s", "21m9s 100198/298 <27 +28 after 10.94s",
	} {
		if !slices.Contains(plan(trace), want) {
			t.Errorf("no request is %q in %q", want, plan(trace))
		}
	}
	folder := open(t, Options{}, filepath.Dir(large))
	equal(t, totalsOf(folder), "weka 35 2 2287858 19841")
	lines := file(t, "both", string(must(os.ReadFile(large))), string(must(os.ReadFile(small))))
	equal(t, open(t, Options{}, lines).Fingerprint(), folder.Fingerprint())
	for _, both := range []*Trace{folder, open(t, Options{}, large, small)} {
		requests := all(both)
		equal(t, sharedWords(requests[0], requests[1]), 0)
		equal(t, sharedWords(requests[1], requests[2]), 173*64)
	}
}

func TestWekaTimesAndScopes(t *testing.T) {
	session := func(id, scope string, child, grandchild int) string {
		return fmt.Sprintf(`{"id":%q,"block_size":4,"hash_id_scope":%q,"requests":[
			{"t":0,"type":"s","in":9,"out":1,"hash_ids":[1,2],"api_time":1},
			{"t":2,"type":"subagent","requests":[
				{"t":%d,"type":"n","in":10,"out":2,"api_time":1},
				{"t":%d,"type":"subagent","requests":[{"t":%d,"type":"n","in":11,"out":3,"api_time":1}]},
				{"t":%d,"type":"n","in":12,"out":4,"api_time":1}]},
			{"t":3,"type":"subagent","requests":[]},
			{"t":3,"type":"n","in":13,"out":5,"api_time":1},
			{"t":10,"type":"n","in":14,"out":6},
			{"t":20,"type":"n","in":15,"out":7,"api_time":1.4,"think_time":4},
			{"t":21,"type":"n","in":16,"out":8,"think_time":0}]}`, id, scope, child, child+2, grandchild, child+5)
	}
	want := []string{
		"0s 9/1", "2s 10/2 ^0 after 1s", "3s 13/5 <0 after 2s", "4s 11/3 ^1 after 1s", "7s 12/4 <1 +3 after 2s",
		"10s 14/6 <2 +4 after 2s", "20s 15/7 <5 after 4s", "21s 16/8 <6 after 0s",
	}
	equal(t, plan(open(t, Options{}, file(t, "relative", session("a", "local", 0, 0)))), want)
	equal(t, plan(open(t, Options{}, file(t, "absolute", session("a", "local", 2, 4)))), want)
	for scope, shared := range map[string]int{"local": 0, "global": 8} {
		twins := all(open(t, Options{}, file(t, "twins", session("a", scope, 0, 0), session("a", scope, 0, 0))))
		equal(t, sharedWords(twins[0], twins[1]), shared)
		equal(t, []string{twins[0].Session, twins[1].Session}, []string{"a", "a+2"})
	}
}

func TestCopiesOfAWekaSessionShareItsPreambles(t *testing.T) {
	path := file(t, "one", `{"id":"a","block_size":16,"tool_tokens":24,"system_tokens":16,"requests":[
		{"t":0,"in":80,"out":1,"hash_ids":[1,2,3,4,5],"api_time":1},
		{"t":2,"type":"subagent","tool_tokens":16,"requests":[{"t":0,"in":64,"out":2,"hash_ids":[6,7,8,9]}]},
		{"t":3,"in":32,"out":3,"hash_ids":[10,11]}]}`)
	for factor, want := range map[float64][]int{1: {32, 16, 0}, 0.5: {16, 8, 0}} {
		saved := file(t, "saved", written(t, open(t, Options{InputScale: factor}, path)))
		plays := make([][]*Request, 3)
		for _, r := range all(must(open(t, Options{}, saved).Scaled(t.Context(), 2, 0))) {
			plays[r.Output.Tokens-1] = append(plays[r.Output.Tokens-1], r)
		}
		for i, pair := range plays {
			equal(t, sharedWords(pair[0], pair[1]), want[i])
		}
	}
}

func TestPublishedTraceLab(t *testing.T) {
	trace := open(t, Options{}, testenv.Data(t, "agents/tracelab/round_trace.jsonl"))
	equal(t, totalsOf(trace), "tracelab 19 2 514012 11335")
	requests := all(trace)
	i := slices.IndexFunc(requests, func(r *Request) bool { return r.Input.Tokens == 35740 })
	// Its last tool's result came at 40:50.938, and the last output before that at 40:31.647.
	equal(t, []time.Duration{requests[i].At - requests[i-1].At, requests[i].Think}, []time.Duration{30787 * ms, 19291 * ms})
	equal(t, sharedWords(requests[i-1], requests[i]), 29380/16*16)
	// Nothing in the file comes before the two first rounds, which found 27,217 and 6,912 tokens cached.
	if got, want := must(trace.CachedShare(t.Context())), float64(473556-27217-6912)/514012; math.Abs(got-want) > 0.005 {
		t.Errorf("the cached share is %v, want %v", got, want)
	}
}

func TestTraceLabSubAgents(t *testing.T) {
	round := func(session, project string, second, tokens, cached int, tool string) string {
		return fmt.Sprintf(`{"session_id":%q,"project":%q,"input_tokens_total":%d,"prefix_tokens":%d,"output_tokens":1,"timing_events":[`+
			`{"event_type":"tool_result","timestamp":"2026-01-01T00:00:%02dZ"},{"event_type":"text","timestamp":"2026-01-01T00:00:%02dZ"}],"tools":[%s]}`,
			session, project, tokens, cached, second, second+1, tool)
	}
	for _, calls := range [][2]string{
		{`{"tool_name":"Task","emitted_at":"2026-01-01T00:00:01Z","result_at":"2026-01-01T00:00:09Z"}`},
		{`{"tool_name":"spawn_agent","emitted_at":"2026-01-01T00:00:01Z"},{"tool_name":"wait_agent","emitted_at":"2026-01-01T00:00:01Z","result_at":"2026-01-01T00:00:09Z"}`},
	} {
		trace := open(t, Options{}, file(t, "rounds",
			round("root", "p", 9, 100, 40, ""), round("child", "p", 2, 70, 0, ""), round("child", "p", 6, 80, 70, ""),
			round("other", "q", 3, 90, 0, ""), round("root", "p", 0, 64, 0, calls[0])))
		equal(t, plan(trace), []string{"0s 64/1", "2s 70/1 ^0 after 1s", "3s 90/1", "6s 80/1 <1 after 3s", "9s 100/1 <0 +3 after 2s"})
		r := all(trace)
		equal(t, []int{sharedWords(r[0], r[4]), sharedWords(r[1], r[3]), sharedWords(r[0], r[1])}, []int{32, 64, 0})
	}
}

func TestDynamo(t *testing.T) {
	end := func(agent string, received, took, tokens int, hashes string) string {
		return fmt.Sprintf(`{"schema":"dynamo.request.trace.v1","event_type":"request_end","event_time_unix_ms":%d,"agent_context":%s,`+
			`"request":{"request_received_ms":%d,"output_tokens":2,"replay":{"trace_block_size":4,"input_length":%d,"input_sequence_hashes":[%s]}}}`,
			1767225600000+received+took, agent, 1767225600000+received, tokens, hashes)
	}
	const root, child = `{"session_id":"secret"}`, `{"session_id":"c","parent_session_id":"secret"}`
	// The second hashes differ by less than a float64 can tell.
	rows := []string{
		`{"schema":"dynamo.request.trace.v1","event_type":"tool_end","event_time_unix_ms":1,"tool":{}}`,
		end(child, 1500, 500, 5, ""), end(root, 3000, 10, 9, "18446744073709551615,18446744073709551001,7"),
		end("null", 100, 5000, 6, ""), end(root, 0, 1000, 8, "18446744073709551615,18446744073709551000"),
	}
	for _, layout := range []string{"%s", `{"timestamp":3,"event":%s}`} {
		var lines []string
		for _, row := range rows {
			lines = append(lines, fmt.Sprintf(layout, row))
		}
		trace := open(t, Options{}, file(t, "segment", lines...))
		equal(t, plan(trace), []string{"0s 8/2", "100ms 6/2", "1.5s 5/2 ^0 after 500ms", "3s 9/2 <0 +2 after 1s"})
		r := all(trace)
		equal(t, sharedWords(r[0], r[3]), 4)
		equal(t, r[2].Session, identity.Hash("secret"))
		equal(t, len(trace.Warnings()), 0)
	}
}

func TestMooncakeSessions(t *testing.T) {
	equal(t, plan(open(t, Options{}, form("aiperf-session.jsonl"))), []string{"0s 600/20", "5s 700/20 <0 after 5s"})
	rows := file(t, "rows",
		`{"session_id":1,"input_length":1,"output_length":1}`, `{"session_id":2,"timestamp":500,"input_length":2,"output_length":1}`,
		`{"session_id":1,"input_length":3,"output_length":1}`, `{"session_id":2,"timestamp":4000,"delay":0,"input_length":4,"output_length":1}`,
		`{"session_id":2,"timestamp":6000,"input_length":5,"output_length":1}`)
	equal(t, plan(open(t, Options{}, rows)), []string{"0s 1/1", "0s 3/1 <0 after 0s", "500ms 2/1", "4s 4/1 <2 after 0s", "6s 5/1 <3 after 2s"})
	equal(t, plan(open(t, Options{Unlinked: true}, rows)), []string{"0s 1/1", "0s 3/1", "500ms 2/1", "4s 4/1", "6s 5/1"})
}

func TestPromptsWithTimes(t *testing.T) {
	turns := open(t, Options{}, file(t, "turns", `{"session_id":"s","turns":[{"text":"one","output_length":3},{"text":"two","delay":1500}]}`))
	equal(t, plan(turns), []string{"0s 1/3", "1.5s 2/0 <0 after 1.5s"})
	equal(t, gjson.Get(textOf(all(turns)[1]), "messages.#.content").Raw, `["one","","two"]`)
	equal(t, all(turns)[1].ReplyTurn, 1)
	equal(t, times(open(t, Options{}, file(t, "text", `{"timestamp":10,"text_input":"a"}`, `{"timestamp":30,"text_input":"b"}`))), []time.Duration{0, 20 * ms})

	prompts := file(t, "prompts.csv", "prompt,Timestamp", "a,1000", "b,3000")
	unused := open(t, Options{}, prompts)
	equal(t, times(unused), []time.Duration{0, 0})
	warns(t, unused, `"Timestamp" is not used`)
	equal(t, times(open(t, Options{Format: "aiperf"}, prompts)), []time.Duration{0, 2 * time.Second})
}

func TestVidur(t *testing.T) {
	equal(t, plan(open(t, Options{}, form("vidur.csv"))), []string{"0s 100/10", "1.5s 200/20"})
	_, err := Open(t.Context(), []string{file(t, "lengths", "num_prefill_tokens,num_decode_tokens", "3,4")}, Options{MaxGap: time.Second})
	failsWith(t, err, "no SOURCE has any")
	hashed := open(t, Options{}, file(t, "hashed", "arrived_at,num_prefill_tokens,num_decode_tokens,block_hash_ids,block_size,session_id",
		`0,5,4,"[1, 2]",4,7`, `2,12,4,"[1, 2, 3, 4]",4,7`))
	equal(t, plan(hashed), []string{"0s 5/4", "2s 12/4 <0 after 2s"})
	equal(t, sharedWords(all(hashed)[0], all(hashed)[1]), 5)
}

func TestRequestBodies(t *testing.T) {
	path := form("request-bodies.jsonl")
	equal(t, textOf(all(open(t, Options{}, path))[0]), strings.TrimSpace(string(must(os.ReadFile(path)))))
	equal(t, capOf(all(open(t, Options{OutputLen: 7}, path))[0]), 7)
	const asks, answers = `{"role":"user","content":"a"}`, `{"role":"assistant","content":"b"}`
	for row, want := range map[string]string{
		`{"model":"m","messages":[` + asks + `,` + answers + `,` + asks + `]}`:           "request-bodies /v1/chat/completions",
		`{"messages":[` + asks + `],"temperature":0,"vendor_field":1}`:                   "request-bodies /v1/chat/completions",
		`{"model":"m","system":"s","max_tokens":5,"messages":[` + asks + `]}`:            "request-bodies /v1/messages",
		`{"model":"m","options":{},"messages":[` + asks + `]}`:                           "request-bodies /api/chat",
		`{"model":"m","prompt":"a","max_tokens":5}`:                                      "request-bodies /v1/completions",
		`{"model":"m","input":[` + asks + `]}`:                                           "request-bodies /v1/responses",
		`{"model":"m","input":["a","b"]}`:                                                "request-bodies /v1/embeddings",
		`{"model":"m","query":"a","documents":["b"]}`:                                    "request-bodies /v1/rerank",
		`{"messages":[` + asks + `]}`:                                                    "sharegpt /v1/chat/completions",
		`{"model":"m","messages":[` + asks + `,` + answers + `]}`:                        "sharegpt /v1/chat/completions",
		`{"id":1,"model":"m","temperature":1,"messages":[` + asks + `,` + answers + `]}`: "sharegpt /v1/chat/completions",
		`{"prompt":"a","max_tokens":5}`:                                                  "custom /v1/chat/completions",
		`{"prompt":"a","model":"m","category":"c"}`:                                      "custom /v1/chat/completions",
	} {
		trace := open(t, Options{}, file(t, "rows", row))
		equal(t, trace.Sources()[0].Kind+" "+all(trace)[0].Target+" "+row, want+" "+row)
	}
	_, err := Open(t.Context(), []string{file(t, "rows", `{"model":"m","input":"a"}`)}, Options{})
	failsWith(t, err, "rows:1: the body suits both")
}

func TestLiteLLM(t *testing.T) {
	trace := open(t, Options{}, form("litellm-log.jsonl"))
	equal(t, plan(trace), []string{"0s 11/400", "1m0s 30/5 <0 after 59s"})
	equal(t, gjson.Get(textOf(all(trace)[1]), "messages.#").Int(), 3)

	const first = `{"role":"user","content":"Name a river."}`
	trace = open(t, Options{}, file(t, "log",
		`{"call_type":"acompletion","trace_id":"t2","model":"m","stream":true,"startTime":1767225605.25,"endTime":1767225606,"prompt_tokens":9,"completion_tokens":2,`+
			`"messages":[`+first+`,{"role":"assistant","content":"The Nile."},{"role":"user","content":"More."}]}`,
		`{"call_type":"acompletion","trace_id":"t1","model":"hosted_vllm/m","custom_llm_provider":"hosted_vllm","stream":null,"startTime":1767225600.1,"endTime":1767225602,`+
			`"prompt_tokens":5,"completion_tokens":3,"messages":[`+first+`],"model_parameters":{"max_tokens":50,"api_key":"sk-1","extra_body":{"top_k":4}},`+
			`"response":{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"The Nile."}}]}}`,
		`{"call_type":"acompletion","cache_hit":true,"startTime":1767225601,"messages":[`+first+`]}`,
		`{"call_type":"acompletion","session_id":"s","startTime":"2026-01-01 00:00:07.1+00","endTime":"2026-01-01T00:00:08.1Z","prompt_tokens":70,"completion_tokens":7,"messages":"{}"}`,
		`{"call_type":"acompletion","session_id":"s","startTime":1767225609.1,"prompt_tokens":80,"completion_tokens":8,"messages":[{"role":"user","content":"redacted-by-litellm"}]}`,
		`{"call_type":"aembedding","model":"e","startTime":1767225610.1,"prompt_tokens":1,"proxy_server_request":"{\"input\":[\"x\"],\"metadata\":{\"key\":1}}"}`))
	equal(t, plan(trace), []string{"0s 5/3", "5.15s 9/2 <0 after 3.25s", "7s 70/7", "9s 80/8 <2 after 1s", "10s 1/0"})
	r := all(trace)
	equal(t, textOf(r[0]), `{"model":"m","messages":[`+first+`],"max_tokens":50,"top_k":4}`)
	equal(t, gjson.Get(textOf(r[1]), "stream").Bool(), true)
	equal(t, r[4].Target+textOf(r[4]), `/v1/embeddings{"model":"e","input":["x"]}`)
	warns(t, trace, "no prompt for 2 requests")
	_, err := Open(t.Context(), []string{trace.Sources()[0].Name}, Options{Where: []string{"model=m"}})
	failsWith(t, err, "has calls without their prompts")
	warns(t, trace, "LiteLLM's cache: 1")
}

func TestWhatLiteLLMChangesInItsLog(t *testing.T) {
	const ask = `{"role":"user","content":"a"}`
	row := func(fields string) *Trace {
		return open(t, Options{}, file(t, "log", `{"startTime":1,"stream":false,"completion_tokens":1,`+fields+`}`))
	}
	equal(t, column(row(`"call_type":"anthropic_messages","messages":[{"role":"system","content":"s"},`+ask+`]`), func(r *Request) string {
		return gjson.Get(textOf(r), `[system,messages.#.role]`).Raw
	}), []string{`["s",["user"]]`})
	equal(t, column(row(`"call_type":"acompletion","messages":"{}","metadata":{"proxy_server_request":`+quoted(`{"messages":[`+ask+`]}`)+`}`), textOf),
		[]string{`{"messages":[` + ask + `]}`})
	warns(t, row(`"call_type":"acompletion","prompt_tokens":900,"messages":[{"role":"user","content":[`+
		`{"type":"image_url","image_url":{"url":"data:image/png;base64,[base64_data truncated: 1.2KB]"}}]}]`), "no prompt for 1 request")

	partial := row(`"call_type":"acompletion","prompt_tokens":9000,"messages":[` + ask + `]`)
	warns(t, partial, "too little text for the recorded length of 1 prompt")
	equal(t, all(partial)[0].Input, capture.Count{Tokens: 1, Source: capture.Estimated})
}

func TestAnEditedPromptIsCountedAgain(t *testing.T) {
	body := func(model string, words int) string {
		return fmt.Sprintf(`{"model":%q,"prompt":%q}`, model, strings.Repeat("the ", words))
	}
	input := func(edited string) capture.Count {
		return all(open(t, Options{}, file(t, "export", fmt.Sprintf(`{"due":"2026-01-01T00:00:00Z","input_tokens":107,`+
			`"request":{"method":"POST","target":"/v1/completions","size":%d,"body":%s}}`, len(body("m", 100)), edited))))[0].Input
	}
	equal(t, input(body("another", 100)), capture.Count{Tokens: 107, Source: capture.FromEngine})
	for _, words := range []int{20, 500} {
		if got := input(body("m", words)); got.Source != capture.Estimated || math.Abs(float64(got.Tokens-words)) > 0.3*float64(words) {
			t.Errorf("%d words count as %v", words, got)
		}
	}
}

func TestPartsOfOneLog(t *testing.T) {
	dir, paths := t.TempDir(), []string{}
	for i := range 2 {
		paths = append(paths, filepath.Join(dir, fmt.Sprintf("log.%06d.jsonl", i)))
		equal(t, os.WriteFile(paths[i], fmt.Appendf(nil, `{"call_type":"completion","session_id":"s","startTime":%d,"prompt_tokens":2,"completion_tokens":1}`, 1+60*i), 0o600), nil)
	}
	equal(t, plan(open(t, Options{}, dir)), []string{"0s 2/1", "1m0s 2/1 <0 after 1m0s"})
	warns(t, open(t, Options{}, paths...), "The litellm sources all start at 0")
}

func TestHARWithAZippedReply(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(w.Write([]byte(`{"choices":[{"text":"b","finish_reason":"stop"}],"usage":{"prompt_tokens":40,"completion_tokens":9}}`)))
	equal(t, w.Close(), nil)
	data := zipped.Bytes()
	for _, text := range []string{base64.StdEncoding.EncodeToString(data), string(must(json.Marshal([][]byte{data[:10], data[10:]})))} {
		equal(t, plan(open(t, Options{}, file(t, "a.har", `{"log":{"entries":[{"startedDateTime":"2026-01-01T00:00:00Z",`+
			`"request":{"method":"POST","url":"http://a/v1/completions","postData":{"text":"{\"prompt\":\"a\"}"}},"response":{"status":200,`+
			`"headers":[{"name":"content-encoding","value":"gzip"}],"content":{"encoding":"base64","text":`+quoted(text)+`}}}]}}`))), []string{"0s 40/9"})
	}
}

func TestHAR(t *testing.T) {
	equal(t, column(open(t, Options{}, form("one.har")), textOf), []string{`{"model":"m","messages":[{"role":"user","content":"Name a river."}]}`})

	entry := func(x *capture.Exchange, method, address string) string {
		return fmt.Sprintf(`{"startedDateTime":%q,"time":1000.0,"request":{"method":%q,"url":%q,"cookies":[{"name":"a","value":"SECRET"}],"headers":[
			{"name":":authority","value":"SECRET"},{"name":"authorization","value":"Bearer SECRET"},{"name":"Cookie","value":"a=SECRET"},
			{"name":"x-own-key","value":"SECRET"},{"name":"x-session-id","value":"SECRET"},{"name":"accept","value":"*/*\r\nAnthropic-Beta: SECRET"},
			{"name":"anthropic-version","value":"1"}],"postData":{"mimeType":"application/json","text":%s}},
			"response":{"status":200,"headers":[{"name":"Content-Encoding","value":"gzip"}],"content":{"mimeType":"application/json","encoding":"base64","text":%q}}}`,
			x.Start.Format(time.RFC3339Nano), method, address, quoted(string(x.Request.Body)), base64.StdEncoding.EncodeToString(x.Reply.Body))
	}
	const address = "https://user:SECRET@example.com/v1/chat/completions?key=SECRET&api-version=2"
	first, second := chat(0, "one", "user: a"), chat(3, "two", "user: a", "assistant: one", "user: b")
	first.Request.Body = must(sjson.SetBytes(first.Request.Body, "api_key", "SECRET"))
	first.Reply.Body = must(sjson.SetBytes(first.Reply.Body, "usage", map[string]int{"prompt_tokens": 40, "completion_tokens": 9}))
	archive := `{"log":{"version":"1.2","creator":{},"pages":[{"title":"` + strings.Repeat("x", 1<<20) + `"}],"entries":[` + strings.Join([]string{
		entry(second, "POST", address), entry(first, "OPTIONS", address), entry(first, "POST", "https://example.com/login"), entry(first, "POST", address),
	}, ",") + `],"comment":{"a":[1]}}}`
	path := file(t, "a.har", archive)
	trace := open(t, Options{AllRequests: true}, path)
	equal(t, plan(trace), []string{"0s 40/9", "3s 3/1 <0 after 2s"})
	r := all(trace)[1]
	equal(t, []string{r.Target, r.Session}, []string{chatPath + "?api-version=2", identity.Hash("SECRET")})
	equal(t, r.Header, []capture.Header{{Name: "Anthropic-Version", Value: "1"}, {Name: "Content-Type", Value: "application/json"}})
	if text := written(t, trace); strings.Contains(text, "SECRET") {
		t.Errorf("a credential is in %s", text)
	}
	equal(t, open(t, Options{}, filepath.Dir(path)).Fingerprint(), trace.Fingerprint())
	equal(t, open(t, Options{Select: capture.Query{Since: second.Start}}, path).Len(), 1)
	equal(t, ids(open(t, Options{Where: []string{"output_tokens=9"}}, path)), ids(trace)[:1])
	for text, want := range map[string]string{archive[:strings.LastIndex(archive, `"response"`)]: "cut short", archive + archive: "more follows the archive"} {
		_, err := Open(t.Context(), []string{file(t, "a.har", text)}, Options{})
		failsWith(t, err, want)
	}
}

func TestPublishedSpans(t *testing.T) {
	linksOf := func(name string) (lines []string) {
		for _, line := range plan(open(t, Options{}, testenv.Data(t, name))) {
			lines = append(lines, strings.Join(slices.Delete(strings.Fields(line), 1, 2), " "))
		}
		return lines
	}
	equal(t, linksOf("agents/otel/simple_chain.json"), []string{"0s", "3s <0 after 500ms", "6s <1 after 1s"})
	equal(t, linksOf("agents/otel/fan_in_dependencies.json"), []string{"0s", "2.5s ^0 after 500ms", "3s ^0 after 1s", "6s <0 +1 +2 after 1s"})
}

func TestSpansInEveryLayout(t *testing.T) {
	const (
		asks    = `{"role":"user","parts":[{"type":"text","content":"Rain?"}]}`
		calls   = `{"role":"assistant","parts":[{"type":"tool_call","id":"c1","name":"weather","arguments":{"day":1}}]}`
		answers = `{"role":"user","parts":[{"type":"tool_call_response","id":"c1","response":"dry"}]}`
	)
	common := map[string]any{"gen_ai.request.model": "m", "gen_ai.request.max_tokens": 50, "gen_ai.request.temperature": 0.5}
	current := []map[string]any{
		{"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 30, "gen_ai.input.messages": "[" + asks + "]"},
		{"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 4, "gen_ai.input.messages": "[" + asks + "]", "gen_ai.output.messages": "[" + calls + "]"},
		{"gen_ai.usage.input_tokens": 20, "gen_ai.usage.output_tokens": 6, "gen_ai.input.messages": "[" + asks + "," + calls + "," + answers + "]"},
	}
	for _, attributes := range current[1:] {
		attributes["gen_ai.operation.name"], attributes["gen_ai.system_instructions"] = "chat", `[{"type":"text","content":"Be brief."}]`
		attributes["gen_ai.tool.definitions"] = `[{"type":"function","name":"weather","parameters":{}}]`
	}
	numbered := []map[string]any{{"http.method": "POST"}, {
		"gen_ai.usage.prompt_tokens": 10, "gen_ai.usage.completion_tokens": 4,
		"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.tool_calls.0.id": "c1", "gen_ai.completion.0.tool_calls.0.name": "weather",
	}, {
		"gen_ai.usage.prompt_tokens": 20, "gen_ai.usage.completion_tokens": 6,
		"gen_ai.prompt.2.role": "assistant", "gen_ai.prompt.2.tool_calls.0.id": "c1", "gen_ai.prompt.2.tool_calls.0.name": "weather",
		"gen_ai.prompt.2.tool_calls.0.arguments": `{"day":1}`, "gen_ai.prompt.3.role": "tool", "gen_ai.prompt.3.tool_call_id": "c1", "gen_ai.prompt.3.content": "dry",
	}}
	for _, a := range numbered[1:] {
		a["gen_ai.prompt.0.role"], a["gen_ai.prompt.0.content"], a["gen_ai.prompt.1.role"], a["gen_ai.prompt.1.content"] = "system", "Be brief.", "user", "Rain?"
		a["llm.request.functions.0.name"], a["llm.request.functions.0.parameters"] = "weather", map[string]any{}
	}
	for _, spans := range [][]map[string]any{current, numbered} {
		var flat, otlp, structured []string
		for i, attributes := range slices.Backward(spans) {
			start := noon.Add(time.Duration(i) * (3*time.Second + 1))
			var pairs, trees []any
			for _, set := range []map[string]any{attributes, common} {
				for key, v := range set {
					attributes[key], pairs = v, append(pairs, map[string]any{"key": key, "value": otlpValue(v)})
					if text, ok := v.(string); ok && text[0] == '[' {
						v = gjson.Parse(text).Value()
					}
					trees = append(trees, map[string]any{"key": key, "value": otlpValue(v)})
				}
			}
			flat = append(flat, fmt.Sprintf(`{"trace_id":"t","span_id":"%d","start_time":%q,"end_time":%q,"attributes":%s}`,
				i, start.Format(time.RFC3339Nano), start.Add(time.Second).Format(time.RFC3339Nano), must(json.Marshal(attributes))))
			layout := fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"t","spanId":"%d","startTimeUnixNano":"%d","endTimeUnixNano":"%d","attributes":%%s}]}]}]}`,
				i, start.UnixNano(), start.Add(time.Second).UnixNano())
			otlp, structured = append(otlp, fmt.Sprintf(layout, must(json.Marshal(pairs)))), append(structured, fmt.Sprintf(layout, must(json.Marshal(trees))))
		}
		for _, lines := range [][]string{flat, {`{"spans":[` + strings.Join(flat, ",") + `]}`}, otlp, structured, append(otlp, otlp...)} {
			trace := open(t, Options{}, file(t, "spans", lines...))
			equal(t, plan(trace), []string{"0s 10/4", "3.000000001s 20/6 <0 after 2.000000001s"})
			equal(t, textOf(all(trace)[1]), `{"model":"m","messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Rain?"},`+
				`{"role":"assistant","content":"","tool_calls":[{"id":"c1","type":"function","function":{"name":"weather","arguments":"{\"day\":1}"}}]},`+
				`{"role":"tool","content":"dry","tool_call_id":"c1"}],"tools":[{"type":"function","function":{"name":"weather","parameters":{}}}],`+
				`"max_tokens":50,"stream":true,"stream_options":{"include_usage":true},"temperature":0.5}`)
		}
	}
}

// otlpValue writes v as OTLP's AnyValue.
func otlpValue(v any) map[string]any {
	var values []any
	switch v := v.(type) {
	case int:
		return map[string]any{"intValue": fmt.Sprint(v)}
	case float64:
		return map[string]any{"doubleValue": v}
	case []any:
		for _, item := range v {
			values = append(values, otlpValue(item))
		}
		return map[string]any{"arrayValue": map[string]any{"values": values}}
	case map[string]any:
		for key, child := range v {
			values = append(values, map[string]any{"key": key, "value": otlpValue(child)})
		}
		return map[string]any{"kvlistValue": map[string]any{"values": values}}
	}
	return map[string]any{"stringValue": v}
}

func TestAStepWaitsForThoseThatRanSideBySide(t *testing.T) {
	span := func(tokens, second int) string {
		return fmt.Sprintf(`{"trace_id":"t","span_id":"%d","start_time":"2026-01-01T00:00:0%dZ","end_time":"2026-01-01T00:00:0%dZ","attributes":`+
			`{"gen_ai.usage.input_tokens":%[1]d,"gen_ai.usage.output_tokens":1,"gen_ai.prompt":"step %[1]d"}}`, tokens, second, second+2)
	}
	trace := open(t, Options{}, file(t, "spans", span(1, 0), span(2, 2), span(3, 3), span(4, 7)))
	equal(t, plan(trace), []string{"0s 1/1", "2s 2/1 ^0 after 0s", "3s 3/1 ^0 after 1s", "7s 4/1 ^2 +1 after 2s"})
}

func TestCountsOfSpans(t *testing.T) {
	span := func(second int, attributes string) string {
		return fmt.Sprintf(`{"span_id":"%d","start_time":"2026-01-01T00:00:0%[1]dZ","attributes":{"gen_ai.usage.output_tokens":1,%s}}`, second, attributes)
	}
	equal(t, plan(open(t, Options{}, file(t, "spans",
		span(0, `"gen_ai.usage.input_tokens":900,"gen_ai.usage.cache_read.input_tokens":800`),
		span(1, `"gen_ai.usage.input_tokens":3,"gen_ai.usage.cache_read_input_tokens":800,"gen_ai.usage.cache_creation_input_tokens":100`),
		span(2, `"gen_ai.usage.input_tokens":7,"gen_ai.agent.name":"a","gen_ai.request.model":"m"`),
		span(3, `"gen_ai.usage.input_tokens":1810,"agent_name":"a"`)))), []string{"0s 900/1", "1s 903/1", "2s 7/1"})
}

func TestSpansWithoutContent(t *testing.T) {
	span := func(id, second int) string {
		return fmt.Sprintf(`{"context":{"trace_id":"t","span_id":"%d"},"start_time":"2026-01-01T00:00:0%dZ","end_time":"2026-01-01T00:00:0%dZ",`+
			`"attributes":{"gen_ai.usage.input_tokens":%d,"gen_ai.usage.output_tokens":1}}`, id, second, second+2, id)
	}
	trace := open(t, Options{}, file(t, "spans", span(1, 0), span(2, 2), span(3, 3), span(4, 7)))
	equal(t, plan(trace), []string{"0s 1/1", "2s 2/1 <0 after 0s", "3s 3/1 <0 after 1s", "7s 4/1 <2 +1 after 2s"})
	warns(t, trace, "no prompt for 4 requests")
}

func TestAnExportGivesTheTraceOfItsCapture(t *testing.T) {
	for name, keep := range map[string]func(*capture.Exchange){"bodies": func(*capture.Exchange) {}, "shapes": shapeOnly} {
		exchanges := []*capture.Exchange{
			with(chat(0, "one", "user: <a> & \u2028"), func(x *capture.Exchange) { x.Due = x.Due.Add(-1234); x.Start = x.Start.Add(567) }),
			with(chat(1, "", "user: left"), func(x *capture.Exchange) { x.Outcome = capture.Cancelled }),
			with(chat(3, "two", "user: <a> & \u2028", "assistant: one", "user: b"), func(x *capture.Exchange) {
				x.Labels = []capture.Label{{Name: "tenant", Value: "a"}}
			}),
			with(chat(4, "named", "user: c"), func(x *capture.Exchange) {
				x.IDs.Client = []capture.ClientID{{Role: capture.AgentID, Place: "header:x-session-id", Hash: "ab"}}
			}),
		}
		for _, x := range exchanges {
			keep(x)
		}
		dir := recorded(t, capture.Run{}, append(exchanges,
			with(chat(5, "", "user: lost"), func(x *capture.Exchange) { x.Request.Body, x.Lost.RequestBody = nil, true }),
			with(chat(6, ""), func(x *capture.Exchange) {
				x.Dialect, x.Request.Target, x.Request.Body, x.Speech = "transcription", "/v1/audio/transcriptions", []byte{0xff, 0}, &capture.Speech{Duration: 1001 * ms}
			}))...)
		reader := must(capture.Open(dir))
		defer reader.Close()
		exported := func(bodies bool) []string {
			var out bytes.Buffer
			must(export.Lines(&out, reader.Exchanges(capture.Query{RequestBodies: bodies, ReplyBodies: bodies})))
			return strings.Split(strings.TrimSpace(out.String()), "\n")
		}
		lines, want := exported(true), open(t, Options{}, dir)
		equal(t, all(want)[2].Parent, ids(want)[0])
		slices.Reverse(lines)
		equal(t, written(t, open(t, Options{}, file(t, name, lines...))), written(t, want))

		edited := must(sjson.SetRaw(lines[2], "request.body", `{ "messages": [] }`))
		if name == "bodies" {
			equal(t, column(open(t, Options{}, file(t, name, edited, edited)), textOf), []string{`{"messages":[]}`, `{"messages":[]}`})
		}
		bare := open(t, Options{}, file(t, name, exported(false)...))
		equal(t, times(bare), times(want)[:4])
		warns(t, bare, "no prompt for 4 requests")
	}
}
