package series

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// NotableEach is how many exchanges are kept of each kind of trouble.
const NotableEach = 50

// A ranking keeps the exchanges with the most of some time, of those that have it.
type ranking struct {
	of  func(*capture.Exchange) (time.Duration, bool)
	top *query.Top
}

type rankings []ranking

func (s *Series) newRankings() (all rankings) {
	for _, of := range []func(*capture.Exchange) (time.Duration, bool){
		measure.E2EL, measure.TTFT, s.LongestStall, measure.GaveUp,
		func(x *capture.Exchange) (time.Duration, bool) { return 0, measure.Failed(x) },
		func(x *capture.Exchange) (time.Duration, bool) { return measure.End(x), true },
	} {
		all = append(all, ranking{of, query.NewTop(NotableEach)})
	}
	return all
}

func (all rankings) add(x *capture.Exchange) {
	for _, r := range all {
		if d, ok := r.of(x); ok {
			r.top.Add(x, float64(d))
		}
	}
}

func (all rankings) exchanges() (xs []*capture.Exchange) {
	for _, r := range all {
		xs = append(xs, r.top.Exchanges()...)
	}
	slices.SortFunc(xs, func(a, b *capture.Exchange) int {
		return cmp.Or(cmp.Compare(measure.End(b), measure.End(a)), a.Start.Compare(b.Start), cmp.Compare(a.ID(), b.ID()))
	})
	return slices.Compact(xs)
}
