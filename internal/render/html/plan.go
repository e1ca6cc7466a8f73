package html

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
)

// Plan writes the page of a plan.
func Plan(w io.Writer, subject string, plan *render.Plan) error {
	p := page{Kind: "plan", Subject: subject, Warnings: plan.Warnings}
	p.setPlanVerdict(plan)
	p.add(notedSection(plan.CheckSection()), planCurves(plan), notedSection(plan.RangeSection()), notedSection(plan.FitsSection()))
	if profile := plan.ProfileSection(); len(profile.Rows) > 0 {
		profile.Rows = slices.Insert(profile.Rows, 0, []string{"", "Fitted"})
		s := notedSection(profile)
		for _, r := range s.Table.Rows {
			r.Cells[1].Wraps = true
		}
		p.add(s)
	}
	if cache := notedSection(plan.Cache.Section()); len(plan.Cache.Sizes) > 0 {
		cache.Charts = []chart{cacheChart(&plan.Cache)}
		p.add(cache)
	}
	p.add(notedSection(plan.BreaksSection()))
	return p.write(w)
}

// setPlanVerdict leads with the check, as the text does.
func (p *page) setPlanVerdict(plan *render.Plan) {
	p.Tone, p.Reasons = doubtful, plan.AnswerSection().Notes
	switch {
	case plan.Refusal != nil:
		p.Tone, p.Verdict, p.Reasons = bad, "No prediction", append(p.Reasons, plan.Refusal.Sweep)
		return
	case plan.Predicted == nil:
		p.Verdict, p.Reasons = "Only the cache is planned", []string{"To predict latencies, give a capture with --fit, or a --profile."}
		return
	}
	p.Verdict = "The fit passed its check"
	if c := plan.Used.Check.Figures["mean_e2el_ms"]; c.Real > 0 {
		p.Verdict += fmt.Sprintf(": mean E2EL was %+.1f%% off on requests that it had not seen", 100*c.Off())
	}
	if len(plan.Predicted.Beyond) == 0 && (plan.Capacity == nil || len(plan.Capacity.Beyond) == 0) {
		p.Tone = good
	}
}

// planCurves draws what is predicted against the scale of the load.
func planCurves(plan *render.Plan) section {
	if plan.Predicted == nil || len(plan.Curve) == 0 {
		return section{}
	}
	s := section{Title: "Predicted against load", Note: fmt.Sprintf("Each point is a simulation, and a band is its range. The dotted line is at scale %g.", plan.Scale)}
	base := chart{X: axis{Label: "Scale"}, Breaks: []value{value(plan.Scale)}, Beyond: lastSeen(plan)}
	if base.Beyond != nil {
		s.Note += " Where a chart is hatched, the load goes beyond what was recorded, and the costs are extrapolated."
	}
	add := func(title string, y axis, l *limit, lines ...line) {
		c := base
		c.Title, c.Y, c.Limit, c.Lines = title, y, l, lines
		s.Charts = append(s.Charts, c)
	}
	curve := func(name, colour string, of func(render.PlanPoint) measure.Number) line {
		l := line{Name: name, Colour: colour, Style: marked}
		for _, point := range plan.Curve {
			l.add(value(point.Scale), of(point))
			l.Notes = append(l.Notes, significant(point.Rate, 2)+" requests/s offered")
		}
		return l
	}
	banded := func(figure render.PlanFigure, colour string) line {
		l := curve(figure.Statistic, colour, func(p render.PlanPoint) measure.Number { return p.Figures[figure.Key()].Value })
		for _, point := range plan.Curve {
			r := point.Figures[figure.Key()]
			l.Low, l.High = append(l.Low, value(r.Low)), append(l.High, value(r.High))
		}
		return l
	}

	var limits measure.Limits
	if c := plan.Capacity; c != nil {
		limits = c.Limits
		add("Requests within the limits", axis{Label: "Share", Unit: "%", Max: 100}, &limit{Name: "needed", At: value(100 * c.Attainment), Floor: true},
			curve("within the limits", firstColour, func(p render.PlanPoint) measure.Number { return 100 * p.Attainment }))
	}
	for _, latency := range latencyTitles {
		if f := latency.figure; f != measure.FigureITL {
			add(latency.title, axis{Label: strings.ToUpper(string(f)), Unit: "ms"}, limitOn(f, limits),
				banded(render.PlanFigure{Figure: f, Statistic: "mean"}, firstColour), banded(render.PlanFigure{Figure: f, Statistic: "p99"}, secondColour))
		}
	}
	add("Cost of a million output tokens", axis{Label: "Cost at " + strconv.FormatFloat(plan.Price, 'f', -1, 64) + " a replica-hour"}, nil,
		curve("cost", firstColour, func(p render.PlanPoint) measure.Number {
			// The rate is that offered, which an engine that misses the limits may not keep up with.
			if plan.Capacity != nil && p.Attainment < measure.Number(plan.Capacity.Attainment) {
				return measure.Absent
			}
			return plan.CostAt(p.OutputRate)
		}))
	return s
}

// lastSeen is the last simulated scale before the first that leaves what the fit saw,
// or nil if none does.
func lastSeen(plan *render.Plan) *value {
	i := slices.IndexFunc(plan.Curve, func(p render.PlanPoint) bool { return len(p.Beyond) > 0 })
	if i < 0 {
		return nil
	}
	var scale float64
	if i > 0 {
		scale = plan.Curve[i-1].Scale
	}
	if len(plan.Predicted.Beyond) == 0 && plan.Scale < plan.Curve[i].Scale {
		scale = max(scale, plan.Scale)
	}
	return new(value(scale))
}
