package query

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

func TestTopIsTheBeginningOfAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		limit, values := random.IntN(12), map[*capture.Exchange]float64{}
		top := NewTop(limit)
		var all []*capture.Exchange
		for range random.IntN(40) {
			x := new(capture.Exchange)
			all, values[x] = append(all, x), float64(random.IntN(10)-3)
			top.Add(x, values[x])
		}
		slices.SortStableFunc(all, func(a, b *capture.Exchange) int { return cmp.Compare(values[b], values[a]) })
		if !slices.Equal(top.Exchanges(), all[:min(limit, len(all))]) {
			t.Fatalf("the top %d of %d are not the first of the sorted list", limit, len(all))
		}
	}
}
