package replay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

// parentAndChild are two agents of OpenCode.
func parentAndChild() []trace.Request {
	requests := spaced(2, 20*ms)
	requests[0].Labels = []capture.Label{{Name: "tenant", Value: "acme"}}
	requests[0].Body = fixed(`{"model":"m","prompt_cache_key":"ses_old","messages":[{"role":"user","content":"0"}]}`)
	requests[0].ClientIDs = []capture.ClientID{
		{Role: capture.AgentID, Place: "header:x-session-id", Hash: "a"}, {Role: capture.AgentID, Place: "body:prompt_cache_key", Hash: "a"},
	}
	requests[1].ClientIDs = []capture.ClientID{
		{Role: capture.AgentID, Place: "header:x-session-id", Hash: "b"}, {Role: capture.ParentID, Place: "header:x-parent-session-id", Hash: "a"},
	}
	return requests
}

// wantFreshIDs checks that the engine saw n pairs, no two of which share an id.
func wantFreshIDs(t *testing.T, engine *scripted, n int) {
	t.Helper()
	seen := map[string]bool{}
	var parents, named []string
	for _, a := range engine.arrivals() {
		id := a.Header.Get("X-Session-Id")
		if len(id) != 36 || seen[id] {
			t.Fatalf("the id %q is no UUID, or came twice", id)
		}
		seen[id] = true
		if parent := a.Header.Get("X-Parent-Session-Id"); parent != "" {
			named = append(named, parent)
		} else if parents = append(parents, id); gjson.Get(a.body, "prompt_cache_key").Str != id {
			t.Errorf("%s sent %s", id, a.body)
		}
	}
	slices.Sort(parents)
	if slices.Sort(named); len(parents) != n || !slices.Equal(parents, named) {
		t.Errorf("the parents are %q, and the children name %q", parents, named)
	}
}

func TestIDsAreFreshInEachRunAndLoop(t *testing.T) {
	engine := script(t, sayHello)
	p := play(t, Options{BaseURL: engine.URL, Runs: 2, Duration: 80 * ms}, parentAndChild()...)
	p.want(t, 8, capture.OK)
	wantFreshIDs(t, engine, 4)
	for _, x := range p.exchanges {
		if want := map[string]string{"0": "[{tenant acme}]", "1": "[]"}[x.Origin.ID]; fmt.Sprint(x.Labels) != want || len(x.IDs.Client) != 2 {
			t.Errorf("request %s has %v and %v", x.Origin.ID, x.Labels, x.IDs)
		}
	}
}

func TestTheUsersHeaderWinsOverAFreshID(t *testing.T) {
	engine := script(t, sayHello)
	play(t, Options{BaseURL: engine.URL, Header: map[string][]string{"X-Session-Id": {"mine"}}}, parentAndChild()[0])
	if got := strings.Join(engine.arrivals()[0].Header.Values("X-Session-Id"), ","); got != "mine" {
		t.Errorf("got %s", got)
	}
}
