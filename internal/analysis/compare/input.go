package compare

import (
	"iter"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

// An input is a Source that has been read. Only its Side goes into the result.
type input struct {
	Side
	conditions
	observations
}

// conditions are what a side was measured under. findConcerns compares them.
type conditions struct {
	// byVLLM says that vLLM's client measured it, and production that a proxy did.
	byVLLM, production bool
	// settings are those on which all its runs agree.
	settings settings.Settings
	// repeats is more than Runs where a saved summary pools several, and workloads
	// counts the different loads among them.
	repeats, workloads int
	// mixedTraces says that the runs sent different requests.
	mixedTraces bool
	// lostShards says that a shard is missing or has not ended.
	lostShards bool
	// rate is the requests due per second: infinite if all were due at once.
	rate float64
	// concurrency is the cap on open requests, or 0, and peak the most that were open.
	concurrency, peak float64
	// seconds is the mean length of a run.
	seconds float64
}

// observations are what the intervals and the pairs are made from.
type observations struct {
	// values gives a figure's value in each run.
	values []func(figure) measure.Number
	// requests go by their numbers in the requestIndex.
	requests []request
	// first reads the first run again, which has firstCount requests.
	first      iter.Seq2[*capture.Exchange, error]
	firstCount int
	// untimed says that the requests' times of sending are unknown.
	untimed bool
	// blocks cut the first run. They are only made if a side has no other.
	blocks *blocks
	// leftOut counts the exchanges of production that the other side does not repeat.
	leftOut int
}

// runValues returns the figure's value in each run that has one.
func (s *observations) runValues(f figure) []float64 {
	var values []float64
	for _, valueOf := range s.values {
		if v := valueOf(f); v.Known() {
			values = append(values, float64(v))
		}
	}
	return values
}
