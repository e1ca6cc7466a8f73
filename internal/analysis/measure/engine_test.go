package measure

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestEnginePeaksAreOfTheMeasuredTime(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	runs := []capture.Run{
		{ID: "a", Engine: []capture.EngineSample{
			{At: at(5), Waiting: new(90.0)}, {At: at(11), Waiting: new(3.0), KVUse: new(0.5)}, {At: at(12), Waiting: new(1.0)}, {At: at(30)},
		}},
		{ID: "b", Engine: []capture.EngineSample{{At: at(13), Waiting: new(4.0), KVUse: new(0.25)}}},
	}
	summarize := func(start int64) (peaks *EnginePeaks, warned bool) {
		tally := NewTally(runs, Options{})
		tally.Add(&capture.Exchange{Run: "a", Dialect: "chat", Outcome: capture.OK, Start: at(start), Reply: capture.Reply{End: 10 * time.Second}})
		s := tally.Summary()
		return s.Engine, slices.ContainsFunc(s.Warnings, func(w string) bool { return strings.Contains(w, "gave no metrics") })
	}
	if p, warned := summarize(10); p == nil || p.Waiting != 4 || p.KVUse != 0.5 || p.Running.Known() || warned {
		t.Errorf("%+v, warned: %v", p, warned)
	}
	if p, warned := summarize(100); p != nil || !warned {
		t.Errorf("long after the last reading failed: %+v, warned: %v", p, warned)
	}
}
