package compare

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// The kinds of Rise that are about answers.
const (
	malformedRise = "malformed"
	cutRise       = "cut"
)

// judgeAnswers adds the rises in bad answers, and a row for each limit on answers.
func (c *Comparison) judgeAnswers(limits []Limit) {
	a := c.Answers
	if a != nil {
		c.addAnswerRise(malformedRise, "More answers were malformed", a.Base.malformed, a.New.malformed)
		// A cut answer is not checked, so an engine that never stops would otherwise look flawless.
		c.addAnswerRise(cutRise, "More answers ran on until their cap cut them", a.Base.cut, a.New.cut)
	}
	for _, limit := range limits {
		if !limit.figure.ofAnswers() {
			continue
		}
		none := measure.Absent
		row := Row{
			Figure: limit.figure.key, Limit: limit.text, OnValue: limit.kind == onValue, InPoints: true, Verdict: Invalid,
			Base: none, New: none, Change: none, Low: none, High: none, NewLow: none, NewHigh: none,
		}
		switch {
		case a == nil:
		case limit.figure.key == driftKey:
			a.judgeDrift(&row, limit)
		default:
			a.judgeMalformed(&row, limit)
		}
		if c.Rows = append(c.Rows, row); row.Verdict == Invalid {
			c.addNoAnswersConcern()
		}
	}
}

// addAnswerRise never holds up a verdict for what may be chance: two sides that sample
// at random often differ by a point, and no latency is flattered by it.
func (c *Comparison) addAnswerRise(kind, what string, base, new []badCount) {
	const kinds = 2
	if len(base) == 0 || len(new) == 0 {
		return
	}
	rise := estimateRiseAmong(kinds, base, new)
	if rise.Verdict == Inconclusive {
		rise.Verdict, rise.RunsNeeded = NotWorse, 0
	}
	if rise.Change > 0 {
		c.Rises = append(c.Rises, rise.named(kind, what, base, new))
	}
}

const answersConcern = "answers"

func isAnswersConcern(c *Concern) bool { return c.Kind == answersConcern }

func (c *Comparison) addNoAnswersConcern() {
	if c.fatalConcern() != nil || slices.ContainsFunc(c.Concerns, isAnswersConcern) {
		return
	}
	concern := &Concern{
		Kind: answersConcern, Invalidates: true, effect: func(figure, estimate) effect { return effect{} },
		Text: "Answers cannot be judged: a side is a result file, or has no reply that was generated.", Remedy: "Compare the captures that replay --out writes.",
	}
	if c.Answers != nil {
		concern.Text, concern.Remedy = c.Answers.obstacle()
	}
	c.Concerns = append(c.Concerns, concern)
}

func (a *Answers) judgeDrift(row *Row, limit Limit) {
	if len(a.Drifts) == 0 {
		return
	}
	d := a.Drifts[0]
	verdict := limit.judge(0, interval{float64(d.Low), float64(d.High)})
	// Prompt counts alone can fail a limit, but cannot pass it.
	if d.Kind != anyKind && verdict != Worse {
		return
	}
	row.New, row.NewLow, row.NewHigh, row.Verdict = d.Drift, d.Low, d.High, verdict
	if d.Drift == 0 && d.Low == 0 && row.judgeUnseen(limit, d.Requests, "paired request") {
		return
	}
	if row.beyond = float64(d.Drift) > limit.amount; verdict == Inconclusive {
		row.RunsNeeded = fewestRuns
		if d.runVariance > 0 {
			row.RunsNeeded = estimate{new: float64(d.Drift), runs: a.runs}.runsToDecide(limit.amount, d.runVariance)
		}
	}
}

func (a *Answers) judgeMalformed(row *Row, limit Limit) {
	base, new := a.Base.malformed, a.New.malformed
	if len(new) == 0 || len(base) == 0 && limit.kind != onValue {
		return
	}
	total := sum(new)
	factor, quantile := dispersion(new)
	before, after := sum(base).share(), total.share()
	value := wilson(after, float64(total.requests)/factor, quantile)
	if total.count == 0 {
		value = interval{0, unseenShare(total.requests)}
	}
	row.Base, row.New, row.NewLow, row.NewHigh = measure.Number(before), measure.Number(after), measure.Number(value.low), measure.Number(value.high)
	if len(base) > 0 {
		rise := estimateRise(base, new)
		row.Change, row.Low, row.High = rise.Change, rise.Low, rise.High
	}
	if limit.kind != onValue {
		value = interval{before + float64(row.Low), before + float64(row.High)}
	}
	threshold := limit.threshold(before)
	row.Verdict, row.beyond = limit.judge(before, value), after > threshold
	if total.count == 0 && row.judgeUnseen(limit, total.requests, "answer") {
		return
	}
	if row.Verdict == Inconclusive {
		standardError := (value.high - value.low) / 2 / normalQuantile
		runVariance := standardError * standardError * float64(len(new))
		row.RunsNeeded = estimate{new: after, runs: len(new)}.runsToDecide(threshold, runVariance)
	}
}

// judgeUnseen is for an undecided limit on a share that was 0 in n units. What that
// lacks is more of them, and not more runs. No number shows a share to be exactly 0, so
// a limit of 0 passes. It reports whether it dealt with the row.
func (r *Row) judgeUnseen(limit Limit, n int, unit string) bool {
	switch enough := enoughUnseen(limit.amount); {
	case r.Verdict != Inconclusive:
		return false
	case limit.amount == 0:
		r.Verdict = NotWorse
	case float64(n) < enough:
		r.tooFew = fmt.Sprintf("%s is 0 in %s, but it takes %.0f to show that it is within its limit.", r.Figure, english.Plural(n, unit, ""), enough)
	default:
		return false
	}
	return true
}

// explainAnswers adds to the reason what a reader of the verdict alone must not miss.
func (c *Comparison) explainAnswers() {
	a := c.Answers
	if a == nil {
		return
	}
	a.explain(slices.ContainsFunc(c.Concerns, isAnswersConcern), c.follows)
	undecided := slices.ContainsFunc(c.Rows, func(r Row) bool { return r.Figure == driftKey && r.RunsNeeded > 0 })
	if c.Verdict == Inconclusive && undecided && a.lacksFloor() {
		c.Reason += " The base has one answer to each request, so how often it differs from itself is unknown."
	}
	if a.PromptChange != "" {
		c.Reason += " " + a.PromptChange
	}
}
