package measure

import (
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// Pass names the whole that a run is part of: its group of shards, or itself.
func Pass(run capture.Run) string {
	if run.Shard != nil {
		return run.Shard.Group
	}
	return run.ID
}

// spans finds the time that each pass covered.
type spans struct {
	passOf map[string]string
	byPass map[string]*span
	byRun  map[string]*span
}

type span struct {
	from, to time.Time
	// firstDue and paced tell requests that came over time from those that were
	// all due at once.
	firstDue time.Time
	paced    bool
}

func newSpans(runs []capture.Run) *spans {
	s := &spans{passOf: map[string]string{}, byPass: map[string]*span{}, byRun: map[string]*span{}}
	for _, run := range runs {
		s.passOf[run.ID] = Pass(run)
	}
	return s
}

func (s *spans) add(x *capture.Exchange) {
	covered := s.byRun[x.Run]
	if covered == nil {
		pass, listed := s.passOf[x.Run]
		if !listed {
			pass = x.Run
		}
		if s.byPass[pass] == nil {
			s.byPass[pass] = &span{from: x.Start, to: x.Start, firstDue: x.Due}
		}
		covered = s.byPass[pass]
		s.byRun[x.Run] = covered
	}
	if x.Start.Before(covered.from) {
		covered.from = x.Start
	}
	if end := x.Start.Add(max(x.Reply.End, x.Reply.Finish)); end.After(covered.to) {
		covered.to = end
	}
	covered.paced = covered.paced || !x.Due.Equal(covered.firstDue)
}

func (s *spans) saw(run string) bool { return s.byRun[run] != nil }

func (s *spans) paced() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.byPass)), func(c *span) bool { return c.paced })
}

func (s *spans) union() time.Duration {
	var total time.Duration
	var reached time.Time
	for _, c := range slices.SortedFunc(maps.Values(s.byPass), func(a, b *span) int { return a.from.Compare(b.from) }) {
		if c.from.After(reached) {
			reached = c.from
		}
		if c.to.After(reached) {
			total += c.to.Sub(reached)
			reached = c.to
		}
	}
	return total
}
