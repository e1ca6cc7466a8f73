package measure

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// EnginePeaks are the highest values that any one engine gave in its own metrics.
type EnginePeaks struct {
	// Waiting and Running are requests, and KVUse is a share from 0 to 1.
	Waiting, Running, KVUse Number
	// Unread says that an engine gave no metrics for some of the time.
	Unread bool
}

// Known reports whether there is any peak.
func (p EnginePeaks) Known() bool { return p.Waiting.Known() || p.Running.Known() || p.KVUse.Known() }

// PeaksBetween looks at the runs' samples from one time until before another.
func PeaksBetween(runs []capture.Run, from, until time.Time) EnginePeaks {
	p := EnginePeaks{Waiting: Absent, Running: Absent, KVUse: Absent}
	raise := func(peak *Number, value *float64) {
		if value != nil && (!peak.Known() || Number(*value) > *peak) {
			*peak = Number(*value)
		}
	}
	unread := func(s capture.EngineSample) bool { return s == capture.EngineSample{At: s.At} }
	for _, run := range runs {
		if !run.Ended.IsZero() && run.Ended.Before(from) {
			continue
		}
		first, _ := slices.BinarySearchFunc(run.Engine, from, func(s capture.EngineSample, t time.Time) int { return s.At.Compare(t) })
		// A proxy does not store again that it still cannot read them.
		p.Unread = p.Unread || first > 0 && unread(run.Engine[first-1])
		for _, s := range run.Engine[first:] {
			if !s.At.Before(until) {
				break
			}
			raise(&p.Waiting, s.Waiting)
			raise(&p.Running, s.Running)
			raise(&p.KVUse, s.KVUse)
			p.Unread = p.Unread || unread(s)
		}
	}
	return p
}

// addEngine gives s the peaks from the first start to the last end of what it measures.
func (s *Summary) addEngine(covered *spans) {
	var from, until time.Time
	for _, c := range covered.byRepeat {
		if from.IsZero() || c.from.Before(from) {
			from = c.from
		}
		if c.to.After(until) {
			until = c.to
		}
	}
	peaks := PeaksBetween(s.Runs, from, until)
	if peaks.Known() {
		s.Engine = &peaks
	}
	if peaks.Unread {
		s.Warnings = append(s.Warnings, "The engine gave no metrics for some or all of this time, so peaks of its queue and cache may be missing. The proxy's log says why.")
	}
}
