package job

import (
	"context"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// Where returns the conditions as they were bound to the capture.
func (c *Selected) Where() query.Where { return c.selection.Where }

// Keeper returns the selection as a test of a stored exchange, for those who read
// segments one by one and so cannot find sessions.
func (c *Selected) Keeper(ctx context.Context) (func(*capture.Exchange) bool, error) {
	s := c.selection
	asStored := func(x *capture.Exchange) bool { return s.Selects(x) && s.Where.Keeps(x) }
	if !s.Where.NeedsSessions() {
		return asStored, nil
	}
	// Only the exceptions are held, which are about as many as a session has exchanges.
	exceptions := map[string]bool{}
	for x, err := range c.found(ctx, s.around()) {
		if err != nil {
			return nil, err
		}
		withSession := asStored(x.Exchange)
		if x.Session = ""; withSession != asStored(x.Exchange) {
			exceptions[x.ID()] = true
		}
	}
	return func(x *capture.Exchange) bool {
		nameless := *x
		nameless.Session = ""
		return asStored(&nameless) != exceptions[x.ID()]
	}, nil
}
