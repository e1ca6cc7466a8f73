package html

import (
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/measure/series"
	"github.com/tokentape/tokentape/internal/render"
)

// A Side is one set of exchanges on a page.
type Side struct {
	Summary *measure.Summary
	Series  *series.Series
}

// NewSide takes a summary and the exchanges that it was made from.
func NewSide(summary *measure.Summary, exchanges iter.Seq2[*capture.Exchange, error]) (Side, error) {
	s, err := series.New(summary, exchanges)
	return Side{summary, s}, err
}

func (s Side) ran() period { return period{s.Series.From, s.Series.To} }

// sides are a report's one side, or a comparison's base and new.
type sides []Side

// line names and colours the nth line that side i has in a chart.
func (s sides) line(i, nth int, label string) line {
	colours := []string{firstColour, secondColour}
	if len(s) == 1 {
		return line{Name: label, Colour: colours[nth]}
	}
	return line{Name: strings.TrimSpace(s.name(i) + " " + label), Colour: colours[i], Style: []lineStyle{solid, dashed}[nth]}
}

func (s sides) name(i int) string { return []string{"Base", "New"}[i] }

func (s sides) sections() []section {
	all := []section{s.distributions(), s.overTime(), s.engine(), s.scatter()}
	for i, side := range s {
		rows := waterfallSection(side.Series)
		if len(s) > 1 {
			rows.Title += ": " + strings.ToLower(s.name(i))
		}
		all = append(all, rows)
	}
	return all
}

var latencyTitles = []struct {
	figure measure.Figure
	title  string
}{
	{measure.FigureTTFT, "Time to first token"},
	{measure.FigureTPOT, "Time per output token"},
	{measure.FigureITL, "Inter-token latency"},
	{measure.FigureE2EL, "End-to-end latency"},
}

func (s sides) distributions() section {
	out := section{Title: "Latency distributions", Note: "Each curve ends at the highest percentile that its number of values supports."}
	for _, latency := range latencyTitles {
		label := strings.ToUpper(string(latency.figure))
		c := chart{Title: latency.title, X: axis{Label: "Percentile", Scale: tailScale}, Y: axis{Label: label, Unit: "ms"}}
		c.Limit = limitOn(latency.figure, s[0].Summary.Limits)
		for i, side := range s {
			l, d := s.line(i, 0, label), side.Summary.Latency[latency.figure]
			nines := min(math.Log10(float64(max(d.Count(), 2))), 5)
			for step := 0.0; step <= nines; step += 0.02 {
				p := 100 - 100*math.Pow(10, -step)
				l.add(value(step), d.Percentile(p))
			}
			c.Lines = append(c.Lines, l)
		}
		out.Charts = append(out.Charts, c)
	}
	return out
}

// A gauge is one line of a time chart.
type gauge struct {
	label string
	read  func(b series.Bucket, width time.Duration) measure.Number
}

func perSecond(n int, width time.Duration) measure.Number {
	return measure.Ratio(float64(n), width.Seconds())
}

var timeCharts = []struct {
	title  string
	y      axis
	gauges []gauge
	// figure is the latency whose limit is drawn, if any.
	figure measure.Figure
	// worst, if set, gives the peaks of the last gauge.
	worst func(series.Bucket) series.Worst
}{
	{title: "Requests", y: axis{Label: "Requests", Unit: "/s"}, gauges: []gauge{
		{"started", func(b series.Bucket, w time.Duration) measure.Number { return perSecond(b.Started, w) }},
		{"failed", func(b series.Bucket, w time.Duration) measure.Number { return perSecond(b.Failed, w) }},
	}},
	{title: "Requests in flight", y: axis{Label: "In flight", Unit: "requests"}, gauges: []gauge{
		{"mean", func(b series.Bucket, w time.Duration) measure.Number { return measure.Ratio(b.Busy, w) }},
	}},
	{title: "Time to first token", y: axis{Label: "TTFT", Unit: "ms"}, gauges: []gauge{
		{"median", func(b series.Bucket, _ time.Duration) measure.Number { return b.MedianTTFT }},
		{"p99", func(b series.Bucket, _ time.Duration) measure.Number { return b.P99TTFT }},
	}, figure: measure.FigureTTFT, worst: func(b series.Bucket) series.Worst { return b.SlowestTTFT }},
	{title: "End-to-end latency", y: axis{Label: "E2EL", Unit: "ms"}, gauges: []gauge{
		{"median", func(b series.Bucket, _ time.Duration) measure.Number { return b.MedianE2EL }},
		{"p99", func(b series.Bucket, _ time.Duration) measure.Number { return b.P99E2EL }},
	}, figure: measure.FigureE2EL, worst: func(b series.Bucket) series.Worst { return b.SlowestE2EL }},
	{title: "Gaps in the output", y: axis{Label: "Gap", Unit: "ms"}, gauges: []gauge{
		{"mean", func(b series.Bucket, _ time.Duration) measure.Number {
			return ifGaps(b, b.GapSum) / measure.Number(b.Gaps)
		}},
		{"longest", func(b series.Bucket, _ time.Duration) measure.Number { return ifGaps(b, b.LongestGap.Time) }},
	}, worst: func(b series.Bucket) series.Worst { return b.LongestGap }},
	{title: "Output", y: axis{Label: "Output events", Unit: "/s"}, gauges: []gauge{
		{"events", func(b series.Bucket, w time.Duration) measure.Number { return perSecond(b.Events, w) }},
	}},
}

