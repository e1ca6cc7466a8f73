package load

import (
	"iter"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/timeheap"
)

// A sorter learns, in one pass, enough about a list of times to sort it in a
// later one while holding only the requests that are out of place. A capture is
// stored by start and replayed by due time, and the two hardly differ.
type sorter struct {
	count int
	// latest is the last time, and unsorted says that one was before its predecessor.
	latest   time.Duration
	unsorted bool
	// earliest holds the earliest time of each batch.
	earliest []time.Duration
}

const batch = 256

func (d *sorter) add(at time.Duration) {
	if d.count%batch == 0 {
		d.earliest = append(d.earliest, at)
	}
	last := &d.earliest[len(d.earliest)-1]
	*last = min(*last, at)
	d.latest, d.unsorted = at, d.unsorted || d.count > 0 && at < d.latest
	d.count++
}

// sort returns source, whose times were given to add, in a stable order of time.
func (d *sorter) sort(source Requests) Requests {
	// floor[i] is the earliest time from batch i on.
	floor := slices.Clone(d.earliest)
	for i := len(floor) - 2; i >= 0; i-- {
		floor[i] = min(floor[i], floor[i+1])
	}
	return func(yield func(*Request, error) bool) {
		var held timeheap.Heap[*Request]
		read := 0
		for r, err := range source {
			if err != nil {
				yield(nil, err)
				return
			}
			held.Add(r.At, read, r)
			read++
			for len(held) > 0 && (read == d.count || held[0].At <= floor[read/batch]) {
				if !yield(held.Next().Value, nil) {
					return
				}
			}
		}
	}
}

// merge joins sources that are each in order of time. At equal times an earlier
// source goes first.
func merge(sources []Requests) Requests {
	if len(sources) == 1 {
		return sources[0]
	}
	return func(yield func(*Request, error) bool) {
		var heads timeheap.Heap[*Request]
		pulls := make([]func() (*Request, error, bool), len(sources))
		advance := func(i int) bool {
			r, err, more := pulls[i]()
			if err != nil {
				yield(nil, err)
			} else if more {
				heads.Add(r.At, i, r)
			}
			return err == nil
		}
		for i, source := range sources {
			pull, stop := iter.Pull2(source)
			defer stop()
			if pulls[i] = pull; !advance(i) {
				return
			}
		}
		for len(heads) > 0 {
			if head := heads.Next(); !yield(head.Value, nil) || !advance(head.Rank) {
				return
			}
		}
	}
}
