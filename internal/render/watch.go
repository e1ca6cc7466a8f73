package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

// A Frame is the last minutes of live captures.
type Frame struct {
	Folders     []string
	From, Until time.Time
	// Problem, if set, says why nothing was measured.
	Problem string
	Summary *measure.Summary
	// Periods is empty if the summary has Groups.
	Periods []Period
	// Slowest is nil if no segment was read.
	Slowest *why.Slowest
}

// A Period is the requests that started from a time until the next period.
type Period struct {
	From time.Time
	// Totals is nil if there are none.
	Totals *measure.Totals
	Engine measure.EnginePeaks
}

// A Screen is the size of a terminal. The zero value has no limits.
type Screen struct{ Columns, Rows int }

// Lines lays a frame out to fit the screen. It leaves out whole columns, and breaks
// lines between words, since a number that is cut reads as another.
func (f *Frame) Lines(screen Screen) []string {
	var p page
	width, s := cmp.Or(screen.Columns, 1<<20), f.Summary
	say := func(format string, args ...any) {
		p.wrapWithin(min(width, wrapWidth), "", "  ", fmt.Sprintf(format, args...))
	}
	say("%s: the last %s, at %s", PlainName(strings.Join(f.Folders, " ")), shortDuration(f.Until.Sub(f.From)), f.Until.Format(time.TimeOnly))
	switch {
	case f.Problem != "":
		say("%s", PlainWarning(f.Problem))
		return screen.fit(p.String())
	case s.Exchanges() == 0:
		say("No selected request has started and ended in this time.")
	default:
		goodput := ""
		if s.Limits.Any() {
			goodput = ", goodput " + Decimal(s.Goodput(), 2) + " req/s"
		}
		say("%s req/s and %s output tok/s%s, over %s s of traffic", Decimal(s.RequestThroughput(), 2), Decimal(s.OutputThroughput(), 1), goodput, Decimal(s.Seconds(), 0))
	}
	if e := s.Engine; e != nil {
		say("Engine at its peaks: %s waiting, %s running, KV use %s", Decimal(e.Waiting, 0), Decimal(e.Running, 0), percent(e.KVUse, 0))
	}
	if s.Exchanges() > 0 || s.Engine != nil {
		p.printf("\n")
		say("Requests that have ended (latencies as median/p99, in ms):")
		p.WriteString(columnsWithin(f.rows(), width))
	}
	for i, e := range s.Errors {
		if i == 0 {
			p.printf("\n")
		}
		say("%d failed with %s", e.Count, PlainName(errorName(e)))
	}
	if f.Slowest != nil && len(f.Slowest.Requests) > 0 {
		rows := strings.SplitAfter(columnsWithin(f.slowestRows(), width), "\n")
		p.printf("\n%s", rows[0])
		for i, r := range f.Slowest.Requests {
			if p.WriteString(rows[i+1]); r.Why.Source != "" {
				p.wrapWithin(width, "  ", "  ", Why(r.Why))
			}
		}
	}
	if len(s.Warnings) > 0 {
		p.printf("\n")
		for _, warning := range s.Warnings {
			say("- %s", PlainWarning(warning))
		}
	}
	return screen.fit(p.String())
}

func (f *Frame) rows() [][]string {
	s := f.Summary
	rows := [][]string{{PlainName(cmp.Or(s.By, "Started")), "OK", "Failed", "Cancelled", "TTFT", "TPOT", "E2EL"}}
	queue := s.Engine != nil && s.By == ""
	if queue {
		rows[0] = append(rows[0], "Waiting")
	}
	add := func(name string, t *measure.Totals, engine *measure.EnginePeaks) {
		row := []string{name, "0", "0", "0", absent, absent, absent}
		if t != nil {
			row = []string{
				name, strconv.Itoa(t.Completed), strconv.Itoa(t.Failed), strconv.Itoa(t.Cancelled),
				briefLatency(t.Latency[measure.FigureTTFT]), briefLatency(t.Latency[measure.FigureTPOT]), briefLatency(t.Latency[measure.FigureE2EL]),
			}
		}
		if queue {
			row = append(row, Decimal(engine.Waiting, 0))
		}
		rows = append(rows, row)
	}
	add("all", &s.Totals, s.Engine)
	clock := time.TimeOnly
	if f.Until.Sub(f.From) >= 24*time.Hour {
		clock = "01-02 15:04"
	}
	for _, period := range slices.Backward(f.Periods) {
		add(period.From.Format(clock), period.Totals, &period.Engine)
	}
	for _, group := range s.Groups {
		add(PlainName(cmp.Or(group.Value, noValue)), &group.Summary.Totals, nil)
	}
	return rows
}

func (f *Frame) slowestRows() [][]string {
	by := f.Slowest.By
	rows := [][]string{{"Slowest", PlainName(by.Name), "outcome"}}
	for _, r := range f.Slowest.Requests {
		rows = append(rows, []string{Plain(r.ID(), messageLength), numberCell(by, r.Exchange), outcomeCell(r.Exchange)})
	}
	return rows
}

func briefLatency(d *measure.Distribution) string {
	if d.Count() == 0 {
		return absent
	}
	return briefMilliseconds(d.Median()) + "/" + briefMilliseconds(d.Percentile(99))
}

func briefMilliseconds(ms measure.Number) string {
	return strings.TrimSuffix(shortMilliseconds(ms), " ms")
}

// shortDuration writes 5m for 5m0s.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// columnsWithin is Columns without the last ones that would pass the width.
func columnsWithin(rows [][]string, width int) string {
	for {
		text := Columns(rows)
		tooWide := slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return utf8.RuneCountInString(line) > width })
		if !tooWide || len(rows[0]) == 1 {
			return text
		}
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
}

// fit leaves the screen's last row to the cursor, so that nothing scrolls.
func (s Screen) fit(text string) []string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if kept := max(s.Rows-2, 1); s.Rows > 0 && len(lines) > kept+1 {
		return append(lines[:kept], fmt.Sprintf("(%d more lines)", len(lines)-kept))
	}
	return lines
}

// Object is the summary of the frame, with its window.
func (f *Frame) Object() Object {
	window := Object{{"since", f.From.UTC().Format(time.RFC3339Nano)}, {"until", f.Until.UTC().Format(time.RFC3339Nano)}}
	return append(window, Summary(f.Summary, Options{Slowest: f.Slowest})...)
}
