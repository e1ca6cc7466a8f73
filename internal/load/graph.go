package load

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"
)

// A graph holds what a pass through a trace must know ahead, so that it can forget
// each request after the last link to it and each session after its last request.
// A request on its own takes no room.
type graph struct {
	// linked is by the ID of each request that another links to.
	linked map[string]linkCounts
	// lengths counts the requests of each session that may have several.
	lengths map[string]int32
	// crossing counts the links from one session to another, which are dropped.
	crossing int
}

type linkCounts struct {
	// named counts all the later links to a request, dependents those of its own
	// session, and followers those of them that are a Parent.
	named, dependents, followers int32
}

// names holds the requests and sessions that some other request names.
type names struct{ requests, sessions map[string]bool }

func newNames() names { return names{map[string]bool{}, map[string]bool{}} }

func (n names) add(r *Request) {
	for id := range r.Links() {
		n.requests[id] = true
	}
	if r.Session != "" && r.Session != r.ID {
		n.sessions[r.Session] = true
	}
}

// newGraph reads source, unless all its requests are on their own. Each of the
// named requests must be the only one with its ID.
func newGraph(source Requests, named names) (graph, error) {
	g := graph{linked: map[string]linkCounts{}, lengths: map[string]int32{}}
	if len(named.requests)+len(named.sessions) == 0 {
		return g, nil
	}
	sessionOf := map[string]string{}
	for r, err := range source {
		if err != nil {
			return g, err
		}
		session := r.Session
		for id := range r.Links() {
			theirs, earlier := sessionOf[id]
			if !earlier {
				continue
			}
			counts := g.linked[id]
			if counts.named++; cmp.Or(session, theirs) == theirs {
				session = theirs
				counts.dependents++
			} else {
				g.crossing++
			}
			g.linked[id] = counts
		}
		session = cmp.Or(session, r.ID)
		if sessionOf[r.Parent] == session {
			counts := g.linked[r.Parent]
			counts.followers++
			g.linked[r.Parent] = counts
		}
		if _, seen := sessionOf[r.ID]; seen {
			return g, fmt.Errorf("two requests have the id %q, which another names as its parent; give each its own", r.ID)
		}
		if named.requests[r.ID] {
			sessionOf[r.ID] = session
		}
		if session != r.ID || named.requests[r.ID] || named.sessions[session] {
			g.lengths[session]++
		}
	}
	return g, nil
}

func (g *graph) warn(warnings []string) []string {
	if g.crossing == 0 {
		return warnings
	}
	return append(slices.Clip(warnings), fmt.Sprintf("Left out: %s from one session to another. A request waits only for those of its own session.", english.Plural(g.crossing, "link", "")))
}

// A walk is one pass through a graph's trace.
type walk struct {
	*graph
	// awaited holds, by ID, the requests that have links to them still to come.
	awaited map[string]*awaited
	// passed counts the requests so far of each session that has more.
	passed map[string]int
}

type awaited struct {
	session, conversation string
	links                 int32
}

func (g *graph) walk() *walk { return &walk{g, map[string]*awaited{}, map[string]int{}} }

// fill completes the next request.
func (w *walk) fill(r *Request) {
	r.Conversation = r.ID
	if parent := w.follow(r, r.Parent); parent != nil {
		r.Conversation = parent.conversation
	} else {
		r.Parent, r.ReplyTurn = "", 0
	}
	if w.follow(r, r.SpawnedBy) == nil {
		r.SpawnedBy = ""
	}
	given := r.Joins
	r.Joins = nil
	for _, id := range given {
		if w.follow(r, id) != nil {
			r.Joins = append(r.Joins, id)
		}
	}
	if !r.hasLinks() {
		r.Think = 0
	}

	r.Session = cmp.Or(r.Session, r.ID)
	r.Place, r.SessionLen = w.passed[r.Session], max(1, int(w.lengths[r.Session]))
	if r.Place+1 < r.SessionLen {
		w.passed[r.Session]++
	} else {
		delete(w.passed, r.Session)
	}
	counts := w.linked[r.ID]
	if r.Followers, r.Dependents = int(counts.followers), int(counts.dependents); counts.named > 0 {
		w.awaited[r.ID] = &awaited{r.Session, r.Conversation, counts.named}
	}
}

// follow returns the target of one of r's links, or nil if the link is to be
// dropped. A request without a session takes the target's.
func (w *walk) follow(r *Request, id string) *awaited {
	target := w.awaited[id]
	if target == nil {
		return nil
	}
	if target.links--; target.links == 0 {
		delete(w.awaited, id)
	}
	if r.Session = cmp.Or(r.Session, target.session); r.Session != target.session {
		return nil
	}
	return target
}
