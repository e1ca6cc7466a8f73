package trace

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// matches compares got with want, in which each stand-in is a regular expression.
func matches(t *testing.T, got, want string, standIns ...string) {
	t.Helper()
	for i := 0; i < len(standIns); i += 2 {
		standIns[i] = regexp.QuoteMeta(standIns[i])
	}
	if !regexp.MustCompile("^" + strings.NewReplacer(standIns...).Replace(regexp.QuoteMeta(want)) + "$").MatchString(got) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// graph gives each request as "ID session [links]".
func graph(trace *Trace) []string {
	return column(trace, func(r *Request) string {
		return r.ID + " " + r.Session + " [" + strings.Join(strings.Fields(r.Parent+" "+r.SpawnedBy+" "+strings.Join(r.Joins, " ")), " ") + "]"
	})
}

func TestSessionsSurviveTheChoiceOfLoad(t *testing.T) {
	path := timed(t, agents(1)...)
	whole := []string{"s0 s0 []", "s0a s0 [s0]", "s0b s0 [s0]", "s0z s0 [s0 s0a s0b]"}
	equal(t, graph(open(t, Options{NumPrompts: 6}, path)), append(whole, "s0+1 s0+1 []", "s0a+1 s0+1 [s0+1]"))
	equal(t, graph(open(t, Options{NumPrompts: 3}, path)), whole[:3])
	equal(t, graph(open(t, Options{Busiest: 1500 * ms}, path)), []string{"s0a s0a []", "s0b s0a []"})
	equal(t, graph(open(t, Options{Unlinked: true}, path)), []string{"s0 s0 []", "s0a s0a []", "s0b s0b []", "s0z s0z []"})
	equal(t, graph(open(t, Options{}, path, path))[7], "2:s0z 2:s0 [2:s0 2:s0a 2:s0b]")

	shortened := open(t, Options{MaxGap: 3900 * ms}, path)
	equal(t, graph(shortened), whole)
	equal(t, all(shortened)[3].Think, 200*ms)

	untimed := saved(t, open(t, Options{Rate: 1e300, Burstiness: 1}, path), "untimed.jsonl")
	equal(t, graph(open(t, Options{NumPrompts: 8}, untimed))[4:], []string{"s0+1 s0+1 []", "s0a+1 s0+1 [s0+1]", "s0b+1 s0+1 [s0+1]", "s0z+1 s0+1 [s0+1 s0a+1 s0b+1]"})
}

func TestASourceNamedTwiceSaysSo(t *testing.T) {
	rows, dir := file(t, "rows.jsonl", `{"prompt":"a"}`), recorded(t, capture.Run{}, chat(0, "b", "user: a"))
	link := filepath.Join(t.TempDir(), "link")
	equal(t, os.Symlink(rows, link), nil)
	warns(t, open(t, Options{}, rows, rows), "rows.jsonl is named twice, so each of its prompts is sent twice")
	warns(t, open(t, Options{}, rows, link), "rows.jsonl is named twice, also by way of "+link)
	warns(t, open(t, Options{NumPrompts: 2}, "random", "random"), "random is named twice")
	for _, again := range []string{dir + "/.", must(filepath.Glob(dir + "/*.seg"))[0]} {
		once := open(t, Options{}, dir, again)
		warns(t, once, "sent once")
		equal(t, once.Len(), 1)
	}
	equal(t, len(open(t, Options{}, rows, file(t, "rows.jsonl", `{"prompt":"b"}`)).Warnings()), 0)
	_, err := Open(t.Context(), []string{"-", "-"}, Options{Stdin: strings.NewReader(`{"prompt":"a"}`)})
	failsWith(t, err, "can be read only once")
}

func TestAnonymizingHashesWhatCameFromRequests(t *testing.T) {
	sent := func(x *capture.Exchange) {
		x.Labels = []capture.Label{{Name: "tenant", Value: "acme"}, {Name: "zone", Value: "eu-1"}}
		x.IDs.Client = []capture.ClientID{{Role: capture.SessionID, Place: "header:session-id", Hash: "5f1c"}}
	}
	dir := recorded(t, capture.Run{Settings: map[string]string{"text-labels": "zone"}},
		with(chat(0, "b", "user: a"), sent), with(chat(2, "c", "user: title"), sent),
		chat(4, "e", "user: d"), chat(6, "g", "user: d", "assistant: e", "user: f"))
	key := []byte("k")
	asProxy, plain, hidden := identity.NewConcealer(key), all(open(t, Options{}, dir)), open(t, Options{ShapeKey: key}, dir)
	hash := asProxy.Value("5f1c")
	// Shapes are not hashed again.
	for _, trace := range []*Trace{hidden, open(t, Options{ShapeKey: key}, saved(t, hidden, "t.jsonl"))} {
		equal(t, column(trace, func(r *Request) string { return r.Session }), []string{hash, hash, plain[2].ID, plain[2].ID})
		first := all(trace)[0]
		equal(t, first.Labels, []capture.Label{{Name: "tenant", Value: asProxy.Value("acme")}, {Name: "zone", Value: "eu-1"}})
		equal(t, first.ClientIDs[0].Hash, hash)
	}
	// A trace file does not say where a label came from.
	if text := written(t, open(t, Options{ShapeKey: key}, saved(t, open(t, Options{}, dir), "t.jsonl"))); regexp.MustCompile(`acme|eu-1|"5f1c"`).MatchString(text) {
		t.Errorf("a value is left in %s", text)
	}
}
