package series

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Gap is a time without output.
type Gap struct {
	From, Length time.Duration
	// After is the number of output events before it.
	After int
}

// finalSilence returns the time from the last output of a reply that did not end
// well to its end, or the zero Gap.
func finalSilence(x *capture.Exchange) Gap {
	events := x.Reply.Events
	if x.Outcome == capture.OK || x.HeldBack || x.Lost.Times || len(events) == 0 {
		return Gap{}
	}
	last := events[len(events)-1].At
	return Gap{last, measure.End(x) - last, len(events)}
}

// stallThreshold is the shortest gap that counts as a stall.
func stallThreshold(summary *measure.Summary) time.Duration {
	const floor, factor = 100 * time.Millisecond, 10
	if median := summary.Latency[measure.FigureITL].Median(); median.Known() {
		return max(floor, time.Duration(factor*median*measure.Number(time.Millisecond)))
	}
	return floor
}

// stalls returns the longest of an exchange's stalls, the longest first.
func (s *Series) stalls(x *capture.Exchange) []Gap {
	events := x.Reply.Events
	if x.HeldBack || len(events) == 0 {
		return nil
	}
	var stalls []Gap
	for i := 1; i < len(events); i++ {
		if from := events[i-1].At; events[i].At-from >= s.Stall {
			stalls = append(stalls, Gap{from, events[i].At - from, i})
		}
	}
	if gap := finalSilence(x); gap.Length >= s.Stall {
		stalls = append(stalls, gap)
	}
	slices.SortStableFunc(stalls, func(a, b Gap) int { return cmp.Compare(b.Length, a.Length) })
	return stalls[:min(len(stalls), maxStalls)]
}

// LongestStall returns the longest of an exchange's gaps that count as stalls, if it has one.
func (s *Series) LongestStall(x *capture.Exchange) (time.Duration, bool) {
	stalls := s.stalls(x)
	if len(stalls) == 0 {
		return 0, false
	}
	return stalls[0].Length, true
}
