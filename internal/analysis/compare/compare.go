// Package compare decides whether one set of runs is worse than another, with
// regard to their noise and to whatever else differs between them.
// docs/compare.md gives the method.
package compare

import (
	"bytes"
	"errors"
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
	OnValue    bool
	Verdict    Verdict
	RunsNeeded int

	tail, drifts bool
	// beyond says that the measured value, noise aside, is past the limit.
	beyond bool
}

// Compare reads both sources and judges the new one against the base.
func Compare(base, new Source, o Options) (*Comparison, error) {
	figures := figuresFor(o.Limits)
	c, requests := &Comparison{}, newLedger()
	repeats, err := c.read(requests, base, new, o.Goodput)
	if err != nil {
		return nil, err
	}
	if c.Base.Runs == 1 || c.New.Runs == 1 {
		if err := errors.Join(c.Base.cut(figures, o.Goodput), c.New.cut(figures, o.Goodput)); err != nil {
			return nil, err
		}
	}
	c.Concerns = findConcerns(c.Base, c.New, repeats)
	c.Rises = findRises(c.Base, c.New)
	for _, f := range figures {
		c.addRows(f, o.Limits)
	}
	if fatal := c.fatalConcern(); fatal != nil {
		fatal.Invalidates = true
	} else if !c.Base.redrawn && !c.New.redrawn && !reseeded(c.Base, c.New) {
		c.Pairs = pairRequests(requests, c.Base, c.New)
	}
	c.decide(len(o.Limits) > 0)
	c.explainMethod()
	return c, nil
}

func figuresFor(limits []Limit) []figure {
	var figures []figure
	for _, key := range usualKeys {
		f, _ := parseFigure(key)
		figures = append(figures, f)
	}
	for _, limit := range limits {
		if !slices.Contains(figures, limit.figure) {
			figures = append(figures, limit.figure)
		}
	}
	return figures
}

// read fills in both sides, and reports whether one is a replay of the other.
// Production is then cut down to the requests that were replayed.
func (c *Comparison) read(l *ledger, base, new Source, goodput measure.Limits) (repeats bool, err error) {
	first, second, firstSide, secondSide := new, base, &c.New, &c.Base
	if new.has(capture.ProxyRun) {
		first, second, firstSide, secondSide = base, new, &c.Base, &c.New
	}
	if *firstSide, err = first.read(l, goodput, false); err != nil {
		return false, err
	}
	repeats = second.has(capture.ProxyRun) && l.isOf(second.runs)
	*secondSide, err = second.read(l, goodput, repeats && !first.has(capture.ProxyRun))
	return repeats, err
}

// isOf reports whether nearly all of the requests were recorded by the runs.
func (l *ledger) isOf(runs []capture.Run) bool {
	recorded := map[string]bool{}
	for _, run := range runs {
		recorded[run.ID] = true
	}
	count := 0
	for number := range l.ends {
		if run, _, _ := bytes.Cut(l.id(number), []byte("/")); recorded[string(run)] {
			count++
		}
	}
	return measure.Ratio(count, len(l.ends)) > 1-loadTolerance
}

// addRows adds a row for each limit on the figure, or one without.
func (c *Comparison) addRows(f figure, all []Limit) {
	e := estimateFigure(f, c.Base, c.New)
	row := Row{
		Figure: f.key, Base: measure.Number(e.base), New: measure.Number(e.new),
		Change: relative(e.new, e.base), Low: relative(e.change.low, e.base), High: relative(e.change.high, e.base),
		NewLow: measure.Number(e.alone.low), NewHigh: measure.Number(e.alone.high),
		tail: f.tail(), drifts: e.drifts,
	}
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
