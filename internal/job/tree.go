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

// A member is what is kept of a session's exchange in order to read it again.
type member struct {
	id    string
	start time.Time
	link  session.Link
}

// readMembers narrows q to the members, which are in order of start, so that no other
// exchange is decoded. It passes each to visit with its index.
func readMembers(read func(capture.Query) query.Exchanges, q capture.Query, members []member, visit func(int, *capture.Exchange)) error {
	starts, places := map[int64]bool{}, map[string]int{}
	for i, m := range members {
		starts[m.start.UnixNano()], places[m.id] = true, i
	}
	q.Since, q.Until = members[0].start, members[len(members)-1].start.Add(1)
	q.StartsAt = func(start time.Time) bool { return starts[start.UnixNano()] }
	for x, err := range read(q) {
		if err != nil {
			return err
		}
		if i, ok := places[x.ID()]; ok {
			visit(i, x)
		}
	}
	return nil
}

// addSession gives shown the name and the tree of the session of x.
func (f *finder) addSession(ctx context.Context, x *capture.Exchange, shown *render.Shown) error {
	read, err := f.mayShareSession(ctx, x, shown)
	if err != nil {
		return err
	}
	// The name is known only once x is reached, so all links are kept, but no exchange.
	sessions, linker := map[string][]member{}, session.Linker{By: f.selection.Label}
	q := capture.Query{RequestBodies: true, ReplyBodies: true}
	if x.Origin != nil {
		q.Runs = []string{x.Run}
	}
	for other, err := range measure.Ahead(ctx, read(q)) {
		if err != nil {
			return err
		}
		if session.ReplayOf(other) == session.ReplayOf(x) {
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

	q.RequestBodies = false
	var xs []*capture.Exchange
	var links []session.Link
	err = readMembers(read, q, members, func(i int, x *capture.Exchange) { xs, links = append(xs, x), append(links, members[i].link) })
	if err != nil {
		return err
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
	small, _, err := f.holdsAtMost(ctx, capture.Query{}, contentExchanges, contentBytes)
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
