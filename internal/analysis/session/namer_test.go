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
