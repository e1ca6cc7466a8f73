package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

// links gives "parent think reply-turn" of each request, or "-".
func links(trace *Trace) []string {
	return column(trace, func(r *Request) string {
		if r.Parent == "" {
			return "-"
		}
		return fmt.Sprint(strings.TrimPrefix(r.Parent, "r/"), " ", r.Think, " ", r.ReplyTurn)
	})
}

func TestConversationsOfACapture(t *testing.T) {
	const (
		q1, a1, q2, a2, q3 = "user: one", "assistant: first", "user: two", "assistant: second", "user: three"
		call               = `{"role":"assistant","content":null,"tool_calls":[{"id":"1","function":{"name":"f","arguments":"{\"a\":1}"}}]}`
	)
	type exchanges = []*capture.Exchange
	for name, c := range map[string]struct {
		make func() exchanges
		want []string
	}{
		"three turns": {func() exchanges {
			return exchanges{chat(0, "first", q1), chat(3, "second", q1, a1, q2), chat(4.5, "x", q1, a1, q2, a2, q3)}
		}, []string{"-", "0 2s 1", "1 500ms 3"}},
		"whitespace and reasoning aside": {func() exchanges {
			return exchanges{
				chat(0, "<think>hm</think>\n\nfirst\n", q1),
				chat(2, `{"role":"assistant","reasoning_content":"so","content":"second"}`, q1, "assistant:  first", q2),
				chat(4, "x", q1, a1, q2, a2, q3),
			}
		}, []string{"-", "0 1s 1", "1 1s 3"}},
		"a shared system prompt": {func() exchanges {
			return exchanges{chat(0, "first", "system: s", q1), chat(2, "second", "system: s", q2)}
		}, []string{"-", "-"}},
		"few-shot examples": {func() exchanges {
			return exchanges{chat(0, "second", q1, a1, q2), chat(2, "x", q1, a1, q3), chat(4, "x", q1, a1, q2)}
		}, []string{"-", "-", "-"}},
		"another reply": {func() exchanges {
			return exchanges{chat(0, "not first", q1), chat(2, "x", q1, a1, q2)}
		}, []string{"-", "-"}},
		"another system prompt": {func() exchanges {
			return exchanges{chat(0, "first", "system: s", q1), chat(2, "x", "system: t", q1, a1, q2)}
		}, []string{"-", "-"}},
		"started before the parent ended": {func() exchanges {
			return exchanges{chat(0, "first", q1), chat(0.9, "x", q1, a1, q2)}
		}, []string{"-", "-"}},
		"started before the stream closed": {func() exchanges {
			return exchanges{with(chat(0, "first", q1), func(x *capture.Exchange) { x.Reply.End += 200 * ms }), chat(1.1, "x", q1, a1, q2)}
		}, []string{"-", "0 100ms 1"}},
		"the latest that has ended wins": {func() exchanges {
			return exchanges{chat(0, "first", q1), chat(2, "first", q1), chat(3.5, "first", q1), chat(4, "x", q1, a1, q2)}
		}, []string{"-", "-", "-", "1 1s 1"}},
		"a twin of an earlier turn does not": {func() exchanges {
			return exchanges{chat(0, "first", q1), chat(2, "second", q1, a1, q2), chat(4, "first", q1), chat(6, "x", q1, a1, q2, a2, q3)}
		}, []string{"-", "0 1s 1", "-", "1 3s 3"}},
		"branches": {func() exchanges {
			return exchanges{chat(0, "first", q1), chat(2, "x", q1, a1, q2), chat(4, "x", q1, a1, q3)}
		}, []string{"-", "0 1s 1", "0 3s 1"}},
		"a tool call": {func() exchanges {
			respelled := strings.Replace(call, `:1}`, `: 1}`, 1)
			return exchanges{chat(0, call, q1), chat(2, "first", q1, respelled, "tool: 2"), chat(4, "x", q1, respelled, "tool: 2", a1, q2)}
		}, []string{"-", "0 1s 0", "1 1s 3"}},
		"a failed turn": {func() exchanges {
			failed := with(chat(0, "", q1), func(x *capture.Exchange) {
				x.Outcome, x.Reply.Status, x.Reply.Body = capture.HTTPError, 500, []byte(`{"error":{"message":"no"}}`)
			})
			return exchanges{failed, chat(2, "x", q1, "assistant: ", q2)}
		}, []string{"-", "-"}},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, links(open(t, Options{}, recorded(t, capture.Run{ID: "r"}, c.make()...))), c.want)
		})
		t.Run(name+" in shapes", func(t *testing.T) {
			list := c.make()
			for _, x := range list {
				shapeOnly(x)
			}
			equal(t, links(open(t, Options{}, recorded(t, capture.Run{ID: "r"}, list...))), c.want)
		})
	}
}

func TestUnlinkedLooksForNoConversation(t *testing.T) {
	dir := recorded(t, capture.Run{ID: "r"}, chat(0, "a", "user: q"), chat(2, "b", "user: q", "assistant: a", "user: r"))
	equal(t, links(open(t, Options{Unlinked: true}, dir)), []string{"-", "-"})
	fromFile := open(t, Options{Unlinked: true}, saved(t, open(t, Options{}, dir), "t.jsonl"))
	equal(t, links(fromFile), []string{"-", "-"})
	equal(t, len(fromFile.Warnings()), 0)
}

func TestACapturesSubAgentsAreLinked(t *testing.T) {
	const (
		task, result = "Count the lighthouses.", "There are eleven."
		spawn        = `{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{\"task\":\"` + task + `\"}"}}]}`
	)
	for _, shaped := range []bool{false, true} {
		list := []*capture.Exchange{
			chat(0, spawn, "user: q"), chat(1.5, result, "user: "+task), chat(2, "no", "user: other"), chat(3.25, "done", "user: q", spawn, "tool: "+result),
		}
		list[2].IDs.Client = []capture.ClientID{{Role: capture.SessionID, Place: "header:session-id", Hash: "abc"}}
		list[2].Labels = []capture.Label{{Name: "job", Value: "nightly"}}
		for _, x := range list {
			if shaped {
				shapeOnly(x)
			}
		}
		dir := recorded(t, capture.Run{ID: "r"}, list...)
		graph := func(o Options) []string {
			return column(open(t, o, dir), func(r *Request) string {
				return fmt.Sprint(r.Session, " ", []string{r.Parent, r.SpawnedBy}, r.Joins, r.Think)
			})
		}
		equal(t, graph(Options{}), []string{"r/0 [ ] [] 0s", "r/0 [ r/0] [] 500ms", "abc [ ] [] 0s", "r/0 [r/0 ] [r/1] 750ms"})
		equal(t, graph(Options{Unlinked: true})[2], "abc [ ] [] 0s")
		equal(t, graph(Options{SessionBy: "job"})[2], "nightly [ ] [] 0s")
		_, err := Open(t.Context(), []string{dir}, Options{SessionBy: "jbo"})
		failsWith(t, err, `no exchange has the label "jbo"; there are job`)
		if text := written(t, open(t, Options{ShapeKey: []byte("key")}, dir)); strings.Contains(text, "phrases") {
			t.Errorf("the trace holds hashes of phrases:\n%s", text)
		}
	}
}
