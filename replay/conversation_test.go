package replay

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

// after makes r the turn that follows parent, whose reply is r's last but one turn.
func after(parent string, think time.Duration, r trace.Request) trace.Request {
	body, _ := r.Body.Bytes()
	r.Parent, r.Think, r.ReplyTurn = parent, think, int(gjson.GetBytes(body, "messages.#").Int())-2
	return r
}

func threeTurns(think time.Duration) []trace.Request {
	return []trace.Request{
		chat("1", 0, "q1"),
		after("1", think, chat("2", 0, "q1", "old1", "q2")),
		after("2", think, chat("3", 0, "q1", "old1", "q2", "old2", "q3")),
	}
}

func lastTurn(a arrived) string { return gjson.Get(a.body, "messages|@reverse|0.content").Str }

func texts(body string) string { return gjson.Get(body, "messages.#.content").Raw }

func TestTurnWaitsForTheRealReplyAndCarriesIt(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		time.Sleep(40 * ms)
		say(w, `"re" `+lastTurn(a))
	})
	p := play(t, Options{BaseURL: engine.URL, Conversations: true, Speed: 2}, threeTurns(100*ms)...)
	p.want(t, 3, capture.OK)
	got := engine.arrivals()
	if want := `["q1","\"re\" q1","q2","\"re\" q2","q3"]`; texts(got[2].body) != want {
		t.Errorf("the third turn is %s, want %s", texts(got[2].body), want)
	}
	for i, x := range p.exchanges[1:] {
		if gap := got[i+1].at.Sub(got[i].at); gap < 90*ms {
			t.Errorf("turn %d came %v after the one before, want the reply's 40 ms and half of the think time", i+2, gap)
		}
		parent := p.exchanges[i]
		if want := parent.Start.Add(parent.Reply.End + 50*ms).Sub(x.Due); (x.Lag.Turn - want).Abs() > ms {
			t.Errorf("turn %d has the lag %+v, want a Turn of %v", i+2, x.Lag, want)
		}
	}
}

func TestRecordedHistoryFollowsAToolCallOrAFailure(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"failure": func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) },
		"tool call": func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"choices":[{"message":{"tool_calls":[{"function":{"name":"f","arguments":"{}"}}]},"finish_reason":"tool_calls"}]}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			engine := script(t, func(w http.ResponseWriter, a arrived) {
				if lastTurn(a) == "q2" {
					answer(w)
				} else {
					say(w, "new")
				}
			})
			p := play(t, Options{BaseURL: engine.URL, Conversations: true}, threeTurns(0)...)
			got := engine.arrivals()
			if texts(got[1].body) != `["q1","new","q2"]` || texts(got[2].body) != `["q1","old1","q2","old2","q3"]` {
				t.Errorf("the later turns are %s and %s", texts(got[1].body), texts(got[2].body))
			}
			p.wantWarning(t, "1 of 3 requests carried the recorded history")
		})
	}
}

func TestTurnsAreIndependentWithoutTheOption(t *testing.T) {
	engine := script(t, barrier(3))
	p := play(t, Options{BaseURL: engine.URL}, threeTurns(time.Hour)...)
	if p.want(t, 3, capture.OK); texts(string(p.exchanges[1].Request.Body)) != `["q1","old1","q2"]` {
		t.Errorf("the second turn is %s", p.exchanges[1].Request.Body)
	}
}

func TestManyBranchingConversationsUnderOneSlot(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) { say(w, "re "+lastTurn(a)) })
	var requests []trace.Request
	for i := range 100 {
		id := fmt.Sprint(i)
		requests = append(requests, chat(id, 0, id), after(id, 0, chat(id+"a", 0, id, "old", "a")), after(id, 0, chat(id+"b", 0, id, "old", "b")))
	}
	play(t, Options{BaseURL: engine.URL, Conversations: true, MaxConcurrency: 1}, requests...).want(t, 300, capture.OK)
	for _, a := range engine.arrivals() {
		if turns := gjson.Get(a.body, "messages.#.content").Array(); len(turns) == 3 && turns[1].Str != "re "+turns[0].Str {
			t.Errorf("a turn carries another's reply: %s", a.body)
		}
	}
}

func TestAnEmptyReplyInAHistoryIsWarnedOf(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) { say(w, map[string]string{"q1": "a", "q2": " "}[lastTurn(a)]) })
	play(t, Options{BaseURL: engine.URL, Conversations: true}, threeTurns(0)...).wantWarning(t, "1 of 3 requests carried a history with an empty reply")
}
