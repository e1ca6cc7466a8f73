package job

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

// A page draws the beginnings of only a few sessions.
const (
	drawnSessions = 3
	drawnRequests = 200
)

var sessionSeed = maphash.MakeSeed()

// sessionKey keeps apart the sessions that have one name in several replays.
func sessionKey(x *capture.Exchange) uint64 {
	return maphash.Comparable(sessionSeed, [2]string{session.ReplayOf(x), x.Session})
}

// A sessionSpan is what is kept of every session while the longest are looked for.
type sessionSpan struct {
	key uint64
	// from and to are in Unix nanoseconds.
	from, to int64
	requests int
}

func longestSpans(exchanges query.Exchanges) ([]sessionSpan, error) {
	spans := map[uint64]sessionSpan{}
	for x, err := range exchanges {
		if err != nil {
			return nil, err
		}
		key, start := sessionKey(x), x.Start.UnixNano()
		s := cmp.Or(spans[key], sessionSpan{key: key, from: start})
		s.to, s.requests = max(s.to, start+int64(measure.End(x))), s.requests+1
		spans[key] = s
	}
	maps.DeleteFunc(spans, func(_ uint64, s sessionSpan) bool { return s.requests < 2 })
	longest := slices.SortedFunc(maps.Values(spans), func(a, b sessionSpan) int {
		return cmp.Or(cmp.Compare(b.to-b.from, a.to-a.from), cmp.Compare(a.from, b.from))
	})
	return longest[:min(len(longest), drawnSessions)], nil
}

// longestSessions lays out the selected sessions of several requests that lasted longest.
func (c *Selected) longestSessions(ctx context.Context) ([]session.Timeline, error) {
	inSessions := query.Filter(c.WithSessions(ctx), func(x *capture.Exchange) bool { return x.Session != "" && x.Dialect != "" })
	spans, err := longestSpans(inSessions)
	if err != nil || len(spans) == 0 {
		return nil, err
	}
	members := make([][]*capture.Exchange, len(spans))
	for x, err := range inSessions {
		if err != nil {
			return nil, err
		}
		key := sessionKey(x)
		if i := slices.IndexFunc(spans, func(s sessionSpan) bool { return s.key == key }); i >= 0 && len(members[i]) < drawnRequests {
			members[i] = append(members[i], x)
		}
	}
	var timelines []session.Timeline
	for i, xs := range members {
		if len(xs) == 0 {
			continue // retention deleted them meanwhile
		}
		links, err := c.link(ctx, xs)
		if err != nil {
			return nil, err
		}
		timelines = append(timelines, session.Timeline{
			Name: xs[0].Session, Requests: spans[i].requests, Lasted: time.Duration(spans[i].to - spans[i].from), Tree: session.Tree(xs, links),
		})
	}
	return timelines, nil
}

// link reads the bodies of one session's exchanges, and of no others, to find what each waited for.
func (c *Selected) link(ctx context.Context, xs []*capture.Exchange) ([]session.Link, error) {
	members := make([]member, len(xs))
	for i, x := range xs {
		members[i] = member{id: x.ID(), start: x.Start}
	}
	read := func(q capture.Query) query.Exchanges { return c.ExchangesContext(ctx, q) }
	links, linker := make([]session.Link, len(xs)), session.Linker{By: c.selection.Label}
	err := readMembers(read, capture.Query{RequestBodies: true, ReplyBodies: true}, members, func(i int, x *capture.Exchange) { links[i] = linker.Link(x) })
	return links, err
}
