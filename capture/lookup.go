package capture

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"
)

// Exchange returns the exchange with this ID, with its bodies, or nil if there is none.
// It mostly reads only a few blocks, whatever the size of the capture.
func (r *Reader) Exchange(ctx context.Context, id string) (*Exchange, error) {
	run, digits, _ := strings.Cut(id, "/")
	number, err := strconv.ParseUint(digits, 10, 64)
	anyTime := Query{Runs: []string{run}, RequestBodies: true, ReplyBodies: true}
	if err != nil || len(r.sourcesOf(anyTime)) == 0 {
		return nil, nil
	}
	likely := anyTime
	if likely.Since, likely.Until, err = r.likelyStart(ctx, run, number); err != nil {
		return nil, err
	}
	// One that waited for its upload or its turn started far from those numbered like it.
	for _, q := range []Query{likely, anyTime} {
		for x, err := range r.search(ctx, q, []string{id})(q) {
			if err != nil || x.ID() == id {
				return x, err
			}
		}
	}
	return nil, nil
}

// likelyStart bisects the span of a run, whose numbers mostly rise with the starts.
func (r *Reader) likelyStart(ctx context.Context, run string, number uint64) (since, until time.Time, err error) {
	const margin = 5 * time.Second
	q := Query{Runs: []string{run}}
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	for _, s := range r.sourcesOf(q) {
		low, high = min(low, s.first), max(high, s.last)
	}
	for high/2-low/2 > int64(margin) {
		middle, passed := low/2+high/2, true
		q.Since = time.Unix(0, middle)
		for x, err := range r.ExchangesContext(ctx, q) {
			if err != nil {
				return since, until, err
			}
			passed = x.Number > number
			break
		}
		if passed {
			high = middle
		} else {
			low = middle
		}
	}
	return time.Unix(0, low).Add(-margin), time.Unix(0, high).Add(margin), nil
}
