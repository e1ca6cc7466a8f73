package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

var skipLabels = map[answer.Skip]string{
	answer.Cut:        "cut by their cap",
	answer.Pinned:     "pinned",
	answer.ShapeOnly:  "shape-only",
	answer.Unreadable: "lost or unreadable",
	answer.NotSampled: "not in the sample",
}

func hasAnswers(s *measure.Summary) bool { return s.Answers != nil && s.Answers.Total > 0 }

// AnswerCounts is the table of finish reasons and malformed answers, without headings.
func AnswerCounts(s *measure.Summary) (out Section) {
	if !hasAnswers(s) {
		return out
	}
	a := s.Answers
	row := func(label string, n int) {
		if n > 0 {
			out.Rows = append(out.Rows, []string{label, strconv.Itoa(n)})
		}
	}
	row("Answers", a.Total)
	for _, reason := range byCount(a.FinishReasons) {
		row("  finish reason "+PlainName(reason), a.FinishReasons[reason])
	}
	row("Answers not judged", a.Total-a.Judged)
	for _, skip := range answer.Skips {
		if row("  "+skipLabels[skip], a.NotJudged[string(skip)]); skip == answer.Cut {
			row("    while in a loop", a.CutInLoop)
		}
	}
	if a.Judged > 0 {
		out.Rows = append(out.Rows, []string{"Malformed answers", malformedCell(a)})
	}
	for _, check := range answer.Checks {
		row("  "+string(check), a.Failed[string(check)])
	}
	row("Answers whose schema was unusable", a.UnusableSchema)
	if a.NotJudged[string(answer.Pinned)] == a.Total {
		out.Notes = []string{"Pinned answers cannot be judged. For that, run the same tokentape replay with --greedy in place of --pin-output."}
	}
	if left := a.NotJudged[string(answer.NotSampled)]; left > 0 {
		read := a.Judged + a.NotJudged[string(answer.Cut)] + a.NotJudged[string(answer.Unreadable)]
		out.Notes = []string{fmt.Sprintf("Answers were checked on a sample, %d of %d, since there are over %d or their bodies exceed %d MiB. To check more of them, select fewer with --since or --where.",
			read, read+left, answer.SampleAnswers, answer.SampleBytes>>20)}
	}
	return out
}

func malformedCell(a *measure.Answers) string {
	if a.Judged == 0 {
		return absent
	}
	return fmt.Sprintf("%d of %d (%s%%)", a.Malformed, a.Judged, Decimal(100*a.MalformedShare(), 2))
}

// byCount returns the names, the most common first.
func byCount(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
}

func (p *page) answerCounts(s *measure.Summary) {
	counts := AnswerCounts(s)
	for _, row := range counts.Rows {
		p.row(row[0], row[1])
	}
	for _, note := range counts.Notes {
		p.wrap("", "", note)
	}
}

// AnswersByGroup is the table of answers of report --by.
func AnswersByGroup(s *measure.Summary) Section {
	if !hasAnswers(s) || len(s.Groups) == 0 {
		return Section{}
	}
	list := func(counts map[string]int) string {
		var items []string
		for _, name := range byCount(counts) {
			items = append(items, PlainName(name)+" "+strconv.Itoa(counts[name]))
		}
		return cmp.Or(strings.Join(items, ", "), "-")
	}
	rows := [][]string{{PlainName(s.By), "Finish reasons", "Not judged", "Malformed", "Failed checks"}}
	for _, group := range s.Groups {
		if a := group.Summary.Answers; hasAnswers(group.Summary) {
			rows = append(rows, []string{PlainName(cmp.Or(group.Value, noValue)), list(a.FinishReasons), strconv.Itoa(a.Total - a.Judged), malformedCell(a), list(a.Failed)})
		}
	}
	return Section{Title: "Answers by " + PlainName(s.By), Rows: rows}
}

func (o *Object) addAnswers(a *measure.Answers) {
	o.setAnswers(a, Object{{"unusable_schema", a.UnusableSchema}, {"cut_in_loop", a.CutInLoop}})
}

// setAnswers sets the keys that a report and a side of a comparison have in common.
func (o *Object) setAnswers(a *measure.Answers, moreCounts Object) {
	reasons, malformed, notJudged := Object{}, Object{}, Object{}
	for _, reason := range byCount(a.FinishReasons) {
		reasons.Set(reason, a.FinishReasons[reason])
	}
	for _, check := range answer.Checks {
		malformed.Set(string(check), a.Failed[string(check)])
	}
	for _, skip := range answer.Skips {
		notJudged.Set(string(skip), a.NotJudged[string(skip)])
	}
	o.Set("finish_reasons", reasons)
	o.Set("malformed_share", a.MalformedShare())
	o.Set("malformed", malformed)
	o.Set("answer_counts", append(Object{{"total", a.Total}, {"judged", a.Judged}, {"malformed", a.Malformed}, {"not_judged", notJudged}}, moreCounts...))
}
