package html

import (
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/render"
)

var verdictTones = map[compare.Verdict]tone{compare.Worse: bad, compare.NotWorse: good, compare.Inconclusive: doubtful, compare.Invalid: doubtful}

// Comparison writes the page of a comparison. It has charts unless a side is a
// result file, and no text of an answer but those in diffs.
func Comparison(w io.Writer, c *compare.Comparison, diffs ...render.AnswerDiff) error {
	p := page{
		Kind: "compare", Subject: c.New.Name + " against " + c.Base.Name,
		Facts: []fact{{"Base", c.Base.Name}, {"New", c.New.Name}},
		Tone:  verdictTones[c.Verdict], Verdict: "Verdict: " + spaced(string(c.Verdict)), Reasons: []string{plainReason(c)},
	}
	if c.Verdict == compare.Worse || c.Verdict == compare.NotWorse {
		p.Verdict += " than the base"
	}
	text := render.WordComparison(c)
	p.Warnings = slices.Concat(text.Differences.Notes, text.Notes.Notes)
	for _, warning := range text.BaseWarnings.Notes {
		p.Warnings = append(p.Warnings, "In base: "+warning)
	}
	for _, warning := range text.NewWarnings.Notes {
		p.Warnings = append(p.Warnings, "In new: "+warning)
	}
	p.add(comparedFigures(c.Rows, text.Figures), section{Title: "The two sides", Table: newTable(text.Sides.Rows)})
	for _, answers := range text.Answers {
		p.Warnings = append(p.Warnings, answers.Notes...)
		p.add(withPlainKinds(tableSection(answers)))
	}
	for _, diff := range diffs {
		p.add(section{Title: diff.Title, Note: diff.Note, Diff: diff.Rows})
	}
	if c.Base.Summary != nil && c.New.Summary != nil {
		var both sides
		for i, compared := range []*compare.Side{c.Base, c.New} {
			side, err := NewSide(compared.Summary, compared.Exchanges)
			if err != nil {
				return err
			}
			if when := side.ran().String(); when != "" {
				p.Facts[i].Value += ", which ran " + when
			}
			both = append(both, side)
		}
		p.add(both.sections()...)
	}
	p.add(tableSection(text.Slices), tableSection(text.Worst))
	return p.write(w)
}

func spaced(name string) string { return strings.ReplaceAll(name, "_", " ") }

// withPlainKinds writes a name of a check or a drift, such as tool_call, as words.
// The ids of requests stay as they are.
func withPlainKinds(s section) section {
	for _, r := range s.Table.Rows {
		if s.Table.Head[0] != "Request" {
			r.Cells[0].Text = spaced(r.Cells[0].Text)
		}
	}
	return s
}

var figureKey = regexp.MustCompile(`\w+(\.\d\w*)?`)

// plainReason names the figures in the reason as the table does.
func plainReason(c *compare.Comparison) string {
	return figureKey.ReplaceAllStringFunc(c.Reason, func(word string) string {
		if slices.ContainsFunc(c.Rows, func(r compare.Row) bool { return r.Figure == word }) {
			word, _ = describeFigure(word)
		}
		return word
	})
}

// comparedFigures takes the figures, and the same in words.
func comparedFigures(figures []compare.Row, worded render.Section) section {
	t := newTable(worded.Rows).verdictSecond()
	explained := ""
	for i, figure := range figures {
		r := &t.Rows[i]
		name, meaning := describeFigure(figure.Figure)
		if r.Cells[0].Text = name; meaning != explained {
			r.Cells[0].Hint, explained = meaning, meaning
		}
		r.Tone, r.Cells[1].Text = verdictTones[figure.Verdict], spaced(r.Cells[1].Text)
	}
	return section{Title: "Figures", Note: "A change is from the base to the new side. Only a figure with a limit has a verdict.", Table: t}
}
