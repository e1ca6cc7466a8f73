package compare

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

// A Source is what one side of a comparison is read from.
type Source struct {
	name string
	// A capture has these two, and a result file has results.
	runs      []capture.Run
	exchanges iter.Seq2[*capture.Exchange, error]
	results   []*result
}

// FromCapture makes a source of exchanges that can be read more than once, in
// order of start.
func FromCapture(name string, runs []capture.Run, exchanges iter.Seq2[*capture.Exchange, error]) Source {
	return Source{name: name, runs: runs, exchanges: exchanges}
}

func (s Source) has(kind capture.RunKind) bool {
	return slices.ContainsFunc(s.runs, func(run capture.Run) bool { return run.Kind == kind })
}

// A Side is what is known of BASE or NEW apart from its figures.
type Side struct {
	Name string
	// Runs counts the repeats of the load. The shards of a replay are one, and so
	// are all the lives of a proxy.
	Runs int
	// Trace is the fingerprint of what was replayed, if it is known. Runs with
	// different seeds have several, set apart by spaces.
	Trace string
	// Requests counts those of every run and outcome. Of these, Failed failed and
	// GaveUp were cancelled before any output.
	Requests, Failed, GaveUp int
	// InputTokens and OutputTokens are means over the ok requests.
	InputTokens, OutputTokens measure.Number
	CachedShare               measure.Number
	// MeanLateness and Lateness, the p99, are tokentape's own, in milliseconds.
	MeanLateness, Lateness measure.Number
	// Summary pools the runs of a capture, and Exchanges reads again those that it
	// was made from. Both are nil for a result file.
	Summary   *measure.Summary
	Exchanges iter.Seq2[*capture.Exchange, error]
	Warnings  []string

	byVLLM bool
	// passes is more than Runs where a saved summary pools several.
	passes int
	// redrawn says that the runs sent different requests.
	redrawn bool
	// workloads counts the different loads among the runs.
	workloads int
	// rate is the requests due per second: infinite if all were due at once.
	rate float64
	// concurrency is the cap on open requests, or 0, and peak the most that were open.
	concurrency, peak float64
	// seconds is the mean length of a run.
	seconds float64
	// production says that a proxy recorded it.
	production bool
	// settings are the flags of a replay, where all its runs agree.
	settings settings.Settings
	// lostShards says that a shard is missing or has not ended.
	lostShards bool

	// values gives a figure's value in each run.
	values []func(figure) measure.Number
	// requests go by their numbers in the ledger.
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

// A pass is one repeat of the load, being read.
type pass struct {
	tally       *measure.Tally
	count       int
	first, last time.Time
}

func (p *pass) add(x *capture.Exchange) {
	if p.count == 0 || x.Due.Before(p.first) {
		p.first = x.Due
	}
	if x.Due.After(p.last) {
		p.last = x.Due
	}
	p.count++
	p.tally.Add(x)
}

// passName puts all of production in one pass: its pods and restarts are parts
// of one load, not repeats of it.
func passName(run capture.Run) string {
	if run.Kind == capture.ProxyRun {
		return ""
	}
	return measure.Pass(run)
}

// read measures a source. With onlyKnown it keeps the requests that l already has.
func (s Source) read(l *ledger, goodput measure.Limits, onlyKnown bool) (*Side, error) {
	if s.results != nil {
		return s.readResults(l), nil
	}
	side := &Side{Name: s.name, requests: make([]request, 0, len(l.ends))}
	options := measure.Options{Goodput: goodput}
	passOf, passes := map[string]*pass{}, map[string]*pass{}
	for _, run := range s.runs {
		name := passName(run)
		if passes[name] == nil {
			side.lostShards = side.lostShards || s.lacksShards(run)
			passes[name] = &pass{tally: measure.NewTally(s.runs, options)}
		}
		passOf[run.ID] = passes[name]
	}
	var pooled *measure.Tally
	if len(passes) > 1 {
		pooled = measure.NewTally(s.runs, options)
	}
	kept := func(x *capture.Exchange) bool {
		if onlyKnown {
			if _, known := l.find(x); !known {
				return false
			}
		}
		return passOf[x.Run] != nil
	}
	side.Exchanges = s.where(kept)
	for x, err := range s.exchanges {
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", s.name, err)
		}
		if !kept(x) {
			side.leftOut++
			continue
		}
		passOf[x.Run].add(x)
		side.addRequest(l, x, passOf[x.Run].first)
		if pooled != nil {
			pooled.Add(x)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(passes)) {
		if p := passes[name]; p.count > 0 {
			if side.Runs == 0 {
				side.first, side.firstCount = s.where(func(x *capture.Exchange) bool { return passOf[x.Run] == p && kept(x) }), p.count
			}
			side.addPass(p)
		}
	}
	if side.Runs == 0 {
		return nil, fmt.Errorf("%s holds no exchange to compare", s.name)
	}
	if pooled != nil {
		side.Summary = pooled.Summary()
	}
	side.describe(slices.DeleteFunc(slices.Clone(s.runs), func(run capture.Run) bool { return passOf[run.ID].count == 0 }))
	return side, nil
}

func (s Source) lacksShards(run capture.Run) bool {
	if run.Shard == nil {
		return false
	}
	missing, dead := measure.LostShards(*run.Shard, s.runs, capture.Query{})
	return len(missing)+len(dead) > 0
}

func (s Source) where(keep func(*capture.Exchange) bool) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		for x, err := range s.exchanges {
			if (err != nil || keep(x)) && !yield(x, err) {
				return
			}
		}
	}
}

