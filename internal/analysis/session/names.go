package session

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/capture"
)

// Names returns the label's value, stored name or id hashes that tie an exchange to
// others of its session. Each of those others is reached through a chain of shared
// names, unless only its text ties it. by is as in Linker.
func Names(x *capture.Exchange, by string) []string {
	for _, label := range x.Labels {
		if label.Name == by && label.Value != "" {
			return []string{label.Value}
		}
	}
	if x.Session != "" {
		return []string{x.Session}
	}
	tree := idOf(x, capture.SessionID)
	own := cmp.Or(idOf(x, capture.AgentID), tree)
	// Within a tree, an agent may have a name that those of other trees have too.
	if tree != "" && tree != own {
		return []string{tree}
	}
	return slices.DeleteFunc([]string{own, idOf(x, capture.ParentID)}, func(name string) bool { return name == "" })
}

// ReplayOf returns the run of a replayed exchange, since other runs play sessions of the
// same names. A proxy's sessions outlast its restarts, so all its runs count as "".
func ReplayOf(x *capture.Exchange) string {
	if x.Origin == nil {
		return ""
	}
	return x.Run
}
