package compare

import (
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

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
	speech
}

// observations are what the intervals and the pairs are made from.
type observations struct {
	// values gives a figure's value in each run.
	values []func(figure) measure.Number
	// failed and gaveUp have an entry for each run.
	failed, gaveUp []badCount
	// requests go by their numbers in the requestIndex.
	requests []request
	// kept tells the exchanges of a capture that were measured.
	kept func(*capture.Exchange) bool
	// hasAnswers says that any of them generated or transcribed, and hasUnpinned that any
	// did so freely. bodyBytes is the size of all.
	hasAnswers, hasUnpinned bool
	bodyBytes               int64
	// first reads the first run again, which has firstCount requests.
	first      iter.Seq2[*capture.Exchange, error]
	firstCount int
	// untimed says that the requests' times of sending are unknown.
	untimed bool
	// blocks cut the first run. They are only made if a side has no other.
	blocks *blocks
	// sessions has those that each run of a capture completed.
	sessions [][]measure.Session
	// leftOut counts the exchanges of production that the other side does not repeat.
	leftOut int
	// notInference counts the exchanges of unknown routes, if there is inference beside them.
	notInference int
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

func (s *input) addRepeat(r *repeat) {
	summary := r.tally.Summary()
	s.Runs++
	s.sessions = append(s.sessions, r.sessions)
	s.Summary = summary
	s.failed, s.gaveUp = append(s.failed, r.failed), append(s.gaveUp, r.gaveUp)
	s.values = append(s.values, func(f figure) measure.Number { return f.of(summary) })
	// The highest rate is that of a whole run, should another have lost exchanges.
	if spread := r.last.Sub(r.first).Seconds(); spread > 0 {
		s.rate = max(s.rate, float64(r.count-1)/spread)
	} else {
		s.rate = math.Inf(1)
	}
}

// describe fills in what the summary and the runs with exchanges say.
func (s *input) describe(runs []capture.Run) {
	summary := s.Summary
	s.Requests, s.Failed, s.GaveUp = summary.Exchanges(), summary.Failed, summary.GaveUp.Count()
	s.InputTokens = measure.Ratio(summary.Input.Sum, int64(summary.Input.Counted()))
	s.OutputTokens = measure.Ratio(summary.Output.Sum, int64(summary.Output.Counted()))
	s.CachedShare = summary.Cache.Share()
	s.MeanLateness, s.Lateness = summary.Lateness.Mean(), summary.Lateness.Percentile(99)
	s.speech = speechOfSummary(summary)
	s.Warnings = summary.Warnings
	s.peak = float64(summary.PeakConcurrency)
	s.seconds = float64(summary.Seconds()) / float64(s.Runs)

	s.workloads, s.repeats = measure.CountWorkloads(runs), s.Runs
	s.rate /= settings.Parse(runs[0].Settings).Sampled()
	s.describeRuns(runs)
}

func (s *input) describeRuns(runs []capture.Run) {
	common, traces := maps.Clone(runs[0].Settings), map[string]bool{}
	for _, run := range runs {
		traces[run.Trace] = true
		maps.DeleteFunc(common, func(name, value string) bool { return run.Settings[name] != value })
	}
	s.production, s.settings = runs[0].Kind == capture.ProxyRun, settings.Parse(common)
	s.Trace, s.mixedTraces = strings.Join(slices.Sorted(maps.Keys(traces)), " "), len(traces) > 1
	if limit := s.settings.MaxConcurrency; limit > 0 {
		s.concurrency = float64(limit)
	}
}
