package html

import (
	"io"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Sweep is the result of a sweep, with its text already formatted.
type Sweep struct {
	Subject, Headline string
	// Found says that some load met the limits.
	Found    bool
	Warnings []string
	// Steps go from the lowest load to the highest, as do the rows of Table after
	// its header.
	Steps []Step
	Table [][]string
	// Detail is the step whose requests are drawn, and DetailLoad its load.
	Detail     Side
	DetailLoad string
}

// A Step is one load of a sweep.
type Step struct {
	Description      string
	Rate, Attainment measure.Number
	Summary          *measure.Summary
	// EndedEarly says that the requests in flight were cancelled.
	EndedEarly bool
}

// Write writes the sweep's page.
func (s Sweep) Write(w io.Writer) error {
	p := page{Kind: "sweep", Subject: s.Subject, Tone: bad, Verdict: s.Headline, Warnings: s.Warnings}
	if s.Found {
		p.Tone = good
	}
	curves := section{Title: "Latency against throughput", Note: "Each point is a step. Latencies in the table are in ms.", Table: s.Table}
	if slices.ContainsFunc(s.Steps, func(step Step) bool { return step.EndedEarly }) {
		curves.Note += " A step that ended early is only in the last chart, since its throughput and latencies lack the requests that were cut off."
	}
	served := axis{Label: "Throughput", Unit: "requests/s"}
	for _, latency := range latencyTitles {
		if latency.figure == measure.FigureITL {
			continue
		}
		curves.Charts = append(curves.Charts, chart{
			Title: latency.title, X: served, Y: axis{Label: strings.ToUpper(string(latency.figure)), Unit: "ms"},
			Lines: []line{s.latencyCurve("median", firstColour, latency.figure, 50), s.latencyCurve("p99", secondColour, latency.figure, 99)},
		})
	}
	curves.Charts = append(curves.Charts, chart{
		Title: "Requests within the limits", X: axis{Label: "Load", Unit: "requests/s"}, Y: axis{Label: "Share", Unit: "%", Max: 100},
		Lines: []line{s.curve("within the limits", firstColour, func(step Step) (x, y measure.Number) { return step.Rate, 100 * step.Attainment })},
	})
	p.add(curves)
	for _, detail := range (sides{s.Detail}).sections() {
		detail.Title += " at " + s.DetailLoad
		p.add(detail)
	}
	return p.write(w)
}

func (s Sweep) latencyCurve(name, colour string, figure measure.Figure, percentile float64) line {
	return s.curve(name, colour, func(step Step) (x, y measure.Number) {
		if step.EndedEarly {
			return measure.Absent, measure.Absent
		}
		return step.Summary.RequestThroughput(), step.Summary.Latency[figure].Percentile(percentile)
	})
}

func (s Sweep) curve(name, colour string, point func(Step) (x, y measure.Number)) line {
	l := line{Name: name, Colour: colour, Style: marked}
	for _, step := range s.Steps {
		if x, y := point(step); x.Known() {
			l.add(value(x), y)
			l.Notes = append(l.Notes, step.Description)
		}
	}
	return l
}
