// Package route picks one of several replicas for each request, by the same rule in
// a replay and in a simulation.
package route

import (
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/recent"
)

// The rules, as --route names them. replay.Route explains them.
const (
	RoundRobin = "round-robin"
	LeastBusy  = "least-busy"
	BySession  = "session"
)

// Check refuses a rule that does not exist.
func Check(rule string) error {
	if rule != RoundRobin && rule != LeastBusy && rule != BySession {
		return fmt.Errorf("--route must be round-robin, least-busy or session, not %q", rule)
	}
	return nil
}

// routedSessions is how many other sessions may send between two requests of one
// before its replica can be forgotten.
const routedSessions = 1 << 18

// A Router follows one rule. It is not safe for concurrent use.
type Router struct {
	rule     string
	turn     int
	sessions recent.Map[string, int]
}

// New returns a router that starts at the first replica. An empty rule is RoundRobin.
func New(rule string) *Router {
	return &Router{rule: rule, sessions: recent.Map[string, int]{Limit: routedSessions}}
}

// Pick returns an index of inFlight, which counts each replica's open requests. The
// session may be empty.
func (r *Router) Pick(session string, inFlight []int) int {
	if picked, known := r.sessions.Get(session); known {
		return picked
	}
	if r.rule == LeastBusy {
		// Equals take turns, or a light load would all go to the first.
		for fewest := slices.Min(inFlight); inFlight[r.turn] != fewest; {
			r.turn = (r.turn + 1) % len(inFlight)
		}
	}
	picked := r.turn
	r.turn = (r.turn + 1) % len(inFlight)
	if r.rule == BySession && session != "" {
		r.sessions.Put(session, picked)
	}
	return picked
}
