package measure

import (
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// Repeat names the repeat of a load that a run belongs to: its group of shards, or itself.
func Repeat(run capture.Run) string {
	if run.Shard != nil {
		return run.Shard.Group
	}
	return run.ID
}

// spans finds the time that each repeat covered.
type spans struct {
	repeatOf map[string]string
	byRepeat map[string]*span
	byRun    map[string]*span
}

type span struct {
	from, to time.Time
	// firstDue and paced tell requests that came over time from those that were
	// all due at once.
	firstDue time.Time
	paced    bool
}

func newSpans(runs []capture.Run) *spans {
	s := &spans{repeatOf: map[string]string{}, byRepeat: map[string]*span{}, byRun: map[string]*span{}}
	for _, run := range runs {
		s.repeatOf[run.ID] = Repeat(run)
	}
	return s
}

func (s *spans) add(x *capture.Exchange) {
	covered := s.byRun[x.Run]
	if covered == nil {
		repeat, listed := s.repeatOf[x.Run]
		if !listed {
			repeat = x.Run
		}
		if s.byRepeat[repeat] == nil {
			s.byRepeat[repeat] = &span{from: x.Start, to: x.Start, firstDue: x.Due}
		}
		covered = s.byRepeat[repeat]
		s.byRun[x.Run] = covered
	}
	if x.Start.Before(covered.from) {
		covered.from = x.Start
	}
	if end := x.Start.Add(End(x)); end.After(covered.to) {
		covered.to = end
	}
	covered.paced = covered.paced || !x.Due.Equal(covered.firstDue)
}

func (s *spans) saw(run string) bool { return s.byRun[run] != nil }

func (s *spans) paced() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.byRepeat)), func(c *span) bool { return c.paced })
}

// union is the time that the repeats covered. Overlaps count once, and the pauses
// between repeats only withGaps.
func (s *spans) union(withGaps bool) time.Duration {
	var total time.Duration
	var reached time.Time
	for _, c := range slices.SortedFunc(maps.Values(s.byRepeat), func(a, b *span) int { return a.from.Compare(b.from) }) {
		if reached.IsZero() || c.from.After(reached) && !withGaps {
			reached = c.from
		}
		if c.to.After(reached) {
			total += c.to.Sub(reached)
			reached = c.to
		}
	}
	return total
}
