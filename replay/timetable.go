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

// A timetable yields what this process sends in one run, in order of time. For
// a closed loop it never ends.
type timetable = iter.Seq2[entry, error]

func newTimetable(t *trace.Trace, o *Options) timetable {
	return func(yield func(entry, error) bool) {
		deal := dealer{Shard: o.Shard, awaited: map[string]int{}}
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
				if o.Duration > 0 && e.due >= end || deal.mine(r) && !yield(e, nil) {
					return
				}
			}
		}
	}
}

// A dealer hands conversations to the shards in turn. Every shard reads the
// whole trace, so all deal alike without a word between them.
type dealer struct {
	*Shard
	dealt int
	// awaited counts the turns still to come of this shard's open conversations.
	awaited map[string]int
}

func (d *dealer) mine(r *trace.Request) bool {
	if d.Shard == nil {
		return true
	}
	if r.Parent == "" {
		if d.dealt++; (d.dealt-1)%d.Count != d.Index {
			return false
		}
		d.awaited[r.Conversation]++
	}
	n, mine := d.awaited[r.Conversation]
	if n += r.Followers - 1; mine && n > 0 {
		d.awaited[r.Conversation] = n
	} else {
		delete(d.awaited, r.Conversation)
	}
	return mine
}

// repeatFirst yields the trace's first request n times at once, each to its end.
func repeatFirst(t *trace.Trace, n int) timetable {
	return func(yield func(entry, error) bool) {
		for first, err := range t.Requests() {
			if err != nil {
				yield(entry{}, err)
				return
			}
			for first.HangUp = 0; n > 0 && yield(entry{Request: new(*first)}, nil); {
				n--
			}
			return
		}
	}
}
