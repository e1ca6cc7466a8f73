package html

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Sweep is the result of a sweep, with its text already formatted.
type Sweep struct {
	Subject, Selection, Headline string
	// Attainment is the share of the requests that must meet the limits.
	Attainment float64
	// Found says that some load met the limits.
	Found    bool
	Warnings []string
	// Steps go from the lowest load to the highest, as do the rows of Table after
	// its header.
	Steps []Step
	// The last column of Table has the verdicts.
	Table [][]string
	// Detail is the step whose requests are drawn, and DetailLoad its load.
	Detail     Side
	DetailLoad string
	Explain    Explainer
}

// A Step is one load of a sweep.
type Step struct {
	Description      string
	Rate, Attainment measure.Number
	Summary          *measure.Summary
	// EndedEarly says that the requests in flight were cancelled.
	EndedEarly bool
	// Passed says that the step met the limits.
	Passed bool
	// Misses are of the Judged requests. Every step has the same causes, the limits first.
	Judged int
	Misses []Miss
}

// A Miss counts the requests of a step that missed for one cause.
type Miss struct {
	// Figure is that of a limit. It is empty for the requests that were not served.
	Figure   measure.Figure
	Requests int
	// Broke says that the step failed by this cause.
	Broke bool
}

// Write writes the sweep's page.
func (s Sweep) Write(w io.Writer) error {
	p := page{Kind: "sweep", Subject: s.Subject, Tone: bad, Verdict: s.Headline, Warnings: s.Warnings}
	var ran period
	for _, step := range s.Steps {
		for _, run := range step.Summary.Runs {
			ran.include(run.Began, cmp.Or(run.Ended, run.Began))
		}
	}
	p.Facts = []fact{{"Selection", s.Selection}, {"Traffic ran", ran.String()}}
	if s.Found {
		p.Tone, p.Tiles = good, tiles(s.Detail.Summary)
		p.Reasons = []string{"The figures below are at " + s.DetailLoad + "."}
	}
	p.add(section{Title: "Steps", Note: "Latencies are in ms. The last columns count the requests that missed, and mark why a step failed.", Table: s.table()})
	if IsSpeech(s.Detail.Summary) || s.Detail.Summary.MostlySpeaks() {
		p.add(s.speechCurves())
	}
	curves := section{Title: "Latency against throughput", Note: "Each point is a step."}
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
			Limit: limitOn(latency.figure, s.Detail.Summary.Limits),
			Lines: []line{s.latencyCurve("median", firstColour, latency.figure, 50), s.latencyCurve("p99", secondColour, latency.figure, 99)},
		})
	}
	curves.Charts = append(curves.Charts, s.attainment())
	p.add(curves)
	notable, err := s.Detail.requestTable(s.Explain)
	if err != nil {
		return err
	}
	for _, detail := range append(sides{s.Detail}.sections(), notable) {
		detail.Title += " at " + s.DetailLoad
		p.add(detail)
	}
	return p.write(w)
}

// table adds a column for each cause of a miss.
func (s Sweep) table() table {
	t := newTable(s.Table).verdictSecond()
	for _, miss := range s.Steps[0].Misses {
		heading := "Not served"
		if limit, ok := s.Detail.Summary.Limits.Max[miss.Figure]; ok {
			heading = fmt.Sprintf("%s over %g", latencyWords[miss.Figure].name, measure.Milliseconds(limit))
		}
		t.Head = append(t.Head, heading)
	}
	for i, step := range s.Steps {
		r := &t.Rows[i]
		if r.Cells[1].Tone = bad; step.Passed {
			r.Cells[1].Tone = good
		}
		for _, miss := range step.Misses {
			c := cell{Text: strconv.Itoa(miss.Requests)}
			if miss.Broke {
				// A step that ended early judged fewer requests than it sent.
				c.Tone, c.Hint = bad, fmt.Sprintf("of %d judged", step.Judged)
			}
			r.Cells = append(r.Cells, c)
		}
	}
	return t
}

// attainment draws the share of requests within all limits, and within each of several.
func (s Sweep) attainment() chart {
	c := chart{
		Title: "Requests within the limits", X: axis{Label: "Load", Unit: "requests/s"}, Y: axis{Label: "Share", Unit: "%", Max: 100},
		Limit: &limit{Name: "needed", At: value(100 * s.Attainment), Floor: true},
		Lines: []line{s.curve("within the limits", firstColour, func(step Step) (x, y measure.Number) { return step.Rate, 100 * step.Attainment })},
	}
	if len(s.Detail.Summary.Limits.Max) < 2 {
		return c
	}
	c.Lines[0].Name, c.Lines[0].Colour = "within all", "faint"
	for i, miss := range s.Steps[0].Misses {
		if miss.Figure != "" {
			c.Lines = append(c.Lines, s.curve("within "+latencyWords[miss.Figure].name, []string{firstColour, secondColour, thirdColour}[i%3], func(step Step) (x, y measure.Number) {
				return step.Rate, 100 - 100*measure.Ratio(step.Misses[i].Requests, step.Judged)
			}))
		}
	}
	return c
}

func (s Sweep) speechCurves() section {
	against := func(title string, y axis, of func(*measure.Summary) measure.Number) chart {
		l := s.curve(title, firstColour, func(step Step) (x, y measure.Number) {
			if step.EndedEarly {
				return measure.Absent, measure.Absent
			}
			return step.Rate, of(step.Summary)
		})
		return chart{Title: title, X: axis{Label: "Load", Unit: "requests/s"}, Y: y, Lines: []line{l}}
	}
	return section{Title: "Speech against load", Note: "RTFx is seconds of audio a second. Each point is a step that ran to its end.", Charts: []chart{
		against("RTFx", axis{Label: "RTFx"}, (*measure.Summary).RTFx),
		against("p99 time to first sound", axis{Label: "TTFS", Unit: "ms"}, func(s *measure.Summary) measure.Number { return s.Latency[measure.FigureTTFS].Percentile(99) }),
		against("p99 underrun", axis{Label: "Underrun", Unit: "ms"}, func(s *measure.Summary) measure.Number { return s.Latency[measure.FigureUnderrun].Percentile(99) }),
		against("Word error rate", axis{Label: "Errors", Unit: "%"}, func(s *measure.Summary) measure.Number { return 100 * s.Speech.WER() }),
	}}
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
