package trace

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
	"time"
)

// A disorder learns, in one pass, enough about a list of times to sort it in a
// later one while holding only the requests that are out of place. A capture is
// stored by start and replayed by due time, and the two hardly differ.
type disorder struct {
	count int
	// earliest holds the earliest time of each batch.
	earliest []time.Duration
}

const batch = 256

func (d *disorder) add(at time.Duration) {
	if d.count%batch == 0 {
		d.earliest = append(d.earliest, at)
	}
	last := &d.earliest[len(d.earliest)-1]
	*last = min(*last, at)
	d.count++
}

// sort returns source, whose times were given to add, in a stable order of time.
func (d *disorder) sort(source requests) requests {
	// floor[i] is the earliest time from batch i on.
	floor := slices.Clone(d.earliest)
	for i := len(floor) - 2; i >= 0; i-- {
		floor[i] = min(floor[i], floor[i+1])
	}
	return func(yield func(*Request, error) bool) {
		var held queue[*Request]
		read := 0
		for r, err := range source {
			if err != nil {
				yield(nil, err)
				return
			}
			held.push(r.At, read, r)
			read++
			for len(held) > 0 && (read == d.count || held[0].at <= floor[read/batch]) {
				if !yield(held.pop().value, nil) {
					return
				}
			}
		}
	}
}

// merge joins sources that are each in order of time. At equal times an earlier
// source goes first.
func merge(sources []requests) requests {
	if len(sources) == 1 {
		return sources[0]
	}
	return func(yield func(*Request, error) bool) {
		var heads queue[*Request]
		pulls := make([]func() (*Request, error, bool), len(sources))
		advance := func(i int) bool {
			r, err, more := pulls[i]()
			if err != nil {
				yield(nil, err)
			} else if more {
				heads.push(r.At, i, r)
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
			if head := heads.pop(); !yield(head.value, nil) || !advance(head.rank) {
				return
			}
		}
	}
}

// A queue gives its values back by time, then by rank. The first is at index 0.
type queue[V any] []queued[V]

type queued[V any] struct {
	at    time.Duration
	rank  int
	value V
}

func (q *queue[V]) push(at time.Duration, rank int, value V) {
	heap.Push(q, queued[V]{at, rank, value})
}
func (q *queue[V]) pop() queued[V] { return heap.Pop(q).(queued[V]) }

func (q *queue[V]) Len() int      { return len(*q) }
func (q *queue[V]) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *queue[V]) Push(v any)    { *q = append(*q, v.(queued[V])) }

func (q *queue[V]) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.rank, b.rank)) < 0
}

func (q *queue[V]) Pop() any {
	n := len(*q) - 1
	last := (*q)[n]
	*q = slices.Delete(*q, n, n+1)
	return last
}
