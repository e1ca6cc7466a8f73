package sweep

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/render/html"
	"github.com/tokentape/tokentape/internal/version"
)

func percent(share float64) string { return strconv.FormatFloat(100*share, 'g', 6, 64) + "%" }

func shortest(load float64) string { return strconv.FormatFloat(load, 'g', 6, 64) }

func (s Step) describeLoad() string {
	switch s.Axis {
	case Speed:
		return "speed " + shortest(s.Load)
	case Concurrency:
		return "concurrency " + shortest(s.Load)
	case Scale:
		return "scale " + shortest(s.Load)
	case Users:
		return english.Plural(int(s.Load), "user", "")
	}
	return shortest(s.Load) + " req/s"
}

func (s Step) describeVerdict() string {
	text := strings.ReplaceAll(string(s.Verdict), "_", " ")
	if len(s.Broken) > 0 {
		text += " (" + strings.Join(s.brokenNames(), ", ") + ")"
	}
	if s.EndedEarly {
		text += ", ended early"
	}
	return text
}

// String describes the step in one line.
func (s Step) String() string {
	return fmt.Sprintf("%s: %s; %s%% of %s within the limits", s.describeLoad(), s.describeVerdict(), render.Decimal(100*s.Attainment, 1), english.Plural(s.Judged, "request", ""))
}

// byLoad returns the steps from the lowest load to the highest.
func (r *Result) byLoad() []Step {
	return slices.SortedStableFunc(slices.Values(r.Steps), func(a, b Step) int { return cmp.Compare(a.Load, b.Load) })
}

// headline gives the answer in one sentence.
func (r *Result) headline() string {
	goal := percent(r.Attainment) + " of requests succeeded"
	if r.Limits.Any() {
		goal = percent(r.Attainment) + " of requests met " + r.Limits.String()
	}
	best := r.best()
	if best == nil {
		return fmt.Sprintf("No load was found at which %s.", goal)
	}
	load := render.Decimal(best.Rate, 2) + " req/s"
	switch r.Axis {
	case Speed, Concurrency:
		load += " (" + best.describeLoad() + ")"
	case Scale:
		load = fmt.Sprintf("%s times the source's sessions (%s)", shortest(best.Load), load)
	case Users:
		load = fmt.Sprintf("%s (%s)", english.Plural(int(best.Load), "concurrent session", ""), load)
	}
	if r.limitedBy() != "engine" {
		load = "at least " + load
	}
	return fmt.Sprintf("Highest load at which %s: %s", goal, load)
}

// A column is one figure in the table of steps.
type column struct {
	heading string
	places  int
	of      func(*measure.Summary) measure.Number
}

func latencyColumn(f measure.Figure, percentile float64) column {
	return column{fmt.Sprintf("%s p%g", strings.ToUpper(string(f)), percentile), 1, func(s *measure.Summary) measure.Number { return s.Latency[f].Percentile(percentile) }}
}

var (
	servedColumn = column{"Served/s", 2, (*measure.Summary).RequestThroughput}
	textColumns  = []column{
		servedColumn, {"Tokens/s", 1, (*measure.Summary).OutputThroughput},
		latencyColumn(measure.FigureTTFT, 50), latencyColumn(measure.FigureTTFT, 99), latencyColumn(measure.FigureTPOT, 99), latencyColumn(measure.FigureE2EL, 99),
	}
	soundColumns = []column{
		servedColumn, {"RTFx", 2, (*measure.Summary).OutputRTFx},
		latencyColumn(measure.FigureTTFS, 50), latencyColumn(measure.FigureTTFS, 99), latencyColumn(measure.FigureUnderrun, 99), latencyColumn(measure.FigureE2EL, 99),
	}
	speechColumns = []column{
		latencyColumn(measure.FigureE2EL, 50), latencyColumn(measure.FigureE2EL, 99), {"RTFx", 2, (*measure.Summary).RTFx},
		{"Word errors (%)", 2, func(s *measure.Summary) measure.Number { return 100 * s.Speech.WER() }}, servedColumn,
	}
)

