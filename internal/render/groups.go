package render

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const (
	groupUnits = " (latencies as median / p99, in ms)"
	noValue    = "(none)"
)

// groupFigures are the latencies that a table of groups shows.
var groupFigures = measure.Figures[:4]

var totalsHeadings = []string{"OK", "Failed", "Cancelled", "Req/s", "Out tok/s", "TTFT", "TPOT", "ITL", "E2EL"}

func totalsCells(t *measure.Totals) []string {
	cells := []string{
		strconv.Itoa(t.Completed), strconv.Itoa(t.Failed), strconv.Itoa(t.Cancelled),
		Decimal(t.RequestThroughput(), 2), Decimal(t.OutputThroughput(), 2),
	}
	for _, figure := range groupFigures {
		cells = append(cells, medianAndTail(t.Latency[figure]))
	}
	return cells
}

func medianAndTail(d *measure.Distribution) string {
	if d.Count() == 0 {
		return absent
	}
	return Decimal(d.Median(), 1) + " / " + Decimal(d.Percentile(99), 1)
}

// Breakdown is the table by model and endpoint.
func Breakdown(breakdown []*measure.BreakdownRow) Section {
	if len(breakdown) == 0 {
		return Section{}
	}
	rows := [][]string{append([]string{"Model", "Endpoint"}, totalsHeadings...)}
	for _, g := range breakdown {
		unnamed := noValue
		if g.Other {
			unnamed = "(other)"
		}
		rows = append(rows, append([]string{PlainName(cmp.Or(g.Model, unnamed)), PlainName(cmp.Or(g.Endpoint, unnamed))}, totalsCells(&g.Totals)...))
	}
	return Section{Title: "By model and endpoint" + groupUnits, Rows: rows}
}

// Groups is the table of report --by.
func Groups(s *measure.Summary) Section {
	if len(s.Groups) == 0 {
		return Section{}
	}
	sessions := s.Sessions.Linked > 0 && slices.ContainsFunc(s.Groups, func(g measure.Group) bool { return g.Summary.Sessions.Completed > 0 })
	row := func(name string, totals []string, goodput, count, time string) []string {
		cells := append([]string{PlainName(name)}, totals...)
		if s.Limits.Any() {
			cells = append(cells, goodput)
		}
		if sessions {
			cells = append(cells, count, time)
		}
		return cells
	}
	rows := [][]string{row(s.By, totalsHeadings, "Goodput", "Whole sessions", "Session time")}
	for _, group := range s.Groups {
		of := group.Summary
		rows = append(rows, row(cmp.Or(group.Value, noValue), totalsCells(&of.Totals), Decimal(of.Goodput(), 2),
			strconv.Itoa(of.Sessions.Completed), medianAndTail(of.Sessions.Latency(measure.FigureSession))))
	}
	return Section{Title: "By " + PlainName(s.By) + groupUnits, Rows: rows}
}