func (s *Side) addPass(p *pass) {
	summary := p.tally.Summary()
	s.Runs++
	s.Summary = summary
	s.values = append(s.values, func(f figure) measure.Number { return f.of(summary) })
	// The highest rate is that of a whole run, should another have lost exchanges.
	if spread := p.last.Sub(p.first).Seconds(); spread > 0 {
		s.rate = max(s.rate, float64(p.count-1)/spread)
	} else {
		s.rate = math.Inf(1)
	}
}

// describe fills in what the summary and the runs with exchanges say.
func (s *Side) describe(runs []capture.Run) {
	summary := s.Summary
	s.Requests, s.Failed, s.GaveUp = summary.Exchanges(), summary.Failed, summary.GaveUp.Count()
	s.InputTokens = measure.Ratio(summary.Input.Sum, int64(summary.Input.Counted()))
	s.OutputTokens = measure.Ratio(summary.Output.Sum, int64(summary.Output.Counted()))
	s.CachedShare = summary.Cache.Share()
	s.MeanLateness, s.Lateness = summary.Lateness.Mean(), summary.Lateness.Percentile(99)
	s.Warnings = summary.Warnings
	s.peak = float64(summary.PeakConcurrency)
	s.seconds = float64(summary.Seconds()) / float64(s.Runs)

	s.workloads, s.passes = measure.CountWorkloads(runs), s.Runs
	s.rate /= settings.Parse(runs[0].Settings).Sampled()
	s.describeRuns(runs)
}

func (s *Side) describeRuns(runs []capture.Run) {
	common, traces := maps.Clone(runs[0].Settings), map[string]bool{}
	for _, run := range runs {
		traces[run.Trace] = true
		maps.DeleteFunc(common, func(name, value string) bool { return run.Settings[name] != value })
	}
	s.production, s.settings = runs[0].Kind == capture.ProxyRun, settings.Parse(common)
	s.Trace, s.redrawn = strings.Join(slices.Sorted(maps.Keys(traces)), " "), len(traces) > 1
	if limit := s.settings.MaxConcurrency; limit > 0 {
		s.concurrency = float64(limit)
	}
}

// runValues returns the figure's value in each run that has one.
func (s *Side) runValues(f figure) []float64 {
	var values []float64
	for _, valueOf := range s.values {
		if v := valueOf(f); v.Known() {
			values = append(values, float64(v))
		}
	}
	return values
}
