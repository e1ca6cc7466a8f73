package render

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// ComparisonText is all that follows a comparison's verdict and reason.
type ComparisonText struct {
	Sides, Differences, Figures, Notes, Slices, Worst, BaseWarnings, NewWarnings Section
	// Answers are the sections on what the sides said.
	Answers []Section
}

// WordComparison puts a comparison into words, for any format.
func WordComparison(c *compare.Comparison) ComparisonText {
	var concerns []string
	for _, concern := range c.Concerns {
		weight := " That does not change the verdict. "
		if concern.Invalidates {
			weight = " That could explain the figures marked invalid. "
		}
		concerns = append(concerns, concern.Text+weight+concern.Remedy)
	}
	text := ComparisonText{
		Sides:        Section{Rows: sideRows(c.Base, c.New)},
		Differences:  Section{Title: "Differences besides the engine", Notes: concerns},
		Figures:      Section{Rows: figureRows(c.Rows)},
		Notes:        Section{Title: "Notes", Notes: c.Notes},
		Answers:      comparedAnswers(c.Answers),
		BaseWarnings: Section{Title: "Warnings on base", Notes: c.Base.Warnings},
		NewWarnings:  Section{Title: "Warnings on new", Notes: c.New.Warnings},
	}
	if p := c.Pairs; p != nil {
		name := strings.ToUpper(string(p.Figure))
		text.Slices = Section{Title: fmt.Sprintf("Where the change sits (mean %s in ms, %s)", name, english.Plural(p.Count, "paired request", "")), Rows: sliceRows(p)}
		text.Worst = Section{Title: fmt.Sprintf("Requests that suffered most (%s in ms)", name), Rows: worstRows(p.Worst)}
	}
	return text
}

// sections leaves out those that are empty.
func (t ComparisonText) sections() []Section {
	all := slices.Concat([]Section{t.Sides, t.Differences, t.Figures, t.Notes}, t.Answers, []Section{t.Slices, t.Worst, t.BaseWarnings, t.NewWarnings})
	return slices.DeleteFunc(all, func(s Section) bool { return len(s.Rows) < 2 && len(s.Notes) == 0 })
}

// ComparisonTable writes a comparison for a terminal.
func ComparisonTable(w io.Writer, c *compare.Comparison) error {
	var p page
	p.printf("Verdict: %s\n", c.Verdict)
	p.wrap("", "", Plain(c.Reason, warningLength))
	for _, section := range WordComparison(c).sections() {
		p.section(section)
	}
	return p.flush(w)
}

func sideRows(base, new *compare.Side) [][]string {
	column := func(heading string, s *compare.Side) []string {
		return []string{
			heading, Plain(s.Name, messageLength), Plain(cmp.Or(s.Trace, absent), nameLength),
			strconv.Itoa(s.Runs), strconv.Itoa(s.Requests), strconv.Itoa(s.Failed), strconv.Itoa(s.GaveUp),
			Decimal(s.InputTokens, 1), Decimal(s.OutputTokens, 1), Decimal(100*s.CachedShare, 1), Decimal(s.Lateness, 2),
		}
	}
	a, b := column("Base", base), column("New", new)
	var rows [][]string
	for i, label := range []string{
		"", "Source", "Trace", "Runs", "Requests", "Failed", "Gave up before any output",
		"Mean input tokens", "Mean output tokens", "Cached share (%)", "Our own lateness, p99 (ms)",
	} {
		rows = append(rows, []string{label, a[i], b[i]})
	}
	if base.HasSessions() || new.HasSessions() {
		rows = append(rows, []string{"Completed sessions", completedSessions(base), completedSessions(new)})
	}
	return rows
}

func completedSessions(s *compare.Side) string {
	if s.Summary == nil || s.Summary.Sessions.Count() == 0 {
		return absent
	}
	return fmt.Sprintf("%d of %d", s.Summary.Sessions.Completed, s.Summary.Sessions.Count())
}

func figureRows(figures []compare.Row) [][]string {
	rows := [][]string{{"Figure", "Base", "New", "Change", "95% interval", "Limit", "Verdict"}}
	for _, r := range figures {
		places := 2
		if r.Figure == "wer" {
			places = 4
		}
		low, high := percentChange(r.Low), percentChange(r.High)
		if r.OnValue {
			low, high = Decimal(r.NewLow, places), Decimal(r.NewHigh, places)
		}
		base, new, change := Decimal(r.Base, places), Decimal(r.New, places), percentChange(r.Change)
		if r.InPoints {
			base, new, change = percent(r.Base, 1), percent(r.New, 1), points(r.Change)
			if low, high = points(r.Low), points(r.High); r.OnValue {
				low, high = percent(r.NewLow, 1), percent(r.NewHigh, 1)
			}
		}
		interval := low + " to " + high
		if low == absent {
			interval = absent
		}
		verdict := string(r.Verdict)
		if r.RunsNeeded >= compare.MostRuns {
			verdict += fmt.Sprintf(" (%d+ runs)", r.RunsNeeded)
		} else if r.RunsNeeded > 0 {
			verdict += fmt.Sprintf(" (about %d runs)", r.RunsNeeded)
		}
		rows = append(rows, []string{r.Figure, base, new, change, interval, r.Limit, verdict})
	}
	return rows
}

func percentChange(change measure.Number) string {
	switch {
	case !change.Known():
		return absent
	case change > 999:
		return fmt.Sprintf("%+.1e%%", 100*change)
	case math.Abs(float64(change)) < 0.0005:
		return "0.0%"
	default:
		return fmt.Sprintf("%+.1f%%", 100*change)
	}
}

func sliceRows(p *compare.Pairs) [][]string {
	rows := [][]string{{"By", "", "Requests", "Base", "New", "Change"}}
	for i, parts := range [][]compare.Slice{p.ByPromptLength, p.ByModel, p.ByTime} {
		by := []string{"prompt length", "model", "time"}[i]
		for _, s := range parts {
			rows = append(rows, []string{by, Plain(s.Label, nameLength), strconv.Itoa(s.Count), Decimal(s.Base, 2), Decimal(s.New, 2), percentChange(s.Change)})
			by = ""
		}
	}
	return rows
}

func worstRows(pairs []compare.Pair) [][]string {
	rows := [][]string{{"Request", "Model", "At (s)", "Input tokens", "Base", "New"}}
	for _, p := range pairs {
		input, value := absent, Decimal(p.New, 2)
		if p.InputTokens > 0 {
			input = strconv.Itoa(p.InputTokens)
		}
		if p.Unserved {
			value = "unserved"
		}
		rows = append(rows, []string{
			plainID(p.ID), Plain(cmp.Or(p.Model, absent), nameLength),
			Decimal(measure.Number(p.At.Seconds()), 2), input, Decimal(p.Base, 2), value,
		})
	}
	return rows
}
