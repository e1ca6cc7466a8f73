package replay

import (
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/replay/trace"
)

// An entry is one sending of a trace's request.
type entry struct {
	*load.Request
	loop int
	// due is counted from the start of the run.
	due time.Duration
	// aside marks an entry that comes out of the order of time.
	aside bool
	// cutoff, if positive, is the time from which such an entry is not sent.
	cutoff time.Duration
	// resumed marks a turn whose parent a user skipped.
	resumed bool
}

// session returns the name of the entry's session, which is new in each loop.
func (e entry) session() string {
	if e.loop == 0 {
		return e.Session
	}
	return e.Session + "@" + strconv.Itoa(e.loop)
}

// A schedule yields what this process sends in one run. For a closed loop it never ends.
type schedule = iter.Seq2[entry, error]

// newSchedule yields the requests in order of time. With Options.Sessions it yields
// whole sessions in order of their start, since a request may then be due long before
// its place in the trace comes up.
func newSchedule(ctx context.Context, t *trace.Trace, o *Options) schedule {
	return func(yield func(entry, error) bool) {
		inner := (*load.Trace)(t)
		period := o.scale(t.Period())
		// The duration counts from the first request. A request that rounding has
		// moved from its very end to just inside stays out.
		end := o.scale(inner.Start()) + o.Duration - o.Duration/100_000
		share := partitioner{shard: o.Shard, owned: map[string]bool{}}
		for loop := 0; loop == 0 || o.Duration > 0 && time.Duration(loop)*period < end; loop++ {
			requests := share.inOrder(inner.Requests())
			if o.Sessions {
				requests = share.bySession(ctx, inner)
			}
			for r, err := range requests {
				if err != nil {
					yield(entry{}, err)
					return
				}
				e := entry{Request: r, loop: loop, due: time.Duration(loop)*period + o.scale(r.At), aside: o.Sessions && r.Place > 0}
				switch {
				case o.Duration == 0:
				case e.aside:
					e.cutoff = end
				case e.due >= end:
					return
				}
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}

// A partitioner assigns sessions to shards round-robin. Every shard reads the whole
// trace, so all make the same assignment without communicating.
type partitioner struct {
	shard *Shard
	// assigned counts the sessions of all shards, over all loops.
	assigned int
	// owned holds this shard's sessions that have requests still to come.
	owned map[string]bool
}

// takeNext reports whether the next session is this shard's.
func (p *partitioner) takeNext() bool {
	p.assigned++
	return p.shard == nil || (p.assigned-1)%p.shard.Count == p.shard.Index
}

// inOrder returns this shard's part of one pass through the trace.
func (p *partitioner) inOrder(all load.Requests) load.Requests {
	if p.shard == nil {
		return all
	}
	return load.Transform(all, func() func(*load.Request) bool {
		return func(r *load.Request) bool {
			owned := p.owned[r.Session] || r.Place == 0 && p.takeNext()
			if owned && r.Place+1 < r.SessionLen {
				p.owned[r.Session] = true
			} else {
				delete(p.owned, r.Session)
			}
			return owned
		}
	})
}

// bySession returns the same requests as inOrder, a session at a time.
func (p *partitioner) bySession(ctx context.Context, t *load.Trace) load.Requests {
	return func(yield func(*load.Request, error) bool) {
		for session, err := range t.BySession(ctx, p.takeNext) {
			if err != nil {
				yield(nil, err)
			}
			for _, r := range session {
				if !yield(r, nil) {
					return
				}
			}
		}
	}
}

// repeatFirst yields the trace's first request n times at once, with no hang-up.
func repeatFirst(t *trace.Trace, n int) schedule {
	return func(yield func(entry, error) bool) {
		for first, err := range (*load.Trace)(t).Requests() {
			if err != nil {
				yield(entry{}, err)
				return
			}
			for first.HangUp = 0; n > 0 && yield(entry{Request: first}, nil); {
				n--
			}
			return
		}
	}
}
