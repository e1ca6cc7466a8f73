package compare

import (
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Verdict answers whether the new side is worse.
type Verdict string

// The verdicts.
const (
	Worse        Verdict = "worse"
	NotWorse     Verdict = "not_worse"
	Inconclusive Verdict = "inconclusive"
	Invalid      Verdict = "invalid"
)

// Options shape a comparison.
type Options struct {
	// Limits decide the verdict. With none, each usual figure may worsen by 10%.
	Limits []Limit
	// Goodput gives captures a request_goodput.
	Goodput measure.Limits
}

// A Comparison is the answer and all that it rests on.
type Comparison struct {
	Verdict Verdict
	// Reason gives the grounds for the verdict in a sentence or a few.
	Reason string
	// RunsNeeded is about how many runs a side would decide an inconclusive
	// verdict, up to MostRuns. Otherwise it is 0.
	RunsNeeded int

	Base, New *Side
	Concerns  []*Concern
	Rises     []Rise
	Rows      []Row
	// Method says what the intervals are made from.
	Method Method
	// Notes say what the comparison cannot know.
	Notes []string
	// Pairs is nil if the sides have no request in common.
	Pairs *Pairs
	// Answers is nil unless both sides are captures that hold some.
	Answers *Answers
	// PairedSessions counts those behind the session figures, if they were paired by name.
	PairedSessions int

	// follows says that a side is a replay with --follow, which takes no --runs.
	follows bool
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
}

// Method is the unit of noise behind the intervals.
type Method string

// The methods.
const (
	ByRuns        Method = "runs"
	ByBlocks      Method = "blocks"
	ByRunsBlocks  Method = "runs_and_blocks"
	WithoutMethod Method = "none"
)

// A Row is one figure against one limit.
type Row struct {
	// Figure is a key of a summary's JSON.
	Figure string
	// Base and New are geometric means over the runs.
	Base, New measure.Number
	// Change is New/Base − 1, and Low and High are its 95% interval.
	Change, Low, High measure.Number
	// NewLow and NewHigh are the 95% interval of New itself.
	NewLow, NewHigh measure.Number
	// Limit, such as ">+10%", and Verdict are empty for a figure that is only shown.
	Limit string
	// OnValue says that the limit is on New itself and not on the change.
	OnValue bool
	// InPoints marks a share of the answers, whose Change, Low and High are New − Base.
	InPoints   bool
	Verdict    Verdict
	RunsNeeded int

	tail, drifts bool
	// beyond says that the measured value, noise aside, is past the limit.
	beyond bool
	// tooFew is the reason for an inconclusive verdict that takes more requests to decide.
	tooFew string
}

// Compare reads both sources and judges the new one against the base.
func Compare(baseSource, newSource Source, o Options) (*Comparison, error) {
	figures, index := figuresFor(o.Limits), newRequestIndex()
	base, new, replayed, err := readBoth(index, baseSource, newSource, o.Goodput)
	if err == nil && (base.Runs == 1 || new.Runs == 1) {
		err = errors.Join(base.cut(figures, o.Goodput), new.cut(figures, o.Goodput))
	}
	if err != nil {
		return nil, err
	}
	c := &Comparison{Base: baseSource.result(base.Side), New: newSource.result(new.Side), follows: base.settings.Follow || new.settings.Follow}
	base.isReference = replayed && base.production && new.recordedShare == 1
	c.Concerns, c.Rises = findConcerns(base, new, replayed), findRises(base, new)
	c.addFigures(figures, base, new, o.Limits)
	if fatal := c.fatalConcern(); fatal != nil {
		fatal.Invalidates = true
	} else if !base.mixedTraces && !new.mixedTraces && !reseeded(base, new) {
		c.Pairs = pairRequests(index, base, new)
	}
	if c.fatalConcern() == nil {
		if c.Answers, err = readAnswers(index, baseSource, newSource, base, new); err != nil {
			return nil, err
		}
	}
	c.judgeAnswers(o.Limits)
	c.decide(len(o.Limits) > 0)
	c.explainAnswers()
	c.explainMethod(base, new)
	return c, nil
}

func (c *Comparison) addFigures(figures []figure, base, new *input, limits []Limit) {
	// Where every session is one request, its figures would only repeat E2EL.
	usual := base.followsLinks() && new.followsLinks()
	var sessions *sessionSides
	for _, f := range figures {
		if f.key == werKey && len(limits) == 0 && new.recordedShare == 1 {
			if e := estimateFigure(f, base, new); e.runs > 0 {
				c.addRows(f, e, []Limit{recordedWERLimit(f)})
			}
			continue
		}
		if concern := transcriptLengthConcern(f, base, new); concern != nil {
			if slices.ContainsFunc(limits, func(l Limit) bool { return l.figure == f }) {
				c.Concerns = append(c.Concerns, concern)
			} else {
				c.Rows = append(c.Rows, newRow(f, estimateFigure(f, base, new)))
				continue
			}
		}
		if !f.ofSessions() {
			c.addRows(f, estimateFigure(f, base, new), limits)
			continue
		}
		asked := slices.ContainsFunc(limits, func(l Limit) bool { return l.figure == f })
		if !asked && !usual {
			continue
		}
		if sessions == nil {
			sessions = c.pairSessions(base, new)
		}
		// A few sessions must not hold up a verdict that nobody asked of them.
		if e := sessions.estimate(f); asked || !math.IsNaN(e.change.low) {
			c.addRows(f, e, limits)
		} else if e.runs > 0 {
			c.Rows = append(c.Rows, newRow(f, e))
		}
	}
}

func figuresFor(limits []Limit) []figure {
	var figures []figure
	for _, key := range usualKeys {
		f, _ := parseFigure(key)
		figures = append(figures, f)
	}
	for _, limit := range limits {
		if !slices.Contains(figures, limit.figure) && !limit.figure.ofAnswers() {
			figures = append(figures, limit.figure)
		}
	}
	return figures
}

// readBoth also reports whether one side is a replay of the other. Production is
// then cut down to the requests that were replayed, so it is read second.
func readBoth(index *requestIndex, baseSource, newSource Source, goodput measure.Limits) (base, new *input, replayed bool, err error) {
	if err := keepInCommon(&baseSource, &newSource); err != nil {
		return nil, nil, false, err
	}
	first, second, firstSide, secondSide := newSource, baseSource, &new, &base
	if newSource.has(capture.ProxyRun) {
		first, second, firstSide, secondSide = baseSource, newSource, &base, &new
	}
	if *firstSide, err = first.read(index, goodput, false); err != nil {
		return nil, nil, false, err
	}
	replayed = second.has(capture.ProxyRun) && index.isOf(second.runs)
	*secondSide, err = second.read(index, goodput, replayed && !first.has(capture.ProxyRun))
	return base, new, replayed, err
}

func newRow(f figure, e estimate) Row {
	return Row{
		Figure: f.key, Base: measure.Number(e.base), New: measure.Number(e.new),
		Change: relative(e.new, e.base), Low: relative(e.change.low, e.base), High: relative(e.change.high, e.base),
		NewLow: measure.Number(e.alone.low), NewHigh: measure.Number(e.alone.high),
		tail: f.tail(), drifts: e.drifts,
	}
}

// addRows adds a row for each limit on the figure, or one without.
func (c *Comparison) addRows(f figure, e estimate, all []Limit) {
	row := newRow(f, e)
	limits := slices.DeleteFunc(slices.Clone(all), func(l Limit) bool { return l.figure != f })
	switch {
	case len(limits) > 0:
	case e.runs == 0:
		return
	case len(all) > 0:
		c.Rows = append(c.Rows, row)
	default:
		limits = []Limit{usualLimit(f)}
	}
	for _, limit := range limits {
		c.Rows = append(c.Rows, c.judge(row, limit, e))
	}
}

func relative(value, base float64) measure.Number {
	if value == base {
		return 0
	}
	return measure.Number(value/base - 1)
}

func (c *Comparison) judge(row Row, limit Limit, e estimate) Row {
	value, runVariance := e.change, e.changeVariance
	if limit.kind == onValue {
		value, runVariance = e.alone, e.aloneVariance
	}
	row.Limit, row.OnValue = limit.text, limit.kind == onValue
	row.Verdict = limit.judge(e.base, value)
	row.beyond = limit.judge(e.base, interval{e.new, e.new}) == Worse
	verdict := row.Verdict
	for _, concern := range c.Concerns {
		if concern.effect == nil || concern.effect(limit.figure, e).undermines(limit, e, value, verdict) {
			concern.Invalidates, row.Verdict = true, Invalid
		}
	}
	if threshold := limit.threshold(e.base); row.Verdict == Inconclusive && !math.IsNaN(e.new+threshold) {
		row.RunsNeeded = e.runsToDecide(threshold, runVariance)
	}
	return row
}

// fatalConcern returns a concern that leaves nothing comparable, if there is one.
func (c *Comparison) fatalConcern() *Concern {
	for _, concern := range c.Concerns {
		if concern.effect == nil {
			return concern
		}
	}
	return nil
}
