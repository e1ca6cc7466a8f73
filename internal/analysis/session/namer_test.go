package session

import (
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestANamerAgreesWithALinker(t *testing.T) {
	linker, namer := Linker{By: "task"}, Namer{By: "task"}
	for i, test := range []struct{ session, agent, parent, label, want string }{
		// One id for the task, and one for each agent.
		{"s", "", "", "", "s"}, {"s", "child", "", "", "s"}, {"s", "grandchild", "child", "", "s"},
		// Each agent calls itself a session.
		{"a", "", "", "", "a"}, {"b", "", "a", "", "a"}, {"c", "", "b", "", "a"}, {"c", "", "", "", "a"},
		// Only agents have ids.
		{"", "x", "", "", "x"}, {"", "y", "x", "", "x"}, {"", "z", "y", "", "x"}, {"", "", "z", "", "x"},
		{"t", "", "", "mine", "mine"},
	} {
		at := time.Unix(int64(i), 0)
		x := &capture.Exchange{Number: uint64(i), Due: at, Start: at, Dialect: "chat", Outcome: capture.OK}
		for role, hash := range map[capture.IDRole]string{capture.SessionID: test.session, capture.AgentID: test.agent, capture.ParentID: test.parent} {
			if hash != "" {
				x.IDs.Client = append(x.IDs.Client, capture.ClientID{Role: role, Hash: hash})
			}
		}
		if test.label != "" {
			x.Labels = []capture.Label{{Name: "task", Value: test.label}}
		}
		if named, _ := namer.Name(x); named != test.want || linker.Link(x).Session != test.want {
			t.Errorf("%+v: named %q", test, named)
		}
	}
}

func TestALabelKeepsAReplaysCopiesApart(t *testing.T) {
	linker, namer := Linker{By: "task"}, Namer{By: "task"}
	for i, test := range []struct {
		stored, origin string
		loop           int
		want           string
		evidence       Evidence
	}{
		{"job", "r/1", 0, "job", Stored}, {"job~2@1", "r/1~2", 1, "job~2@1", Stored},
		// The replay went by other sessions than the label's.
		{"jobs", "r/1", 0, "job", ByLabel}, {"s~2", "r/1~2", 0, "job~2", ByLabel}, {"s+1~2@3", "r/1+1~2", 3, "job+1~2@3", ByLabel},
	} {
		at := time.Unix(int64(i), 0)
		x := &capture.Exchange{
			Number: uint64(i), Due: at, Start: at, Dialect: "chat", Outcome: capture.OK, Session: test.stored,
			Origin: &capture.Origin{ID: test.origin, Loop: test.loop}, Labels: []capture.Label{{Name: "task", Value: "job"}},
		}
		if named, evidence := namer.Name(x); named != test.want || evidence != test.evidence || linker.Link(x).Session != test.want {
			t.Errorf("%+v: named %q by %s", test, named, evidence)
		}
	}
}
