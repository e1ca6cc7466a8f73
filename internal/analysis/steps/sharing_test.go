package steps_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

func TestSharingTellsRealEnginesApart(t *testing.T) {
	// Four engines work at once, with two proxies each. The last two are copies of the first.
	var all []*capture.Exchange
	for engine, name := range []string{"llama-busy", "vllm-busy", "llama-busy", "vllm-busy"} {
		for i, x := range recorded(t, name) {
			x.Run, x.Start = strconv.Itoa(2*engine+i%2), x.Start.Add(time.Duration(engine)*777*time.Millisecond)
			all = append(all, x)
		}
	}
	slices.SortFunc(all, func(a, b *capture.Exchange) int { return a.Start.Compare(b.Start) })
	sharing := steps.NewSharing(nil)
	for _, x := range all {
		sharing.Add(x)
	}
	engineOf := func(run int) int { return sharing.Engine(steps.Source{Run: strconv.Itoa(run), Model: all[0].Model}) }
	for a := range 8 {
		for b := range a {
			if got, want := engineOf(a) == engineOf(b), a/2 == b/2; got != want {
				t.Errorf("runs %d and %d share an engine: %v, want %v", a, b, got, want)
			}
		}
	}
}
