package steps

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A stepEnd is a link in the chain of a replica's steps. Flights point into the chain,
// so a token costs no memory until its exchange is yielded.
type stepEnd struct {
	at   time.Duration
	next *stepEnd
}

// A stretch is a run of steps that each gave a flight a frame.
type stretch struct{ first, last *stepEnd }

// A flight is a request that has been sent.
type flight struct {
	*Request
	sequence       Sequence[*flight]
	index, replica int
	start, end     time.Duration
	arrived        bool
	// A preemption ends a stretch. latest is zero until the first frame.
	earlier []stretch
	latest  stretch
	// outcome is empty until it has ended.
	outcome capture.Outcome
}

// exchange is what a replay would have recorded of a flight that has ended.
func (s *simulation) exchange(f *flight) *capture.Exchange {
	q, start := &f.sequence, s.Start.Add(f.start)
	counted := func(tokens int) capture.Count { return capture.Count{Tokens: tokens, Source: capture.FromEngine} }
	x := &capture.Exchange{
		Run: "simulated", Number: uint64(f.index), Due: start, Start: start, Dialect: "chat", Model: s.profile.Model,
		Session: f.Session, Upstream: s.replicas[f.replica].name, Outcome: f.outcome, Origin: &capture.Origin{},
		Usage: capture.Usage{Input: counted(f.Input), Output: counted(q.Produced * q.Choices), Cached: counted(q.Cached)},
		Reply: capture.Reply{Status: 200, Streamed: q.Output > 0, End: f.end - f.start, Events: s.eventsOf(f)},
	}
	if n := s.sessionLen[f.Session]; n > 1 {
		x.Origin.SessionLen = n
	}
	if events := x.Reply.Events; len(events) > 0 {
		x.Reply.FirstFrame, x.Reply.Finish = events[0].At, events[len(events)-1].At
	}
	if f.outcome == capture.OK {
		x.Reply.Finish, x.Usage.Output.Tokens = x.Reply.End, cmp.Or(f.Output, x.Usage.Output.Tokens)
	}
	// A hang-up that is yet to come must not keep the chain of steps in memory.
	f.earlier, f.latest = nil, stretch{}
	return x
}

func (s *simulation) eventsOf(f *flight) []capture.Event {
	if f.latest.first == nil {
		return nil
	}
	all, frames := slices.Concat(f.earlier, []stretch{f.latest}), f.sequence.Produced
	if first, last := all[0].first, f.latest.last; s.NoITL && first != last {
		all, frames = []stretch{{first, first}, {last, last}}, 2
	}
	events := make([]capture.Event, 0, frames*f.sequence.Choices)
	for _, run := range all {
		for step := run.first; step != run.last.next; step = step.next {
			for choice := range f.sequence.Choices {
				events = append(events, capture.Event{At: step.at - f.start, Choice: int32(choice)})
			}
		}
	}
	return events
}
