package series

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// An axis lays the runs end to end: runs days apart would otherwise be slivers.
type axis struct {
	stretches []stretch
	length    time.Duration
	exchanges int
}

// A stretch is a time in which some run was going on.
type stretch struct {
	from, to time.Time
	offset   time.Duration
}

func newAxis(exchanges iter.Seq2[*capture.Exchange, error]) (*axis, error) {
	a, byRun := &axis{}, map[string]stretch{}
	for x, err := range exchanges {
		if err != nil {
			return nil, err
		}
		a.exchanges++
		s, seen := byRun[x.Run]
		if !seen {
			s.from = x.Start
		}
		s.to = later(s.to, x.Start.Add(measure.End(x)))
		byRun[x.Run] = s
	}
	for _, s := range slices.SortedFunc(maps.Values(byRun), func(a, b stretch) int { return a.from.Compare(b.from) }) {
		if n := len(a.stretches); n == 0 || s.from.After(a.stretches[n-1].to) {
			a.stretches = append(a.stretches, stretch{s.from, s.to, a.length})
		}
		last := &a.stretches[len(a.stretches)-1]
		last.to = later(last.to, s.to)
		a.length = last.offset + last.to.Sub(last.from)
	}
	return a, nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// place returns where t lies on the axis, or false if no run was going on.
func (a *axis) place(t time.Time) (time.Duration, bool) {
	i, _ := slices.BinarySearchFunc(a.stretches, t, func(s stretch, t time.Time) int { return cmp.Or(s.to.Compare(t), 1) })
	if i == len(a.stretches) || t.Before(a.stretches[i].from) {
		return 0, false
	}
	return a.stretches[i].offset + t.Sub(a.stretches[i].from), true
}
