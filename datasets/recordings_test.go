package datasets

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// recordings has a small file of each kind that other tools record. They seed FuzzText too.
var recordings = map[string]string{
	"weka": `{"id":"a","block_size":2,"requests":[{"t":0,"in":4,"out":1,"hash_ids":[1,2],"api_time":1},` +
		`{"t":2,"type":"subagent","requests":[{"t":0,"in":3,"out":1,"think_time":0}]}]}`,
	"tracelab": `{"session_id":"s","input_tokens_total":40,"prefix_tokens":20,"output_tokens":1,"timing_events":[{"event_type":"user_message","timestamp":"2026-01-01T00:00:00Z"}],` +
		`"tools":[{"tool_name":"Task","emitted_at":"2026-01-01T00:00:01Z"}]}`,
	"dynamo": `{"event":{"schema":"dynamo.request.trace.v1","event_type":"request_end","event_time_unix_ms":9,"agent_context":{"session_id":"s"},` +
		`"request":{"total_time_ms":2.5,"output_tokens":1,"replay":{"trace_block_size":2,"input_length":3,"input_sequence_hashes":[1,2]}}}}`,
	"mooncake": `{"session_id":"s","delay":5,"input_length":3,"output_length":1}`,
	"aiperf":   `{"turns":[{"text":"a"},{"text":"b","delay":5}]}`,
	"vidur":    `{"arrived_at":0.5,"num_prefill_tokens":3,"num_decode_tokens":1,"block_size":2,"block_hash_ids":"[1,2]"}`,
	"otel": `{"resourceSpans":[{"scopeSpans":[{"spans":[{"spanId":"1","startTimeUnixNano":"5","events":[{"attributes":[]}],"attributes":[` +
		`{"key":"gen_ai.input.messages","value":{"stringValue":"[{\"role\":\"user\",\"parts\":[{\"type\":\"text\",\"content\":\"a\"}]}]"}},` +
		`{"key":"gen_ai.request.stop_sequences","value":{"arrayValue":{"values":[{"stringValue":"x"}]}}},` +
		`{"key":"gen_ai.completion.0.content","value":{"stringValue":"b"}},{"key":"gen_ai.request.seed","value":{"intValue":"1"}}]}]}]}]}`,
	"litellm": `{"call_type":"acompletion","startTime":1.5,"endTime":2,"messages":[{"role":"user","content":"a"}],"model_parameters":{"n":1},"response":{"choices":[]}}`,
	"har": `{"log":{"entries":[{"startedDateTime":"2026-01-01T00:00:00Z","time":-1,"request":{"method":"POST","url":"http://a/v1/completions",` +
		`"headers":[{"name":"Accept","value":"*/*"}],"postData":{"text":"{\"prompt\":\"a\"}"}},"response":{"status":200,"content":{"text":"{}"}}}]}}`,
	"request-bodies": `{"model":"m","timestamp":1,"messages":[{"role":"user","content":"a"}]}`,
	"export": `{"run":"r","number":1,"due":"2026-01-01T00:00:00Z","input_tokens":3,"labels":{"a":"b"},` +
		`"request":{"target":"/v1/completions","headers":[["Accept","*/*"]],"body":"{}"},"reply":{"end_ms":1.5,"events":[{"at_us":3}]}}`,
}

func TestRecordingsAsPeopleSaveThem(t *testing.T) {
	for kind, text := range recordings {
		d := open(t, writeRows(t, text), Options{})
		equal(t, d.Kind(), kind)
		want := all(t, d)
		for _, saved := range []string{"\ufeff\r\n" + text + "\r\n\r\n", gzipped(t, text)} {
			equal(t, all(t, open(t, writeRows(t, saved), Options{Format: kind})), want)
		}
		ix, err := d.Index()
		check(t, err)
		last, err := ix.Sample(ix.Len() - 1)
		check(t, err)
		equal(t, last, want[len(want)-1])
	}
}

// Any value in a recording may be missing or of another type. That gives an error
// that names the file, or samples that make sense.
func TestDamagedRecordings(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	odd := []any{nil, -1, 0, 1e300, 1.5, "", "x", "[", true, []any{}, []any{nil}, []any{[]any{}}, map[string]any{}}
	var damage func(v any) any
	damage = func(v any) any {
		if random.IntN(12) == 0 {
			return odd[random.IntN(len(odd))]
		}
		switch v := v.(type) {
		case []any:
			for i := range v {
				v[i] = damage(v[i])
			}
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				v[key] = damage(v[key])
			}
		}
		return v
	}
	for _, kind := range slices.Sorted(maps.Keys(recordings)) {
		for range 100 {
			var tree any
			check(t, json.Unmarshal([]byte(recordings[kind]), &tree))
			text, err := json.Marshal(damage(tree))
			check(t, err)
			d, err := Open(t.Context(), writeRows(t, string(text)), Options{Format: kind})
			var samples []Sample
			if err == nil {
				samples, err = collect(d)
			}
			if err != nil && !strings.Contains(err.Error(), "rows") {
				t.Errorf("%s: %v", text, err)
			}
			for _, s := range samples {
				made := s.Exchange != nil && kind != "export" && kind != "har"
				if s.Duration < 0 || (len(s.HashIDs)-1)*s.BlockSize >= max(1, s.InputTokens) || made && !json.Valid(s.Exchange.Request.Body) {
					t.Errorf("%s gives %+v", text, s)
				}
			}
		}
	}
}

func TestBrokenRecordingsAreExplained(t *testing.T) {
	for _, c := range [][4]string{
		{"weka", `"in":3`, `"in":"many"`, `rows:1: request 1 of "a/1": "in" is "many"`},
		{"weka", `"block_size":2`, `"block_size":4`, "2 hash ids are too many for 4 tokens in blocks of 4"},
		{"weka", `"id":"a"`, `"hash_id_scope":"team"`, `it must be "local" or "global"`},
		{"dynamo", `"trace_block_size":2,`, "", "hash ids, and no block size"},
		{"dynamo", "request_end", "request_payload", "records no call of a model"},
		{"litellm", "1.5", "1767225600000", `"startTime" is "1767225600000"; it must be a date, or a count of seconds`},
		{"har", "2026-01-01T", "01/01/2026 ", `rows: row 1: "startedDateTime" is`},
		{"export", `"end_ms":1.5`, `"end_ms":"soon"`, `end_ms" cannot be this JSON string`},
		{"otel", `\"}]}]"`, `"`, "messages that are not JSON, or were cut short"},
	} {
		failsWith(t, readError(t, writeRows(t, strings.Replace(recordings[c[0]], c[1], c[2], 1)), Options{}), c[3])
	}
}

func TestASessionMayHaveMoreHashIDsThanARowHasValues(t *testing.T) {
	request := fmt.Sprintf(`{"t":0,"in":%d,"out":1,"hash_ids":%s}`, maxValues/2, listOf("1", maxValues/2))
	equal(t, len(all(t, open(t, writeRows(t, `{"block_size":1,"requests":`+listOf(request, 3)+`}`), Options{}))), 3)
}

func TestALogKeepsControlCharacters(t *testing.T) {
	const messages = `[{"role":"user","content":"\u001b[31m\"é\u0000","list":[[],{},1.0,null]}]`
	samples := all(t, open(t, writeRows(t, `{"call_type":"completion","startTime":1,"stream":false,"messages":`+messages+`}`), Options{}))
	equal(t, string(samples[0].Exchange.Request.Body), `{"messages":`+messages+`}`)
}
