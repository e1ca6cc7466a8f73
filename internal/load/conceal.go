package load

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// A concealer hashes who sent the requests of one source, as a proxy that records
// shapes under the same key does. A plain hash would let anyone test a guess at an id.
type concealer struct {
	identity.Concealer
	// textLabels holds, by run, the labels that are the operator's own and stay.
	textLabels map[string][]string
	// plain holds the IDs that may name a session. They say nothing that the request does not.
	plain map[string]bool
}

func newConcealer(key []byte, runs []capture.Run) *concealer {
	c := &concealer{identity.NewConcealer(key), map[string][]string{}, map[string]bool{}}
	for _, run := range runs {
		c.textLabels[run.ID] = strings.Split(settings.Parse(run.Settings).TextLabels, ",")
	}
	return c
}

// conceal leaves a shape as it is, since it was concealed when it was taken.
func (c *concealer) conceal(r *Request) {
	if r.Session == "" || r.Session == r.ID {
		c.plain[r.ID] = true
	}
	if r.Body != nil && r.Body.form == Shaped {
		return
	}
	if !c.plain[r.Session] {
		r.Session = c.Value(r.Session)
	}
	run := r.ID[:max(0, strings.LastIndexByte(r.ID, '/'))]
	r.ClientIDs, r.Labels = c.ClientIDs(r.ClientIDs), slices.Clone(r.Labels)
	c.ConcealLabels(r.Labels, c.textLabels[run])
}
