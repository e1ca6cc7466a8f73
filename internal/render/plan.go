package render

import (
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

// A Plan is what `plan` found.
type Plan struct {
	// Scale, Replicas and Route are what was asked about.
	Scale    float64
	Replicas int
	Route    string

	// Fits has one for each engine, the busiest first. Used is the one
	// that the rest is about, or nil.
	Fits []Fit
	Used *Fit
	// Refusal is set if something to fit was given, and Predicted is nil.
	Refusal *PlanRefusal

	Predicted *Prediction
	// Capacity is nil without --goodput.
	Capacity *Capacity
	// Searched is the length of the busiest stretch, if Capacity and Curve are only of that.
	Searched time.Duration
	// Curve is in order of scale. It is only made for a page.
	Curve []PlanPoint
	// Price is that of one replica for an hour, or 0.
	Price float64
	// Cache and Breaks are told of any source, with no fit.
	Cache    CachePlan
	Breaks   prefix.Breaks
	Warnings []string
}

// A Fit is what was learned of one engine.
type Fit struct {
	Model, Upstream string
	// Run is the first that recorded it, if another engine has the same model and upstream.
	Run      string
	Requests int
	// Profile and Check are both nil if the steps could not be fitted.
	Profile *steps.Profile
	Check   *steps.Check
	// Refusal is nil if the check passed.
	Refusal *steps.Refusal
}

// A PlanRefusal says why nothing is predicted.
type PlanRefusal struct {
	steps.Refusal
	// Sweep is the command that would measure the answer.
	Sweep string
}

// A Range is an estimate, and the bounds within which the real value should lie.
type Range struct{ Value, Low, High measure.Number }

// A Prediction is the outcome of the load that was asked about.
type Prediction struct {
	Summary *measure.Summary
	// Ranges has the figures of PlanFigures, by their keys.
	Ranges map[string]Range
	// Beyond lists, as clauses, where the load leaves what the fit saw.
	Beyond []string
}

// Capacity is the most load within latency limits.
type Capacity struct {
	Limits     measure.Limits
	Attainment float64
	// MaxScale is for all the plan's replicas, and 0 if no load meets the limits.
	MaxScale Range
	// AtLeast says that the search ended without a load that failed.
	AtLeast bool
	// Rate and OutputRate are the requests and output tokens a second at MaxScale.
	Rate, OutputRate measure.Number
	// Replicas are needed for the plan's scale. A value is Absent if no number is enough.
	Replicas Range
	// Beyond is as in a Prediction, at MaxScale.
	Beyond []string
}

// A PlanPoint is the prediction at one scale.
type PlanPoint struct {
	Scale float64
	// Rate and OutputRate are the requests and output tokens offered in a second. Without
	// limits, OutputRate is no more than the replicas deliver.
	Rate, OutputRate measure.Number
	// Figures has those of PlanFigures, by their keys.
	Figures map[string]Range
	// Attainment is the share of requests within the limits, and Absent without any.
	Attainment measure.Number
	// Beyond is as in a Prediction.
	Beyond []string
}

// A PlanFigure is a statistic of a latency that is checked and given a range.
type PlanFigure struct {
	Figure measure.Figure
	// Statistic is "mean", "median" or "p99".
	Statistic string
}

// PlanFigures are in the order of a report.
var PlanFigures = []PlanFigure{
	{measure.FigureTTFT, "mean"}, {measure.FigureTTFT, "median"}, {measure.FigureTTFT, "p99"},
	{measure.FigureTPOT, "mean"}, {measure.FigureTPOT, "median"}, {measure.FigureTPOT, "p99"},
	{measure.FigureE2EL, "mean"}, {measure.FigureE2EL, "median"}, {measure.FigureE2EL, "p99"},
}

// Key is the figure's key in a summary.
func (f PlanFigure) Key() string { return f.Statistic + "_" + string(f.Figure) + "_ms" }

// Name is the figure's name for a person.
func (f PlanFigure) Name() string {
	return strings.ToUpper(f.Statistic[:1]) + f.Statistic[1:] + " " + strings.ToUpper(string(f.Figure))
}

// Of returns the statistic of a distribution.
func (f PlanFigure) Of(d *measure.Distribution) measure.Number {
	switch f.Statistic {
	case "mean":
		return d.Mean()
	case "median":
		return d.Median()
	}
	return d.Percentile(99)
}

// Cost is the price of a million output tokens at the load that was asked about.
func (p *Plan) Cost() measure.Number {
	if p.Predicted == nil {
		return measure.Absent
	}
	return p.CostAt(p.Predicted.Summary.OutputThroughput())
}

// CostAt is the price of a million output tokens, if the replicas give so many a second.
func (p *Plan) CostAt(outputRate measure.Number) measure.Number {
	if p.Price == 0 {
		return measure.Absent
	}
	return measure.Ratio(measure.Number(p.Price*float64(p.Replicas)*1e6/3600), outputRate)
}
