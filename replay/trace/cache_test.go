package trace

import (
	"math"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

func TestCachedShareOfText(t *testing.T) {
	shared := "system: " + strings.Repeat("rule ", 300)
	own := func(word string) string { return "user: " + strings.Repeat(word+" ", 100) }
	exchanges := []*capture.Exchange{chat(0, "x", shared, own("one")), chat(1, "x", shared, own("two")), chat(2, "x", shared, own("two"))}
	// None of the first prompt, three quarters of the second and all of the third.
	const want = (0 + 0.75 + 1) / 3
	dir := recorded(t, capture.Run{}, exchanges...)
	for _, o := range []Options{{}, {ShapeKey: []byte("k")}} {
		if got := must(open(t, o, dir).CachedShare(t.Context())); math.Abs(got-want) > 0.01 {
			t.Errorf("key %q: got %.3f, want %.3f", o.ShapeKey, got, want)
		}
	}
}

func TestCachedShareIsAbsentWithoutPrompts(t *testing.T) {
	if got := must(open(t, Options{}, timed(t, Request{ID: "a", Body: bodyOf("?")})).CachedShare(t.Context())); !math.IsNaN(got) {
		t.Errorf("got %v", got)
	}
}

func TestASampledCacheStaysSmallAndClose(t *testing.T) {
	c := cache{limit: 1 << 14, missed: map[uint64]float32{}}
	for i := range uint64(200_000) {
		c.add([]block{{chained(1, i%10), 16}, {chained(2, i), 48}}, 64)
	}
	if got := c.share(); math.Abs(got-0.25) > 0.02 || len(c.missed) > c.limit {
		t.Errorf("got %.3f with %d blocks held, want 0.25", got, len(c.missed))
	}
}
