package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Evidence says how a session is known.
type Evidence string

// The kinds of evidence, best first.
const (
	Stored    Evidence = "stored"  // a replay stored it
	ByLabel   Evidence = "label"   // Linker.By
	ByID      Evidence = "id"      // the id of a session or an agent
	ByReplyID Evidence = "reply"   // previous_response_id
	ByHistory Evidence = "history" // it holds a recorded reply, or repeats a failed request
	ByQuote   Evidence = "quote"   // its prompt quotes a recorded tool call
	Alone     Evidence = "alone"   // it is the first of its session, and may be the last
)

func weaker(a, b Evidence) Evidence {
	order := []Evidence{Alone, Stored, ByLabel, ByID, ByReplyID, ByHistory, ByQuote}
	return order[max(0, slices.Index(order, a), slices.Index(order, b))]
}

// Check returns an error if there were exchanges, and none had the label By.
func (l *Linker) Check() error {
	switch {
	case l.By == "" || l.labels == nil || l.labels[l.By]:
		return nil
	case len(l.labels) == 0:
		return fmt.Errorf("--session-by: no exchange has the label %q, or any other; record one with `proxy --label`", l.By)
	}
	return fmt.Errorf("--session-by: no exchange has the label %q; there are %s", l.By, strings.Join(slices.Sorted(maps.Keys(l.labels)), ", "))
}
