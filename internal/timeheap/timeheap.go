// Package timeheap has a priority queue ordered by time.
package timeheap

import (
	"container/heap"
	"slices"
	"time"
)

// A Heap gives its values back by time, then by rank. The first is at index 0.
type Heap[V any] []Entry[V]

// An Entry is a value and its place in the order.
type Entry[V any] struct {
	At    time.Duration
	Rank  int
	Value V
}

// Add adds a value.
func (h *Heap[V]) Add(at time.Duration, rank int, value V) {
	// heap.Push would allocate for its argument.
	*h = append(*h, Entry[V]{at, rank, value})
	heap.Fix(h, len(*h)-1)
}

// Next removes the first entry.
func (h *Heap[V]) Next() Entry[V] {
	first := (*h)[0]
	heap.Pop(h)
	return first
}

// The rest is for container/heap.

func (h *Heap[V]) Len() int      { return len(*h) }
func (h *Heap[V]) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *Heap[V]) Push(v any)    { *h = append(*h, v.(Entry[V])) }

func (h *Heap[V]) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return a.At < b.At || a.At == b.At && a.Rank < b.Rank
}

func (h *Heap[V]) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}
