package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A sender is what an exchange's ids and labels say of who sent it.
type sender struct {
	// session is empty if nothing names one. So it is for an agent that is new and
	// names only itself: a quote may yet show that another spawned it.
	session string
	named   Evidence
	// agent and parentAgent are nil if they are not named, or the parent was not recorded.
	agent, parentAgent *agent
	// ownID is the hash of the agent's id.
	ownID string
	// labels and trace are hashes of the labels and the trace id, which tend to stay the same within a session.
	labels, trace uint64
}

// An agent is all the requests that were sent under one id or, without ids, one label.
type agent struct {
	session string
	hasID   bool
	running []*call
	// last is the request that ended last, and lastCaller the last that called a tool.
	last, lastCaller *call
	// sideCalls began conversations of their own, for no tool call.
	sideCalls []*call
	// main is its latest thread that had tools.
	main *thread
}

// An agentKey has the names of an agent's session too, as clients may call all their roots alike.
type agentKey struct{ stored, session, id, label string }

func (l *Linker) sender(x *capture.Exchange) (s sender) {
	const maxLabels = 64
	var label string
	for _, one := range x.Labels {
		s.labels += combine(hashText(one.Name), hashText(one.Value))
		if one.Name == l.By {
			label = one.Value
		}
		if one.Name == l.By || len(l.labels) < maxLabels {
			l.labels[one.Name] = true
		}
	}
	s.trace = hashText(x.IDs.Trace)

	tree, own, parent := idOf(x, capture.SessionID), idOf(x, capture.AgentID), idOf(x, capture.ParentID)
	s.ownID = cmp.Or(own, tree)
	// Claude Code names no parent where that is the main thread.
	if id := cmp.Or(parent, tree); id != "" && id != s.ownID {
		s.parentAgent, _ = l.agents.Get(agentKey{stored: x.Session, session: tree, id: id})
		if s.parentAgent == nil && tree == s.ownID { // each agent calls itself a session
			s.parentAgent, _ = l.agents.Get(agentKey{stored: x.Session, session: id, id: id})
		}
	}
	key := agentKey{stored: x.Session, session: tree, id: s.ownID}
	if s.ownID == "" {
		key.label = label
	}
	if key != (agentKey{}) {
		if s.agent, _ = l.agents.Get(key); s.agent == nil {
			s.agent = &agent{hasID: s.ownID != ""}
			l.agents.Put(key, s.agent)
		}
	}

	s.named = ByID
	switch {
	case label != "":
		s.session, s.named = labelled(x, label)
	case x.Session != "":
		s.session, s.named = x.Session, Stored
	case s.agent != nil && s.agent.session != "":
		s.session = s.agent.session
	case s.parentAgent != nil:
		s.session = s.parentAgent.session
	default:
		s.session = cmp.Or(tree, parent)
	}
	return s
}

func idOf(x *capture.Exchange, role capture.IDRole) string {
	for _, id := range x.IDs.Client {
		if id.Role == role {
			return id.Hash
		}
	}
	return ""
}

// mayContinue reports whether the ids allow a request of s to be the turn after c.
func (s *sender) mayContinue(c *call) bool {
	switch {
	case s.session != "" && s.session != c.session:
		return false
	case s.ownID == "":
		return true
	}
	return c.agent == s.agent || s.session != "" && s.parentAgent == nil && (c.agent == nil || !c.agent.hasID)
}

// likeness is higher the more s has in common with the sender of c.
func (s *sender) likeness(c *call) int {
	return 2*count(s.labels == c.labels) + count(s.trace == c.trace)
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

// settle takes note of the requests that have ended by now.
func (a *agent) settle(now time.Duration) {
	a.running = slices.DeleteFunc(a.running, func(c *call) bool {
		if c.end > now {
			return false
		}
		if a.last == nil || c.end >= a.last.end {
			a.last = c
		}
		if c.calledTool && (a.lastCaller == nil || c.end >= a.lastCaller.end) {
			a.lastCaller = c
		}
		return true
	})
}
