package job

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/render"
)

// ShowOptions say what Show looks for.
type ShowOptions struct {
	// Tree asks for the session of the exchange that the id means.
	Tree bool
	// SessionBy names a label whose value is the session.
	SessionBy string
}

const (
	// maxOthers caps the further exchanges of one id that are listed.
	maxOthers = 20
	// Up to these sizes, reading every body to name an exchange's session goes unnoticed.
	quickExchanges = 5000
	quickBytes     = 32 << 20
)

// Show finds the exchange or the session that id means.
func Show(ctx context.Context, locations []string, id string, o ShowOptions) (*render.Shown, error) {
	c, err := Open(ctx, locations, capture.Query{})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	f := &finder{Selected: &Selected{Capture: c, selection: Selection{Sessions: Sessions{Label: o.SessionBy}}}}
	if err := f.checkLabel(ctx); err != nil {
		return nil, err
	}
	shown, err := f.show(ctx, id, o.Tree)
	if err != nil {
		return nil, err
	}
	shown.Warnings = append(measure.DamageWarnings(c.Damage()), shown.Warnings...)
	return shown, nil
}

// A finder looks things up in a capture without decoding all of it.
type finder struct {
	*Selected
	// hits reads what the last search found, which was for the texts in searched.
	hits     func(capture.Query) query.Exchanges
	searched []string
}

func (f *finder) search(ctx context.Context, texts []string) func(capture.Query) query.Exchanges {
	if slices.ContainsFunc(texts, func(text string) bool { return !slices.Contains(f.searched, text) }) {
		f.hits, f.searched = f.Search(ctx, texts...), slices.Clone(texts)
	}
	return f.hits
}

func (f *finder) show(ctx context.Context, id string, tree bool) (*render.Shown, error) {
	shown := &render.Shown{}
	x, namesSession, err := f.find(ctx, id, shown)
	if err != nil {
		return nil, err
	}
	if namesSession || tree {
		if !namesSession {
			shown.Marked = x.ID()
		}
		return shown, f.addSession(ctx, x, shown)
	}
	splits, err := f.Explain(ctx, []*capture.Exchange{x})
	if err != nil {
		return nil, err
	}
	shown.Exchange, shown.Why = x, splits[0]
	// A sub-agent that names only its parent does not say who the root is.
	if len(session.Names(x, f.selection.Label)) == 1 {
		shown.Session, _ = (&session.Namer{By: f.selection.Label}).Name(x)
	}
	quick, _, err := f.holdsAtMost(ctx, capture.Query{}, quickExchanges, quickBytes)
	if err == nil && (quick || shown.Session == id) {
		err = f.addSession(ctx, x, shown)
	}
	// A session without ids is named after its first exchange, so one id can mean both.
	if shown.Session != id || len(shown.Tree) < 2 {
		shown.Tree = nil
	}
	return shown, err
}

// find returns the first exchange that id means, with its bodies, or else the first of
// the session that it names. It lists any other that id could mean in shown.
func (f *finder) find(ctx context.Context, id string, shown *render.Shown) (x *capture.Exchange, namesSession bool, err error) {
	if x, err = f.Exchange(ctx, id); x != nil || err != nil {
		return x, false, err
	}
	hits := f.search(ctx, query.StoredForms(id))
	records := hits(capture.Query{})
	means, err := query.ID(records, id)
	if !means.Whole { // the name of a session is a better match than an ending
		if x, err := first(query.Filter(records, f.beginsSession(id)), shown); x != nil || err != nil {
			return x, true, err
		}
	}
	if err == nil {
		x, err = first(query.Filter(records, means.Is), shown)
	}
	switch {
	case err != nil:
		return nil, false, err
	case x == nil:
		return nil, false, f.notFound(id)
	}
	withBodies := capture.Query{Since: x.Start, Until: x.Start.Add(1), Runs: []string{x.Run}, RequestBodies: true, ReplyBodies: true}
	for whole, err := range hits(withBodies) {
		if err != nil || whole.Number == x.Number {
			return whole, false, err
		}
	}
	return nil, false, f.notFound(id)
}

// first returns the first exchange, or nil, and lists the rest in shown.
func first(exchanges query.Exchanges, shown *render.Shown) (first *capture.Exchange, err error) {
	for x, err := range exchanges {
		switch {
		case err != nil:
			return nil, err
		case first == nil:
			first = x
		case len(shown.Others) < maxOthers:
			shown.Others = append(shown.Others, x)
		default:
			shown.Unlisted++
		}
	}
	return first, nil
}

// beginsSession picks the first exchange of the named session, and that of each replay of it.
func (f *finder) beginsSession(name string) func(*capture.Exchange) bool {
	forms, inSession, begun := query.StoredForms(name), query.InSession(name), map[string]bool{}
	named := func(text string) bool { return slices.Contains(forms, text) }
	return func(x *capture.Exchange) bool {
		if begun[session.ReplayOf(x)] || !inSession(x) && !slices.ContainsFunc(session.Names(x, f.selection.Label), named) {
			return false
		}
		begun[session.ReplayOf(x)] = true
		return true
	}
}

func (f *finder) notFound(id string) error {
	text := fmt.Sprintf("no exchange or session has the id %q; `tokentape report --slowest 10` and `tokentape export --no-bodies` print ids", id)
	if len(f.Damage()) > 0 {
		text += ". The capture is damaged; `tokentape verify` says what was lost"
	}
	if measure.Missing(f.Runs(), capture.Query{}) > 0 {
		text += ". Some of the capture's segments were deleted, or left out"
	}
	return errors.New(text)
}
