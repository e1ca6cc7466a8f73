package query

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// RequestID is the same for an exchange and for every replay of it. compare prints it.
func RequestID(x *capture.Exchange) string {
	switch {
	case x.Origin == nil:
		return x.ID()
	case x.Origin.Loop > 0:
		return fmt.Sprintf("%s (loop %d)", x.Origin.ID, x.Origin.Loop)
	}
	return x.Origin.ID
}

var loopMark = regexp.MustCompile(` \(loop [0-9]+\)$`)

// StoredForms returns the texts under which a record may hold what a user gave as an id.
func StoredForms(id string) []string {
	return slices.Compact([]string{id, loopMark.ReplaceAllString(id, ""), identity.Hash(id)})
}

// A Meaning is what an id stands for in some exchanges.
type Meaning struct {
	Is func(*capture.Exchange) bool
	// Whole says that some exchange has the id as it was given, not only as an ending.
	Whole bool
	// Completed is the id of which it is only the ending, if any.
	Completed string
}

// ID finds what a user means by an id: an exchange's own, else one that its client,
// engine or trace gave it, else an ending that only one exchange's has.
func ID(exchanges Exchanges, id string) (Meaning, error) {
	given := func(x *capture.Exchange) bool {
		return x.IDs.Request == id || x.IDs.Reply == id || x.IDs.Trace == id || x.Origin != nil && RequestID(x) == id
	}
	has := func(own string) func(*capture.Exchange) bool {
		return func(x *capture.Exchange) bool { return x.ID() == own }
	}
	var endings []string
	wasGiven := false
	for x, err := range exchanges {
		if err != nil {
			return Meaning{}, err
		}
		own := x.ID()
		if own == id {
			return Meaning{Is: has(id), Whole: true}, nil
		}
		wasGiven = wasGiven || given(x)
		if len(endings) < 2 && strings.HasSuffix(own, id) {
			endings = append(endings, own)
		}
	}
	switch {
	case wasGiven || len(endings) == 0:
		return Meaning{Is: given, Whole: wasGiven}, nil
	case len(endings) > 1:
		return Meaning{}, fmt.Errorf("several ids end in %q, such as %s and %s; give more of it", id, endings[0], endings[1])
	default:
		return Meaning{Is: has(endings[0]), Completed: endings[0]}, nil
	}
}

// InSession takes a session's name, or the id that its client sent, raw or hashed.
func InSession(name string) func(*capture.Exchange) bool {
	hash := identity.Hash(name)
	sent := func(id capture.ClientID) bool {
		return id.Role == capture.SessionID && (id.Hash == name || id.Hash == hash)
	}
	return func(x *capture.Exchange) bool {
		return x.Session == name || x.Session == hash || slices.ContainsFunc(x.IDs.Client, sent)
	}
}

func isOfSession(name string) func(*capture.Exchange) (int, bool) {
	in := InSession(name)
	return func(x *capture.Exchange) (int, bool) { return 0, in(x) }
}
