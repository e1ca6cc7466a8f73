package replay

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/replay/trace"
)

func describe(t *testing.T, tr *trace.Trace, o Options) string {
	o = o.withDefaults()
	var words []string
	for e, err := range newSchedule(t.Context(), tr, &o) {
		if err != nil {
			t.Fatal(err)
		}
		words = append(words, fmt.Sprintf("%s/%d@%v", e.ID, e.loop, e.due))
	}
	return strings.Join(words, " ")
}

func TestSchedule(t *testing.T) {
	tr := traceOf(t, spaced(3, 2*time.Second)...)
	for want, o := range map[string]Options{
		"0/0@0s 1/0@2s 2/0@4s":               {},
		"0/0@0s 1/0@2s":                      {Duration: 4 * time.Second},
		"0/0@0s 1/0@1s 2/0@2s 0/1@3s 1/1@4s": {Duration: 5 * time.Second, Speed: 2},
		"1/0@2s 0/1@6s 2/1@10s":              {Duration: 11 * time.Second, Shard: &Shard{Index: 1, Count: 2}},
	} {
		if got := describe(t, tr, o); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDurationHoldsRateTimesSeconds(t *testing.T) {
	for _, n := range []int{1, 7, 100} {
		tr, err := traceOf(t, spaced(n, 0)...).Paced(3, math.Inf(1), 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Fields(describe(t, tr, Options{Duration: 10 * time.Second})); len(got) != 30 {
			t.Errorf("a trace of %d gives %d requests in 10 s at 3 a second", n, len(got))
		}
	}
}

func TestConversationStaysOnOneShard(t *testing.T) {
	turn := func(id, parent string) trace.Request { return after(parent, 0, chat(id, 0, "q", "r", "q")) }
	tr := traceOf(t, chat("a", 0), chat("b", 0), turn("b2", "b"), turn("a2", "a"), chat("c", 0), turn("b2'", "b"), turn("b3", "b2"), chat("d", 0))
	for i, want := range []string{"a a2 c", "b b2 b2' b3 d"} {
		if got := strings.ReplaceAll(describe(t, tr, Options{Shard: &Shard{Index: i, Count: 2}}), "/0@0s", ""); got != want {
			t.Errorf("shard %d sends %s, want %s", i, got, want)
		}
	}
}
