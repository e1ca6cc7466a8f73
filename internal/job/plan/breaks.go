package plan

import (
	"context"

	"github.com/tokentape/tokentape/internal/render"
)

// findBreaks adds the places at which the source's prefixes break.
func (p *planner) findBreaks(ctx context.Context) error {
	found, err := p.trace.PrefixBreaks(ctx, p.ShowPrompts)
	p.result.Parts = append(p.result.Parts, render.PrefixBreaks(found))
	return err
}
