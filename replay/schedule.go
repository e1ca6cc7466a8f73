package replay

import (
	"iter"
	"time"

	"github.com/tokentape/tokentape/replay/trace"
)

// An entry is one sending of a trace's request.
type entry struct {
	*trace.Request
	loop int
	// due is counted from the start of the run.
	due time.Duration
}

// A schedule yields what this process sends in one run, in order of time. For
// a closed loop it never ends.
type schedule = iter.Seq2[entry, error]

func newSchedule(t *trace.Trace, o *Options) schedule {
	return func(yield func(entry, error) bool) {
		partition := partitioner{Shard: o.Shard, pending: map[string]int{}}
		period := o.scale(t.Period())
		// The duration counts from the first request. A request that rounding has
		// moved from its very end to just inside stays out.
		end := time.Duration(-1)
		for loop := 0; loop == 0 || o.Duration > 0; loop++ {
			for r, err := range t.Requests() {
				if err != nil {
					yield(entry{}, err)
					return
				}
				e := entry{r, loop, time.Duration(loop)*period + o.scale(r.At)}
				if end < 0 {
					end = e.due + o.Duration - o.Duration/100_000
				}
				if o.Duration > 0 && e.due >= end || partition.owns(r) && !yield(e, nil) {
					return
				}
			}
		}
	}
}

// A partitioner assigns conversations to shards round-robin. Every shard reads
// the whole trace, so all make the same assignment without communicating.
type partitioner struct {
	*Shard
	// assigned counts the conversations of all shards.
	assigned int
	// pending counts the turns still to come of this shard's open conversations.
	pending map[string]int
}

func (p *partitioner) owns(r *trace.Request) bool {
	if p.Shard == nil {
		return true
	}
	if r.Parent == "" {
		if p.assigned++; (p.assigned-1)%p.Count != p.Index {
			return false
		}
		p.pending[r.Conversation]++
	}
	n, owned := p.pending[r.Conversation]
	if n += r.Followers - 1; owned && n > 0 {
		p.pending[r.Conversation] = n
	} else {
		delete(p.pending, r.Conversation)
	}
	return owned
}

// repeatFirst yields the trace's first request n times at once, with no hang-up.
func repeatFirst(t *trace.Trace, n int) schedule {
	return func(yield func(entry, error) bool) {
		for first, err := range t.Requests() {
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
