package job

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// shownIDs is the exchange that Show finds, its session, the tree and the others.
func shownIDs(t *testing.T, dirs []string, id string, o ShowOptions) string {
	shown, err := Show(t.Context(), dirs, id, o)
	if err != nil {
		return err.Error()
	}
	var words []string
	if x := shown.Exchange; x != nil {
		if words = append(words, x.ID()); x.Request.Body == nil {
			t.Errorf("%s has no body", x.ID())
		}
	}
	words = append(words, "in", shown.Session)
	for _, n := range shown.Tree {
		words = append(words, fmt.Sprint(strings.Repeat(">", n.Depth), n.ID(), "+", n.Wait))
	}
	for _, x := range shown.Others {
		words = append(words, "or", x.ID())
	}
	return strings.Join(words, " ")
}

func TestShowFindsSessionsInCapturesOfAnySize(t *testing.T) {
	small, large := recordChats(t, 100), recordChats(t, 100<<20)
	for _, c := range []struct {
		id           string
		o            ShowOptions
		small, large string
	}{
		{"run/3", ShowOptions{}, "run/3 in run/2", "run/3 in "},
		{"run/2", ShowOptions{}, "run/2 in run/2 run/2+0s run/3+59s", "run/2 in "},
		{"/1", ShowOptions{Tree: true}, "in run/0 run/0+0s run/1+9m59s", ""},
		{"5", ShowOptions{}, "run/5 in c0ffee", ""},
		{"c0ffee", ShowOptions{}, "in c0ffee run/4+0s run/5+2m59s", ""},
		{"b", ShowOptions{SessionBy: "chat"}, "in b run/2+0s run/3+59s", ""},
	} {
		if got := shownIDs(t, small, c.id, c.o); got != c.small {
			t.Errorf("%s in a small capture: got %q, want %q", c.id, got, c.small)
		}
		if c.large == "" {
			c.large = c.small
		}
		if got := shownIDs(t, large, c.id, c.o); got != c.large {
			t.Errorf("%s in a large capture: got %q, want %q", c.id, got, c.large)
		}
	}
}

func TestShowTakesEveryFormOfID(t *testing.T) {
	dir := t.TempDir()
	record := func(run string, kind capture.RunKind, xs ...capture.Exchange) {
		w, err := capture.Create(dir, capture.Run{ID: run, Kind: kind}, capture.WriterOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, x := range xs {
			x.Start = epoch.Add(time.Duration(x.Number) * time.Second)
			x.Due, x.Dialect, x.Outcome, x.Reply.End = x.Start, "chat", capture.OK, time.Second
			x.Request = capture.Request{Size: 100 << 20, Body: []byte("{}")}
			w.Write(&x)
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
	}
	// Each agent calls itself a session, and names only the one above it.
	agent := func(own, parent string) capture.IDs {
		return capture.IDs{Client: []capture.ClientID{{Role: capture.SessionID, Hash: own}, {Role: capture.ParentID, Hash: parent}}}
	}
	const hash = "ba7816bf8f01cfea" // the first 16 digits of: printf abc | sha256sum
	record("live", capture.ProxyRun,
		capture.Exchange{Number: 1, IDs: capture.IDs{Request: "retried", Trace: "4bf92f35"}},
		capture.Exchange{Number: 11, IDs: capture.IDs{Request: "retried", Reply: "chatcmpl-1"}},
		capture.Exchange{Number: 20, IDs: agent(hash, "")},
		capture.Exchange{Number: 22, IDs: agent("child", hash)},
		capture.Exchange{Number: 23, IDs: agent("stranger", "")},
		capture.Exchange{Number: 25, IDs: agent("grandchild", "child")},
		capture.Exchange{Number: 29, IDs: agent("great", "grandchild")},
	)
	for _, run := range []string{"pass1", "pass2"} {
		record(run, capture.ReplayRun,
			capture.Exchange{Number: 40, Session: "s", Origin: &capture.Origin{ID: "23"}},
			capture.Exchange{Number: 42, Session: "s", Origin: &capture.Origin{ID: "gone/9"}},
			capture.Exchange{Number: 44, Session: "s@2", Origin: &capture.Origin{ID: "gone/9", Loop: 2}},
		)
	}
	const family = "in " + hash + " live/20+0s >live/22+1s >>live/25+2s >>>live/29+3s"
	for id, want := range map[string]string{
		"live/11":         "live/11 in ",
		"ve/1":            "live/1 in ",
		"/23":             "live/23 in stranger",
		"live/25":         "live/25 in ",
		"4bf92f35":        "live/1 in ",
		"chatcmpl-1":      "live/11 in ",
		"retried":         "live/1 in  or live/11",
		"23":              "pass1/40 in s or pass2/40",
		"gone/9":          "pass1/42 in s or pass2/42",
		"gone/9 (loop 2)": "pass1/44 in s@2 or pass2/44",
		"s":               "in s pass1/40+0s pass1/42+1s or pass2/40",
		"abc":             family,
		hash:              family,
		"great":           family,
		"1":               `several ids end in "1", such as live/1 and live/11; give more of it`,
	} {
		if got := shownIDs(t, []string{dir}, id, ShowOptions{}); got != want {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}
	for _, id := range []string{"live/2", "chat", "chatcmpl"} {
		if got := shownIDs(t, []string{dir}, id, ShowOptions{}); !strings.HasPrefix(got, "no exchange or session has the id") {
			t.Errorf("%s: got %q", id, got)
		}
	}
}
