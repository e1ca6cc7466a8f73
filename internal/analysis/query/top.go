package query

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/tokentape/tokentape/capture"
)

// A Top keeps the exchanges with the largest values, and holds no others. Among equal
// values, those that were added first win.
type Top struct {
	limit, added int
	kept         rankedHeap
}

// NewTop returns a Top that keeps at most limit exchanges.
func NewTop(limit int) *Top { return &Top{limit: limit} }

// Add offers an exchange with its value, which must not be NaN.
func (t *Top) Add(x *capture.Exchange, value float64) {
	t.added++
	switch r := (ranked{x, value, t.added}); {
	case len(t.kept) < t.limit:
		heap.Push(&t.kept, r)
	case t.limit > 0 && value > t.kept[0].value:
		t.kept[0] = r
		heap.Fix(&t.kept, 0)
	}
}

// Exchanges returns those kept, the largest value first.
func (t *Top) Exchanges() []*capture.Exchange {
	xs := make([]*capture.Exchange, len(t.kept))
	for i, r := range slices.SortedFunc(slices.Values(t.kept), compareRanks) {
		xs[i] = r.x
	}
	return xs
}

type ranked struct {
	x     *capture.Exchange
	value float64
	order int
}

func compareRanks(a, b ranked) int {
	return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(a.order, b.order))
}

// A rankedHeap has the lowest rank on top.
type rankedHeap []ranked

func (h rankedHeap) Len() int           { return len(h) }
func (h rankedHeap) Less(i, j int) bool { return compareRanks(h[i], h[j]) > 0 }
func (h rankedHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *rankedHeap) Push(r any)        { *h = append(*h, r.(ranked)) }
func (h *rankedHeap) Pop() any          { panic("query: a Top never shrinks") }

// CanRank reports whether the field's values may be numbers, as a label's may.
func (f Field) CanRank() bool { return f.number != nil || f.kind == labelKind }
