package why

import (
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// DefaultSort is the field by which requests are slowest.
const DefaultSort = "e2el_ms"

// Slowest lists the requests with the most of a field.
type Slowest struct {
	By query.Field
	// Requests has the largest value first. Those without one, as a failure has no
	// latency, come last and by how long they lasted.
	Requests []Request
	// Unranked counts all the requests without a value, listed or not.
	Unranked        int
	LongestUnranked time.Duration
}

// A Request is an exchange and where its time went.
type Request struct {
	*capture.Exchange
	Why Split
}

// A Ranking finds the Slowest in one pass, in memory that depends only on their number.
type Ranking struct {
	by    query.Field
	limit int
	// As in a summary, routes that are no inference API count only if there is nothing else.
	inference, other candidates
}

type candidates struct {
	ranked, unranked *query.Top
	all, noValue     int
}

// NewRanking fails for a field that can hold no number.
func NewRanking(limit int, by query.Field) (*Ranking, error) {
	if !by.CanRank() {
		return nil, fmt.Errorf("%s is not a number; name one such as ttft_ms or input_tokens", by.Name)
	}
	empty := func() candidates { return candidates{ranked: query.NewTop(limit), unranked: query.NewTop(limit)} }
	return &Ranking{by, limit, empty(), empty()}, nil
}

// Add offers an exchange, which the Ranking may keep.
func (r *Ranking) Add(x *capture.Exchange) {
	c := &r.inference
	if x.Dialect == "" {
		c = &r.other
	}
	c.all++
	if value, ok := r.by.Number(x); ok {
		c.ranked.Add(x, value)
		return
	}
	c.noValue++
	c.unranked.Add(x, float64(measure.End(x)))
}

// Slowest ends the ranking, and has explain split the time of each request in it.
func (r *Ranking) Slowest(explain func([]*capture.Exchange) ([]Split, error)) (*Slowest, error) {
	c := r.inference
	if c.all == 0 {
		c = r.other
	}
	if r.by.Type() == query.TextType && c.all > 0 && c.noValue == c.all {
		return nil, fmt.Errorf("--sort: no request has a number in the label %s; to group by it, use --by", r.by.Name)
	}
	s, unranked := &Slowest{By: r.by, Unranked: c.noValue}, c.unranked.Exchanges()
	if len(unranked) > 0 {
		s.LongestUnranked = measure.End(unranked[0])
	}
	xs := slices.Concat(c.ranked.Exchanges(), unranked)
	xs = xs[:min(len(xs), r.limit)]
	splits, err := explain(xs)
	if err != nil {
		return nil, err
	}
	for i, x := range xs {
		s.Requests = append(s.Requests, Request{x, splits[i]})
	}
	return s, nil
}
