package trace

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// Like the first, this golden file is never made again.
func TestFormat2(t *testing.T) {
	const golden = "testdata/format2.jsonl"
	trace := open(t, Options{}, golden)
	originals := (*Trace)(trace.inner().Originals())
	equal(t, graph(originals), []string{"ask 5f1c []", "one 5f1c [ask]", "two 5f1c [ask]", "title 5f1c []", "sum 5f1c [ask one two]", "alone alone []"})
	first := all(originals)[0]
	equal(t, first.Labels, []capture.Label{{Name: "tenant", Value: "acme"}, {Name: "raw", Value: "\xe9"}})
	equal(t, first.ClientIDs, []capture.ClientID{
		{Role: capture.SessionID, Place: "header:session-id", Hash: "5f1c"}, {Role: capture.AgentID, Place: "body:client_metadata.thread_id", Hash: "77aa"},
	})
	equal(t, column(originals, func(r *Request) time.Duration { return r.Think }), []time.Duration{0, 250 * ms, 750 * ms, 0, 500 * ms, 0})
	equal(t, written(t, trace), string(must(os.ReadFile(golden))))

	// The file holds no copies, so every release has to make the same ones.
	var copies []string
	for _, r := range all(trace) {
		if r.ID != original(r.ID) {
			copies = append(copies, r.ID+" "+r.At.String()+" "+textOf(r))
		}
	}
	equal(t, copies, []string{`alone~1 4.76432643s {"prompt":"practice behind above Hi"}`})
	equal(t, trace.Fingerprint(), "eb3337b0ad05b47d")
}

// This golden file has the keys of format 2 that the other lacks.
func TestFormat2WithUsers(t *testing.T) {
	const golden = "testdata/format2-users.jsonl"
	trace := open(t, Options{}, golden)
	got := all(trace)
	equal(t, trace.Users(), 3)
	equal(t, graph(trace), []string{"first first []", "next first [first]", "clip clip []", "several several []", "lengths lengths []"})
	equal(t, column(trace, func(r *Request) bool { return r.Stateful }), []bool{false, true, false, false, false})
	equal(t, column(trace, func(r *Request) bool { return r.RecordedReference }), []bool{false, false, true, false, false})
	equal(t, []int{got[1].OwnItems, got[3].Choices, len(strings.Fields(promptOf(got[4])))}, []int{1, 2, 24})
	equal(t, got[2].Reference, "go home")
	equal(t, written(t, trace), string(must(os.ReadFile(golden))))
}

// Release 0.1.0 refuses a key that it does not know as a misspelling, and only a
// higher format with the advice to upgrade.
func TestOnlyWhatIsNewNeedsFormat2(t *testing.T) {
	for want, second := range map[string]Request{
		`1}`: {Parent: "a", Session: "a"}, `2}"session"`: {Session: "a"}, `2}"spawned_by"`: {SpawnedBy: "a"}, `2}"joins"`: {Joins: []string{"a"}},
		`2}"choices"`: {Choices: 2}, `2}"recorded_reference"`: {RecordedReference: true}, `2}"own_items"`: {OwnItems: 1},
		`2}"labels"`:     {Labels: []capture.Label{{Name: "a"}}},
		`2}"client_ids"`: {ClientIDs: []capture.ClientID{{Role: capture.AgentID, Place: "body:user", Hash: "1"}}},
	} {
		second.ID = "b"
		matches(t, string(must(os.ReadFile(timed(t, Request{ID: "a"}, second)))), `{"tokentape_trace":`+want[:2]+"…"+want[2:]+"…", "…", "(?s:.*)")
	}
	for want, keys := range map[string]string{"1": "", "2": `,"preamble_tokens":8`} {
		filled := must(read(t, `{"tokentape_trace":2}`+"\n"+`{"target":"/","filler":{"backend":"openai","tokens":9`+keys+"}}\n"+`{"end":true}`))
		matches(t, written(t, filled), `{"tokentape_trace":`+want+"}…", "…", "(?s:.*)")
	}
	withUsers := saved(t, open(t, Options{Users: 7}, timed(t, Request{ID: "a"})), "t.jsonl")
	matches(t, string(must(os.ReadFile(withUsers))), `{"tokentape_trace":2,"users":7}…`, "…", "(?s:.*)")
	equal(t, []int{open(t, Options{}, withUsers).Users(), open(t, Options{Scale: 2}, withUsers).Users()}, []int{7, 0})
}

func TestBrokenKeysOfFormat2AreNamed(t *testing.T) {
	for keys, want := range map[[2]string]string{
		{`,"scale":-1`, ""}:          "stdin:1: the scale must be above 0",
		{`,"scale":"4"`, ""}:         `stdin:1: "scale" cannot be a JSON string`,
		{`,"sacle":4`, ""}:           `stdin:1: json: unknown field "sacle"`,
		{`,"scale":2,"users":2`, ""}: "give only one",
		{"", `,"labels":["a"]`}:      `stdin:2: "labels" is not an object of strings`,
		{"", `,"labels":{"a":1}`}:    `stdin:2: "labels" is not an object of strings`,
		{"", `,"labels":{"":"a"}`}:   "not the name of a label",
		{"", `,"joins":"a"`}:         `"joins" cannot be a JSON string`,
		{"", `,"client_ids":[{"role":"agent","hash":"1","place":"header:a\r\nb"}]`}: "needs a role, a hash and a place",
	} {
		_, err := read(t, `{"tokentape_trace":2`+keys[0]+"}\n"+`{"target":"/"`+keys[1]+"}\n"+`{"end":true}`)
		failsWith(t, err, want)
	}
}
