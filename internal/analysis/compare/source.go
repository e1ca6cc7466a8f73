package compare

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

// A Source is what one side of a comparison is read from.
type Source struct {
	name string
	// A capture has these two, and a result file has results.
	runs      []capture.Run
	exchanges iter.Seq2[*capture.Exchange, error]
	results   []*result
	// only, if set, tells the exchanges that the other side has too.
	only func(*capture.Exchange) bool
	// ctx ends the reading of results.
	ctx context.Context
	// damage and found may be nil.
	damage func() []capture.Damage
	found  iter.Seq2[measure.Found, error]
	// bodies is nil if the answers cannot be read.
	bodies Bodies
	// sessionWarnings is set with found.
	sessionWarnings func(unknown int) []string
}

// FromCapture makes a source of exchanges that can be read more than once, in
// order of start.
func FromCapture(name string, runs []capture.Run, exchanges iter.Seq2[*capture.Exchange, error]) Source {
	return Source{name: name, runs: runs, exchanges: exchanges}
}

// WithDamage adds to the side's warnings what damage returns once the exchanges
// have been read.
func (s Source) WithDamage(damage func() []capture.Damage) Source {
	s.damage = damage
	return s
}

// WithSessions gives the exchanges again with their sessions found, for the one
// reading that needs those. warnings is told how many have none.
func (s Source) WithSessions(found iter.Seq2[measure.Found, error], warnings func(unknown int) []string) Source {
	s.found, s.sessionWarnings = found, warnings
	return s
}

func (s Source) withSessions(yield func(measure.Found, error) bool) {
	if s.found != nil {
		s.found(yield)
		return
	}
	for x, err := range s.exchanges {
		if !yield(measure.Found{Exchange: x, Evidence: session.Stored}, err) {
			return
		}
	}
}

// result returns a copy, so that a Comparison does not keep every request alive.
func (s Source) result(side Side) *Side {
	if s.damage != nil {
		side.Warnings = append(measure.DamageWarnings(s.damage()), side.Warnings...)
	}
	if s.found != nil {
		side.Warnings = slices.Concat(side.Warnings, s.sessionWarnings(side.Summary.Sessions.Unknown))
	}
	return &side
}

func (s Source) has(kind capture.RunKind) bool {
	return slices.ContainsFunc(s.runs, func(run capture.Run) bool { return run.Kind == kind })
}

// A repeat is one run of the load, with all its shards, being read.
type repeat struct {
	tally       *measure.Tally
	count       int
	first, last time.Time

	failed, gaveUp unserved
	sessions       []measure.Session
}

func newRepeat(runs []capture.Run, o measure.Options) *repeat {
	r := &repeat{}
	o.Completed = func(s measure.Session) { r.sessions = append(r.sessions, s) }
	r.tally = measure.NewTally(runs, o)
	return r
}

func (r *repeat) add(found measure.Found) {
	x := found.Exchange
	if r.count == 0 || x.Due.Before(r.first) {
		r.first = x.Due
	}
	if x.Due.After(r.last) {
		r.last = x.Due
	}
	r.count++
	r.tally.AddFound(found)
	r.failed.add(measure.Failed(x))
	r.gaveUp.add(gaveUp(x))
}

// repeatName puts all of production in one repeat: its pods and restarts are parts
// of one load, not repeats of it. So are the runs that followed it.
func repeatName(run capture.Run) string {
	if run.Kind == capture.ProxyRun || followed(run) {
		return ""
	}
	return measure.Repeat(run)
}

// read measures a source. With onlyKnown it keeps the requests that index already has.
func (s Source) read(index *requestIndex, goodput measure.Limits, onlyKnown bool) (*input, error) {
	if s.results != nil {
		return s.readResults(index)
	}
	side := &input{Side: Side{Name: s.name}, observations: observations{requests: make([]request, 0, len(index.ends))}}
	repeatOf, repeats := map[string]*repeat{}, map[string]*repeat{}
	for _, run := range s.runs {
		name := repeatName(run)
		if repeats[name] == nil {
			side.lostShards = side.lostShards || s.lacksShards(run)
			// A replay waits while the proxy was down, and a proxy records while its follower is.
			repeats[name] = newRepeat(s.runs, measure.Options{Goodput: goodput, Unbroken: onlyKnown || s.only != nil})
		}
		repeatOf[run.ID] = repeats[name]
	}
	var pooled *measure.Tally
	if len(repeats) > 1 {
		pooled = measure.NewTally(s.runs, measure.Options{Goodput: goodput})
	}
	selected := func(x *capture.Exchange) bool {
		return repeatOf[x.Run] != nil && (!onlyKnown || index.has(x)) && (s.only == nil || s.only(x))
	}
	onlyInference := hasInference(s.where(selected))
	counts := func(x *capture.Exchange) bool { return x.Dialect != "" || !onlyInference }
	kept := func(x *capture.Exchange) bool { return counts(x) && selected(x) }
	side.Exchanges, side.kept = s.where(kept), kept
	for found, err := range s.withSessions {
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", s.name, err)
		}
		x := found.Exchange
		r := repeatOf[x.Run]
		switch {
		case !counts(x):
			side.notInference++
		case !selected(x):
			side.leftOut++
		default:
			r.add(found)
			side.addRequest(index, x, r.first)
			if pooled != nil {
				pooled.AddFound(found)
			}
			continue
		}
		if r != nil {
			r.tally.Skip(found)
		}
		if pooled != nil {
			pooled.Skip(found)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(repeats)) {
		if r := repeats[name]; r.count > 0 {
			if side.Runs == 0 {
				side.first, side.firstCount = s.where(func(x *capture.Exchange) bool { return repeatOf[x.Run] == r && kept(x) }), r.count
			}
			side.addRepeat(r)
		}
	}
	if side.Runs == 0 {
		return nil, fmt.Errorf("%s holds no exchange to compare", s.name)
	}
	if pooled != nil {
		side.Summary = pooled.Summary()
	}
	side.describe(slices.DeleteFunc(slices.Clone(s.runs), func(run capture.Run) bool { return repeatOf[run.ID].count == 0 }))
	return side, nil
}

// hasInference leaves an error to the full reading that follows.
func hasInference(exchanges iter.Seq2[*capture.Exchange, error]) bool {
	for x, err := range exchanges {
		if err != nil || x.Dialect != "" {
			return err == nil
		}
	}
	return false
}

func (s Source) lacksShards(run capture.Run) bool {
	if run.Shard == nil {
		return false
	}
	missing, dead := measure.LostShards(*run.Shard, s.runs, capture.Query{})
	return len(missing)+len(dead) > 0
}

func (s Source) where(keep func(*capture.Exchange) bool) iter.Seq2[*capture.Exchange, error] {
	return query.Filter(s.exchanges, keep)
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
	failed, gaveUp []unserved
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
