package capture

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"
)

// A Query selects exchanges and says which bodies to read. The zero Query
// selects all, without bodies.
type Query struct {
	// Since and Until bound Start: Since is included and Until is not. A zero
	// time is no bound.
	Since, Until time.Time
	// StartsAt, if set, selects by Start too. It is asked before an exchange is
	// decoded, so a thin sample of a large capture is quick to read.
	StartsAt func(time.Time) bool `json:"-"`
	// Path selects a request path and the paths below it: "/v1/audio" selects
	// "/v1/audio/transcriptions".
	Path  string
	Model string
	// Runs holds run IDs.
	Runs []string
	// RequestBodies asks for Request.Body and Request.Shape, and ReplyBodies for
	// Reply.Body. Without them, these are nil and cost nothing.
	RequestBodies, ReplyBodies bool
}

// Exchanges returns the exchanges that q selects, in order of Start. The caller
// owns each. Every range over the sequence reads the files again, in memory that
// does not grow with their size.
//
// An exchange that is damaged is skipped, and a body that is damaged is marked
// Lost; both go to Damage. An error, which ends the iteration, is a fault of this
// machine and not of the capture.
func (r *Reader) Exchanges(q Query) iter.Seq2[*Exchange, error] {
	return r.ExchangesContext(context.Background(), q)
}

// ExchangesContext is Exchanges that ends with the cause of ctx, also while it
// passes over exchanges that q does not select.
func (r *Reader) ExchangesContext(ctx context.Context, q Query) iter.Seq2[*Exchange, error] {
	return func(yield func(*Exchange, error) bool) {
		newMerger(r, q).merge(ctx, r.sourcesOf(q))(yield)
	}
}

// sourcesOf returns the segments that may hold what q selects.
func (r *Reader) sourcesOf(q Query) []*source {
	return slices.DeleteFunc(slices.Clone(r.sources), func(s *source) bool {
		return s.exchanges == 0 || !q.overlaps(s.first, s.last) || len(q.Runs) > 0 && !slices.Contains(q.Runs, s.run)
	})
}

// Selects reports whether x is among the exchanges that q asks for.
func (q *Query) Selects(x *Exchange) bool {
	start := unixNano(x.Start)
	return q.takesStart(start) && q.matches(x) && (len(q.Runs) == 0 || slices.Contains(q.Runs, x.Run))
}

func (q *Query) takesStart(start int64) bool {
	return q.overlaps(start, start) && (q.StartsAt == nil || q.StartsAt(time.Unix(0, start)))
}

func (q *Query) overlaps(first, last int64) bool {
	return (q.Since.IsZero() || last >= unixNano(q.Since)) && (q.Until.IsZero() || first < unixNano(q.Until))
}

func (q *Query) matches(x *Exchange) bool {
	if q.Model != "" && x.Model != q.Model {
		return false
	}
	if q.Path == "" {
		return true
	}
	rest, ok := strings.CutPrefix(x.Request.Target, strings.TrimSuffix(q.Path, "/"))
	return ok && (rest == "" || rest[0] == '/' || rest[0] == '?')
}