func (r *Result) columns() []column {
	switch {
	case slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Summary.MostlySpeaks() }):
		return soundColumns
	case !slices.ContainsFunc(r.Steps, func(s Step) bool { return html.IsSpeech(s.Summary) }):
		return textColumns
	case slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Summary.Latency[measure.FigureTTFT].Count() > 0 }):
		return append(slices.Clone(speechColumns), latencyColumn(measure.FigureTTFT, 99))
	}
	return speechColumns
}

func (r *Result) rows() [][]string {
	columns, headings := r.columns(), []string{"Load", "Requests", "Failed"}
	for _, c := range columns {
		headings = append(headings, c.heading)
	}
	rows := [][]string{append(headings, "Within limits", "Verdict")}
	for _, step := range r.byLoad() {
		row := []string{step.describeLoad(), strconv.Itoa(step.Summary.Exchanges()), strconv.Itoa(step.Summary.Failed)}
		for _, c := range columns {
			row = append(row, render.Decimal(c.of(step.Summary), c.places))
		}
		within := render.Decimal(100*step.Attainment, 1)
		if step.Attainment.Known() {
			within += "%"
		}
		rows = append(rows, append(row, within, step.describeVerdict()))
	}
	return rows
}

// Table writes the steps by load, the warnings and the answer.
func (r *Result) Table(w io.Writer) error {
	text := render.Columns(r.rows()) + fmt.Sprintf("Steps of %s; latencies in ms. A step that ended early shows only its beginning.\n\n", r.Duration)
	for _, warning := range r.Warnings {
		text += "Warning: " + render.PlainWarning(warning) + "\n"
	}
	_, err := fmt.Fprintln(w, text+r.headline())
	return err
}

// HTML writes the page of a result that has steps.
func (r *Result) HTML(w io.Writer, subject, selection string) error {
	steps := r.byLoad()
	drawn := cmp.Or(r.best(), &steps[0])
	detail, err := html.NewSide(drawn.Summary, drawn.Exchanges)
	if err != nil {
		return err
	}
	page := html.Sweep{
		Subject: subject, Selection: selection, Headline: r.headline(), Found: r.best() != nil, Warnings: r.Warnings, Table: r.rows(),
		Detail: detail, DetailLoad: drawn.describeLoad(), Explain: drawn.Explain, Attainment: r.Attainment,
	}
	for _, s := range steps {
		step := html.Step{
			Description: s.String(), Rate: s.Rate, Attainment: s.Attainment, Summary: s.Summary,
			EndedEarly: s.EndedEarly, Passed: s.Verdict == Met, Judged: s.Judged,
		}
		for _, cause := range causes(r.Limits) {
			step.Misses = append(step.Misses, html.Miss{Figure: cause, Requests: s.MissedBy[cause], Broke: slices.Contains(s.Broken, cause)})
		}
		page.Steps = append(page.Steps, step)
	}
	return page.Write(w)
}

// JSON returns the answer and, by load, each step with its full summary.
func (r *Result) JSON(o render.Options) render.Object {
	var object render.Object
	rate, load := measure.Absent, measure.Absent
	if best := r.best(); best != nil {
		rate, load = best.Rate, measure.Number(best.Load)
	}
	object.Set("tokentape_version", version.Number)
	object.Set("max_request_rate", rate)
	if r.Axis != Rate {
		object.Set("max_"+string(r.Axis), load)
	}
	object.Set("limited_by", render.OrNull(r.limitedBy()))
	object.Set("goodput", r.Limits.String())
	object.Set("attainment", r.Attainment)
	object.Set("step_duration", r.Duration.Seconds())
	object.Set("warnings", append([]string{}, r.Warnings...))
	steps := []render.Object{}
	for _, s := range r.byLoad() {
		var step render.Object
		step.Set(string(s.Axis), s.Load)
		step.Set(string(Rate), s.Rate)
		step.Set("verdict", s.Verdict)
		step.Set("broken_limits", s.brokenNames())
		step.Set("attainment", s.Attainment)
		step.Set("ended_early", s.EndedEarly)
		step.Set("run", s.Summary.Runs[0].ID)
		step.Set("summary", render.Summary(s.Summary, o))
		steps = append(steps, step)
	}
	object.Set("steps", steps)
	return object
}
