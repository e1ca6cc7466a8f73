package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

func comparedAnswers(a *compare.Answers) []Section {
	if a == nil {
		return nil
	}
	sections := []Section{
		{Title: "Answers", Rows: sideAnswerRows(&a.Base, &a.New)},
		{Title: "Answer drift", Rows: driftRows(a.Drifts), Notes: a.Notes},
	}
	if a.Texts != nil {
		sections = append(sections, Section{Title: "Word for word", Rows: partedRows(a.Texts)})
	}
	if len(a.Worst) > 0 {
		rows := [][]string{{"Request", "Base exchange", "New exchange", "The new answer"}}
		for _, p := range a.Worst {
			rows = append(rows, []string{plainID(p.ID), plainID(p.Base.ID), plainID(p.New.ID), Plain(strings.Join(p.Differences, "; "), warningLength)})
		}
		sections = append(sections, Section{Title: "Answers that changed most", Rows: rows})
	}
	return sections
}

func sideAnswerRows(base, new *compare.SideAnswers) [][]string {
	rows := [][]string{{"", "Base", "New"}}
	add := func(label string, a, b int) {
		if a+b > 0 {
			rows = append(rows, []string{Plain(label, nameLength), strconv.Itoa(a), strconv.Itoa(b)})
		}
	}
	addEach := func(prefix string, a, b map[string]int) {
		names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			add(prefix+name, a[name], b[name])
		}
	}
	add("Judged", base.Judged, new.Judged)
	if base.Judged+new.Judged > 0 {
		rows = append(rows, []string{"Malformed", percent(base.MalformedShare(), 1), percent(new.MalformedShare(), 1)})
	}
	addEach("Malformed: ", base.Failed, new.Failed)
	for _, skip := range answer.Skips {
		add("Not judged: "+skipLabels[skip], base.Skipped(skip), new.Skipped(skip))
	}
	addEach("Finish reason: ", base.FinishReasons, new.FinishReasons)
	return rows
}

func driftRows(drifts []compare.Drift) [][]string {
	if len(drifts) == 0 {
		return nil
	}
	rows := [][]string{{"In", "Requests", "New differs", "Base from itself", "Drift", "95% interval"}}
	for _, d := range drifts {
		interval := absent
		if d.Low.Known() && d.High.Known() {
			interval = percent(d.Low, 1) + " to " + percent(d.High, 1)
		}
		rows = append(rows, []string{d.Kind, strconv.Itoa(d.Requests), percent(d.Differ, 1), percent(d.Floor, 1), percent(d.Drift, 1), interval})
	}
	return rows
}

func partedRows(t *compare.Texts) [][]string {
	row := func(label string, count int) []string {
		return []string{label, strconv.Itoa(count), percent(measure.Ratio(count, t.Compared), 1)}
	}
	rows := [][]string{{"", "Answers", "Share"}, row("Equal", t.Equal)}
	for i, count := range t.Parted {
		if count > 0 {
			rows = append(rows, row("Part "+compare.PartedLabel(i), count))
		}
	}
	return rows
}

func points(change measure.Number) string {
	if !change.Known() {
		return absent
	}
	return fmt.Sprintf("%+.1f points", 100*change)
}

func comparedAnswersObject(a *compare.Answers) *Object {
	if a == nil {
		return nil
	}
	side := func(s *compare.SideAnswers) (o Object) {
		o.setAnswers(&s.Answers, nil)
		return o
	}
	return &Object{
		{"base", side(&a.Base)},
		{"new", side(&a.New)},
		{"answer_drift", a.Drift()},
		{"drift", objects(a.Drifts, func(d compare.Drift) Object {
			return Object{{"kind", d.Kind}, {"requests", d.Requests}, {"differ", d.Differ}, {"floor", d.Floor}, {"drift", d.Drift}, {"interval", ends(d.Low, d.High)}}
		})},
		{"template_or_tokenizer_changed", a.PromptChange != ""},
		{"texts", textsObject(a.Texts)},
		{"worst", objects(a.Worst, func(p compare.AnswerPair) Object {
			return Object{{"id", p.ID}, {"base_id", p.Base.ID}, {"new_id", p.New.ID}, {"differences", p.Differences}}
		})},
		{"sampled_share", a.Sampled},
		{"warnings", append([]string{}, a.Notes...)},
	}
}

func textsObject(t *compare.Texts) *Object {
	if t == nil {
		return nil
	}
	var parted []Object
	for i, count := range t.Parted {
		within := 0
		if i < len(compare.PartedWithin) {
			within = compare.PartedWithin[i]
		}
		parted = append(parted, Object{{"within", OrNull(within)}, {"answers", count}})
	}
	return &Object{{"compared", t.Compared}, {"equal", t.Equal}, {"parted", parted}}
}
