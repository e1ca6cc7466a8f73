package load

import (
	"context"
	"strings"
	"time"
)

// A sessionTable lists a trace's sessions in order of start.
type sessionTable struct {
	sessions []sessionSpan
	// places holds the index in sessions of each Session.
	places map[string]int
	// lastCopy is the highest number of a copy that the trace holds already.
	lastCopy int
}

type sessionSpan struct {
	name string
	// start and end are when the first and the last request are due.
	start, end time.Duration
	requests   int
}

func newSessionTable(ctx context.Context, t *Trace) (*sessionTable, error) {
	table := &sessionTable{places: map[string]int{}}
	return table, t.Each(ctx, func(r *Request) error {
		i, known := table.places[r.Session]
		if !known {
			i = len(table.sessions)
			table.places[r.Session], table.sessions = i, append(table.sessions, sessionSpan{name: r.Session, start: r.At})
		}
		table.sessions[i].end = r.At
		table.sessions[i].requests++
		table.lastCopy = max(table.lastCopy, numberAfter(r.ID, copyMark), numberAfter(r.Session, copyMark))
		return nil
	})
}

// owners numbers the sessions so that a repeat has its original's number: what
// they have in common was not shared in the recording.
func (table *sessionTable) owners() (owners []int, count int) {
	numbers := map[string]int{}
	for _, s := range table.sessions {
		name := s.name
		for numberAfter(name, RepeatMark) > 0 {
			name = name[:strings.LastIndex(name, RepeatMark)]
		}
		if _, known := numbers[name]; !known {
			numbers[name] = len(numbers)
		}
		owners = append(owners, numbers[name])
	}
	return owners, len(numbers)
}

// Sessions makes any number of fresh copies of each session of a trace. It holds
// the originals' fields in memory, and is safe for concurrent use.
type Sessions struct {
	copier   *copier
	requests [][]*Request
}

// Sessions reads the sessions of t's Originals. They are valid until t is closed.
func (t *Trace) Sessions(ctx context.Context) (*Sessions, error) {
	t = t.Originals()
	c, err := t.copier(ctx)
	if err != nil {
		return nil, err
	}
	s := &Sessions{c, make([][]*Request, len(c.sessions))}
	return s, t.Each(ctx, func(r *Request) error {
		i := c.places[r.Session]
		r.At -= c.sessions[i].start
		s.requests[i] = append(s.requests[i], r)
		return nil
	})
}

// Len returns the number of sessions.
func (s *Sessions) Len() int { return len(s.requests) }

// Copy returns copy n of session i, where copy 0 is the original. Each has its own
// IDs, Session, client ids and prompts. Its times count from its first request,
// and its requests are filled in as a Trace's are. The caller owns them.
func (s *Sessions) Copy(i, n int) []*Request {
	list := make([]*Request, len(s.requests[i]))
	for j, r := range s.requests[i] {
		list[j] = s.copier.copyOf(r, n)
	}
	return list
}

// Warnings says where the copies are more alike than new sessions would be.
func (s *Sessions) Warnings() []string { return s.copier.warnings }
