package html

import (
	"io"
	"strings"

	"github.com/tokentape/tokentape/internal/measure"
)

// A Sweep is the result of a sweep, already in words.
type Sweep struct {
	Subject, Headline string
	// Found says that some load met the limits.
	Found    bool
	Warnings []string
	// Steps go from the lowest load to the highest, as do the rows of Table after
	// its header.
	Steps []Step
	Table [][]string
	// Closely is the step whose requests are drawn, and CloselyNamed its load.
	Closely      Side
	CloselyNamed string
}

// A Step is one load of a sweep.
type Step struct {
	Description      string
	Rate, Attainment measure.Number
	Summary          *measure.Summary
}

// Write writes the sweep's page.
func (s Sweep) Write(w io.Writer) error {
	p := page{Kind: "sweep", Subject: s.Subject, Tone: bad, Verdict: s.Headline, Warnings: s.Warnings}
	if s.Found {
		p.Tone = good
	}
	curves := section{Title: "Latency against throughput", Note: "Each point is a step. Latencies in the table are in ms.", Table: s.Table}
	served := axis{Label: "Throughput", Unit: "requests/s"}
	for _, latency := range latencyTitles {
		if latency.figure == measure.FigureITL {
			continue
		}
		at := func(p float64) func(Step) (x, y measure.Number) {
			return func(step Step) (x, y measure.Number) {
				return step.Summary.RequestThroughput(), step.Summary.Latency[latency.figure].Percentile(p)
			}
		}
		curves.Charts = append(curves.Charts, chart{
			Title: latency.title, X: served, Y: axis{Label: strings.ToUpper(string(latency.figure)), Unit: "ms"},
			Lines: []line{s.curve("median", firstColour, at(50)), s.curve("p99", secondColour, at(99))},
		})
	}
	curves.Charts = append(curves.Charts, chart{
		Title: "Requests within the limits", X: axis{Label: "Load", Unit: "requests/s"}, Y: axis{Label: "Share", Unit: "%", Max: 100},
		Lines: []line{s.curve("within the limits", firstColour, func(step Step) (x, y measure.Number) { return step.Rate, 100 * step.Attainment })},
	})
	p.add(curves)
	for _, detail := range (sides{s.Closely}).sections() {
		detail.Title += " at " + s.CloselyNamed
		p.add(detail)
	}
	return p.write(w)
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
