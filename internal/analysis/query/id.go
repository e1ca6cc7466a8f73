package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// findID returns the test for what a user means by an id: an exchange's own, else one
// that its client or engine gave it, else an ending that only one exchange's has.
func findID(exchanges Exchanges, id string) (func(*capture.Exchange) (int, bool), error) {
	given := func(x *capture.Exchange) bool { return x.IDs.Request == id || x.IDs.Reply == id || x.IDs.Trace == id }
	var endings []string
	wasGiven := false
	for x, err := range exchanges {
		if err != nil {
			return nil, err
		}
		own := x.ID()
		if own == id {
			return byText(FieldNamed(idField), id), nil
		}
		wasGiven = wasGiven || given(x)
		if len(endings) < 2 && strings.HasSuffix(own, id) {
			endings = append(endings, own)
		}
	}
	switch {
	case wasGiven || len(endings) == 0:
		return func(x *capture.Exchange) (int, bool) { return 0, given(x) }, nil
	case len(endings) > 1:
		return nil, fmt.Errorf("several ids end in %q, such as %s and %s; give more of it", id, endings[0], endings[1])
	default:
		return byText(FieldNamed(idField), endings[0]), nil
	}
}

// isOfSession takes a session's name, or the id that its client sent, raw or hashed.
func isOfSession(name string) func(*capture.Exchange) (int, bool) {
	hash := identity.Hash(name)
	sent := func(id capture.ClientID) bool {
		return id.Role == capture.SessionID && (id.Hash == name || id.Hash == hash)
	}
	return func(x *capture.Exchange) (int, bool) {
		return 0, x.Session == name || x.Session == hash || slices.ContainsFunc(x.IDs.Client, sent)
	}
}
