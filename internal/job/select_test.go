package job

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// recordChats writes what a proxy would of three chats whose turns take a second:
// "a" at minutes 0 and 10, "b" at 20 and 21, and "c", which sends an id, at 30 and 33.
// Each request claims to have had that size.
func recordChats(t *testing.T, size int64) []string {
	t.Helper()
	dir := t.TempDir()
	w, err := capture.Create(dir, capture.Run{ID: "run", Kind: capture.ProxyRun}, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i, minute := range []time.Duration{0, 10, 20, 21, 30, 33} {
		chat := string(rune('a' + i/2))
		messages := fmt.Sprintf(`{"role":"user","content":"I am %s"}`, chat)
		if i%2 == 1 {
			messages += `,{"role":"assistant","content":"Hello"},{"role":"user","content":"More"}`
		}
		start, reply := epoch.Add(minute*time.Minute), `{"choices":[{"message":{"role":"assistant","content":"Hello"},"finish_reason":"stop"}]}`
		x := &capture.Exchange{
			Number: uint64(i), Due: start, Start: start, Dialect: "chat", Model: fmt.Sprint("m", i%2), Outcome: capture.OK,
			Labels:  []capture.Label{{Name: "chat", Value: chat}},
			Request: capture.Request{Method: "POST", Target: "/v1/chat/completions", Size: size, Body: []byte(`{"messages":[` + messages + `]}`)},
			Reply:   capture.Reply{Status: 200, Body: []byte(reply), Finish: time.Second, End: time.Second},
		}
		if chat == "c" {
			x.IDs.Client = []capture.ClientID{{Role: capture.SessionID, Place: "header:x-session-id", Hash: "c0ffee"}}
		}
		w.Write(x)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return []string{dir}
}

func where(t *testing.T, texts ...string) query.Where {
	t.Helper()
	w, err := query.Parse(texts)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestSessionsOfASelection(t *testing.T) {
	small, large := recordChats(t, 100), recordChats(t, 100<<20)
	for name, test := range map[string]struct {
		capture   []string
		selection Selection
		by, want  string
	}{
		"all":                {small, Selection{}, "", "6 requests, 3 sessions, 0 cut, longest 601 s"},
		"since":              {small, Selection{Query: capture.Query{Since: epoch.Add(5 * time.Minute)}}, "", "5 requests, 3 sessions, 1 cut, longest 181 s"},
		"until":              {small, Selection{Query: capture.Query{Until: epoch.Add(31 * time.Minute)}}, "", "5 requests, 3 sessions, 1 cut, longest 601 s"},
		"a model":            {small, Selection{Query: capture.Query{Model: "m1"}}, "", "3 requests, 3 sessions, 3 cut, longest NaN s"},
		"a label":            {small, Selection{Where: where(t, "chat=b")}, "", "2 requests, 1 sessions, 0 cut, longest 61 s"},
		"large":              {large, Selection{}, "", "6 requests, 1 sessions, 0 cut, longest 181 s, left out"},
		"large and asked":    {large, Selection{Sessions: Sessions{Always: true}}, "", "6 requests, 3 sessions, 0 cut, longest 601 s"},
		"large by a label":   {large, Selection{Sessions: Sessions{Label: "chat"}}, "", "6 requests, 3 sessions, 0 cut, longest 601 s"},
		"large, one of them": {large, Selection{Where: where(t, "session=run/2")}, "", "2 requests, 1 sessions, 0 cut, longest 61 s"},
		"large, by session":  {large, Selection{}, "session", "6 requests, 3 sessions, 0 cut, longest 601 s, c0ffee 181, run/0 601, run/2 61"},
	} {
		err := Summarize(t.Context(), test.capture, test.selection, SummaryOptions{By: test.by}, func(r *Result) error {
			longest := func(s *measure.Summary) measure.Number { return s.Sessions.Latency(measure.FigureSession).Max() / 1000 }
			s, again := r.Summary, 0
			got := fmt.Sprintf("%d requests, %d sessions, %d cut, longest %v s", s.Exchanges(), s.Sessions.Count(), s.Sessions.Cut, longest(s))
			if strings.Contains(fmt.Sprint(s.Warnings), "sessions of 4 requests without ids were not looked for") {
				got += ", left out"
			}
			for _, group := range s.Groups {
				got += fmt.Sprint(", ", group.Value, " ", longest(group.Summary))
			}
			for range r.Exchanges {
				again++
			}
			if got != test.want || again != s.Exchanges() {
				t.Errorf("%s: got %s, and %d for a page; want %s", name, got, again, test.want)
			}
			return nil
		})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBodiesReadForSessionsAreNotPassedOn(t *testing.T) {
	c, err := Select(t.Context(), recordChats(t, 100), Selection{Where: where(t, "id=/1")})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	var got []string
	for x, err := range c.WithSessions(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, x.Session+string(x.Request.Body)+string(x.Reply.Body))
	}
	if fmt.Sprint(got) != "[run/0]" {
		t.Error(got)
	}
}
