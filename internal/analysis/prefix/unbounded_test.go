package prefix

import (
	"math"
	"testing"
)

func TestASampledCacheStaysSmallAndClose(t *testing.T) {
	c := NewUnbounded(1 << 14)
	for i := range uint64(200_000) {
		c.Add([]Block{{Chain(1, i%10), 16}, {Chain(2, i), 48}}, 64)
	}
	if got := c.Share(); math.Abs(got-0.25) > 0.02 || len(c.missed) > c.limit {
		t.Errorf("got %.3f with %d blocks held, want 0.25", got, len(c.missed))
	}
}
