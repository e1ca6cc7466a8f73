package sweep

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// unserved is the cause of a miss that is no limit: the request failed, or had no output.
const unserved measure.Figure = ""

// causes lists why a request can miss: each limit, and unserved.
func causes(l measure.Limits) []measure.Figure {
	limited := slices.DeleteFunc(slices.Concat(measure.Figures, measure.SoundFigures), func(f measure.Figure) bool {
		_, has := l.Max[f]
		return !has
	})
	return append(limited, unserved)
}

// countMiss counts a request that missed under each of its causes.
func (e *evaluator) countMiss(x *capture.Exchange) {
	if e.missedBy == nil {
		e.missedBy = map[measure.Figure]int{}
	}
	left := x.Outcome == capture.Cancelled
	if !left && !(measure.Limits{}).Met(x) {
		e.missedBy[unserved]++
		return
	}
	for figure, limit := range e.limits.Max {
		alone := measure.Limits{Max: map[measure.Figure]time.Duration{figure: limit}, CountSlot: e.limits.CountSlot}
		if left && e.overdue(x, alone) || !left && !alone.Met(x) {
			e.missedBy[figure]++
		}
	}
}

// broken returns the causes by which a step missed: those that were enough alone,
// or else all that had a part in it.
func (e *evaluator) broken() []measure.Figure {
	if e.verdict() != Missed {
		return nil
	}
	over := func(count int) []measure.Figure {
		return slices.DeleteFunc(causes(e.limits), func(f measure.Figure) bool { return e.missedBy[f] <= count })
	}
	if alone := over(e.allowed(e.judged)); len(alone) > 0 {
		return alone
	}
	return over(0)
}

func causeName(f measure.Figure) string {
	if f == unserved {
		return "unserved"
	}
	return string(f)
}

func (s Step) brokenNames() []string {
	names := []string{}
	for _, cause := range s.Broken {
		names = append(names, causeName(cause))
	}
	return names
}
