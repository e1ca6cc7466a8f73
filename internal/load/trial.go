package load

import (
	"slices"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// TrialCap is the cap of a trial request: the lowest that every API takes.
const TrialCap = dialect.MinResponsesCap

// An Example is a request whose path, header and model a trial request can borrow.
type Example struct {
	API     *dialect.Dialect
	Request Request
}

// keepExample keeps each API's first request that has a reply's length, since one
// without may have been refused when it was recorded.
func (t *Trace) keepExample(r *Request) {
	api := dialect.ByPath(r.Target)
	if api == nil || r.Body == nil {
		return
	}
	i := slices.IndexFunc(t.examples, func(e Example) bool { return e.API == api })
	if i < 0 {
		t.examples = append(t.examples, Example{api, *r})
	} else if t.examples[i].Request.Output.Tokens == 0 && r.Output.Tokens > 0 {
		t.examples[i].Request = *r
	}
}

// Examples returns one request for each known API in the trace.
func (t *Trace) Examples() []Example { return t.examples }

// Added holds the fields that the maker of a trace put in all its bodies.
type Added struct {
	// Optional ones are tried before a run, and taken out if the engine refuses them.
	Optional []dialect.Field
	// Given ones are the user's, and stay.
	Given []dialect.Field
}

// SetAdded must be called before the trace is used.
func (t *Trace) SetAdded(added Added) { t.added = added }

// Added returns what SetAdded was given.
func (t *Trace) Added() Added { return t.added }
