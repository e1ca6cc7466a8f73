package job

import (
	"context"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/render"
)

// replayOf returns the run of a replayed exchange, whose sessions other runs play too.
// A proxy's sessions outlast its restarts, so all its runs count as "".
func replayOf(x *capture.Exchange) string {
	if x.Origin == nil {
		return ""
	}
	return x.Run
}

// addSession gives shown the name and the tree of the session of x.
func (f *finder) addSession(ctx context.Context, x *capture.Exchange, shown *render.Shown) error {
	read, err := f.mayShareSession(ctx, x, shown)
	if err != nil {
		return err
	}
	// The name is known only once x is reached, so all links are kept, but no exchange.
	type member struct {
		id    string
		start time.Time
		link  session.Link
	}
	sessions, linker := map[string][]member{}, session.Linker{By: f.selection.Label}
	q := capture.Query{RequestBodies: true, ReplyBodies: true}
	if x.Origin != nil {
		q.Runs = []string{x.Run}
	}
	for other, err := range measure.Ahead(ctx, read(q)) {
		if err != nil {
			return err
		}
		if replayOf(other) == replayOf(x) {
			m := member{other.ID(), other.Start, linker.Link(other)}
			if sessions[m.link.Session] = append(sessions[m.link.Session], m); m.id == x.ID() {
				shown.Session = m.link.Session
			}
		}
	}
	members := sessions[shown.Session]
	if len(members) == 0 {
		return f.notFound(x.ID()) // its segment was deleted meanwhile
	}

	linkOf, starts := map[string]session.Link{}, map[int64]bool{}
	for _, m := range members {
		linkOf[m.id], starts[m.start.UnixNano()] = m.link, true
	}
	q.RequestBodies, q.Since, q.Until = false, members[0].start, members[len(members)-1].start.Add(1)
	q.StartsAt = func(start time.Time) bool { return starts[start.UnixNano()] }
	var xs []*capture.Exchange
	var links []session.Link
	for member, err := range read(q) {
		if err != nil {
			return err
		}
		if link, ok := linkOf[member.ID()]; ok {
			xs, links = append(xs, member), append(links, link)
		}
	}
	shown.Tree, shown.Times = session.Tree(xs, links), measure.SessionOf(xs)
	return nil
}

// mayShareSession returns a reader of the exchanges that must be linked to find the
// session of x. Where it may miss some, it warns in shown.
func (f *finder) mayShareSession(ctx context.Context, x *capture.Exchange, shown *render.Shown) (func(capture.Query) query.Exchanges, error) {
	if x.Session != "" {
		return f.sharingNames(ctx, x)
	}
	small, err := f.holdsAtMost(ctx, contentExchanges, contentBytes)
	switch {
	case err != nil:
		return nil, err
	case small:
		return func(q capture.Query) query.Exchanges { return f.ExchangesContext(ctx, q) }, nil
	case len(session.Names(x, f.selection.Label)) > 0:
		shown.Warnings = append(shown.Warnings, "The capture is large, so only ids and labels were followed. Requests that only their text ties to this session are left out.")
		return f.sharingNames(ctx, x)
	}
	shown.Warnings = append(shown.Warnings, "The capture is large and the request has no session id, so its session was looked for only an hour either way.")
	return func(q capture.Query) query.Exchanges {
		if q.Since.IsZero() {
			q.Since, q.Until = x.Start.Add(-measure.SessionMargin), x.Start.Add(measure.SessionMargin)
		}
		return f.ExchangesContext(ctx, q)
	}, nil
}

// sharingNames searches once more for each level of sub-agents that brings new ids.
func (f *finder) sharingNames(ctx context.Context, x *capture.Exchange) (func(capture.Query) query.Exchanges, error) {
	names := session.Names(x, f.selection.Label)
	known := func(name string) bool { return slices.Contains(names, name) }
	for {
		hits, before := f.search(ctx, names), len(names)
		for other, err := range hits(capture.Query{}) {
			if err != nil {
				return nil, err
			}
			if more := session.Names(other, f.selection.Label); slices.ContainsFunc(more, known) {
				names = append(names, slices.DeleteFunc(more, known)...)
			}
		}
		if len(names) == before {
			return hits, nil
		}
	}
}

// holdsAtMost reads no further than it must.
func (c *Capture) holdsAtMost(ctx context.Context, exchanges int, bodyBytes int64) (bool, error) {
	for x, err := range c.ExchangesContext(ctx, capture.Query{}) {
		if err != nil {
			return false, err
		}
		if exchanges, bodyBytes = exchanges-1, bodyBytes-x.Request.Size-x.Reply.Size; exchanges < 0 || bodyBytes < 0 {
			return false, nil
		}
	}
	return true, nil
}