func ifGaps(b series.Bucket, d time.Duration) measure.Number {
	if b.Gaps == 0 {
		return measure.Absent
	}
	return measure.Milliseconds(d)
}

func peakOf(w series.Worst) *peak {
	if w.ID == "" {
		return nil
	}
	return &peak{render.PlainName(w.ID), seconds(w.At), millis(w.Time)}
}

func (s sides) timeChart(title string, y axis) chart {
	c := chart{Title: title, X: axis{Label: "Time", Unit: "s", Scale: timeScale}, Y: y}
	for _, side := range s {
		c.X.Max = max(c.X.Max, seconds(side.Series.Width*time.Duration(len(side.Series.Buckets))))
		for _, at := range side.Series.Breaks {
			c.Breaks = append(c.Breaks, seconds(at))
		}
	}
	return c
}

func (s sides) overTime() section {
	out := section{Title: "Load and latency over time", Note: "Drag to zoom all of these at once and see each slice's worst request; double-click to see everything again."}
	for _, kind := range timeCharts {
		c, drawn := s.timeChart(kind.title, kind.y), false
		c.Limit = limitOn(kind.figure, s[0].Summary.Limits)
		for i, side := range s {
			for nth, g := range kind.gauges {
				l, width := s.line(i, nth, g.label), side.Series.Width
				l.Slice = seconds(width)
				if len(s) == 1 && g.label == "failed" {
					l.Colour = failureColour
				}
				for j, b := range side.Series.Buckets {
					y := g.read(b, width)
					l.add(seconds(width*time.Duration(j)+width/2), y)
					drawn = drawn || y > 0
					if kind.worst != nil && nth == len(kind.gauges)-1 {
						l.Peaks = append(l.Peaks, peakOf(kind.worst(b)))
					}
				}
				c.Lines = append(c.Lines, l)
			}
		}
		if drawn {
			out.Charts = append(out.Charts, c)
		}
	}
	if len(s.timeChart("", axis{}).Breaks) > 0 {
		out.Note += " A dotted line stands for a pause between runs, which is left out."
	}
	return out
}

func (s sides) engine() section {
	queue := s.timeChart("Queue", axis{Label: "Requests"})
	caches := s.timeChart("KV cache and prefix cache", axis{Label: "Share", Unit: "%", Max: 100})
	known := func(v *float64) measure.Number {
		if v == nil {
			return measure.Absent
		}
		return measure.Number(*v)
	}
	for i, side := range s {
		running, waiting := s.line(i, 0, "running"), s.line(i, 1, "waiting")
		use, hits := s.line(i, 0, "KV use"), s.line(i, 1, "cache hits")
		for _, sample := range side.Series.Engine {
			at := seconds(sample.At)
			running.add(at, known(sample.Running))
			waiting.add(at, known(sample.Waiting))
			use.add(at, 100*known(sample.KVUse))
			hits.add(at, 100*known(sample.CacheHits))
		}
		queue.Lines, caches.Lines = append(queue.Lines, running, waiting), append(caches.Lines, use, hits)
	}
	return section{Title: "The engine's own metrics", Charts: []chart{queue, caches}}
}

// scatter has the axes of the first side, and leaves out another whose differ.
func (s sides) scatter() section {
	kind := s[0].Series.Scatter
	c := chart{X: axis{Label: "Prompt length", Unit: "tokens"}, Y: axis{Label: strings.ToUpper(string(kind.Figure)), Unit: "ms"}}
	c.Limit = limitOn(kind.Figure, s[0].Summary.Limits)
	if kind.Audio {
		c.X = axis{Label: "Audio length", Unit: "s"}
	}
	out := section{Title: "Time to first token"}
	if kind.Figure == measure.FigureE2EL {
		out.Title = "End-to-end latency"
	}
	out.Title += " against " + strings.ToLower(c.X.Label)
	for i, side := range s {
		scatter := side.Series.Scatter
		if scatter.Figure != kind.Figure || scatter.Audio != kind.Audio {
			continue
		}
		l := s.line(i, 0, c.Y.Label)
		l.Style = dots
		for _, p := range scatter.Points {
			l.add(value(p.Size), measure.Milliseconds(p.Latency))
			l.Notes = append(l.Notes, render.PlainName(p.ID))
		}
		c.Lines = append(c.Lines, l)
		if len(l.X) < side.Summary.Latency[kind.Figure].Count() {
			out.Note = fmt.Sprintf("A sample of %s whose length is known.", english.Plural(len(l.X), "request", ""))
		}
	}
	out.Charts = []chart{c}
	return out
}
