package load

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestSortIsStableAndHoldsLittle(t *testing.T) {
	for _, spread := range []int{1, 50, 5000} {
		random := rand.New(rand.NewPCG(1, 2))
		var list []*Request
		var order sorter
		for i := range 4 * batch * (1 + spread%3) {
			list = append(list, &Request{Fields: Fields{ID: strconv.Itoa(i), At: time.Duration(i/3 - random.IntN(spread))}})
			order.add(list[i].At)
		}
		var got []*Request
		read, mostHeld := 0, 0
		for r := range order.sort(func(yield func(*Request, error) bool) {
			for read = 0; read < len(list) && yield(list[read], nil); read++ {
			}
		}) {
			mostHeld, got = max(mostHeld, read-len(got)), append(got, r)
		}
		slices.SortStableFunc(list, func(a, b *Request) int { return cmp.Compare(a.At, b.At) })
		if !slices.Equal(got, list) {
			t.Errorf("spread %d: not in stable order", spread)
		}
		if mostHeld > batch+3*spread {
			t.Errorf("spread %d: %d requests were held at once", spread, mostHeld)
		}
	}
}
