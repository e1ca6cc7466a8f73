package html

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/render"
)

// Comparison writes the page of a comparison. It has charts unless a side is a
// result file, and no text of an answer but those in diffs.
func Comparison(w io.Writer, c *compare.Comparison, diffs ...render.AnswerDiff) error {
	p := page{
		Kind: "compare", Subject: c.Base.Name + " against " + c.New.Name,
		Tone:    cmp.Or(map[compare.Verdict]tone{compare.Worse: bad, compare.NotWorse: good}[c.Verdict], doubtful),
		Verdict: "Verdict: " + strings.ReplaceAll(string(c.Verdict), "_", " "),
		Reasons: []string{c.Reason},
	}
	text := render.WordComparison(c)
	p.Warnings = slices.Concat(text.Differences.Notes, text.Notes.Notes)
	for _, warning := range text.BaseWarnings.Notes {
		p.Warnings = append(p.Warnings, "In base: "+warning)
	}
	for _, warning := range text.NewWarnings.Notes {
		p.Warnings = append(p.Warnings, "In new: "+warning)
	}
	p.add(section{Title: "Figures", Table: text.Figures.Rows}, section{Title: "The two sides", Table: text.Sides.Rows})
	for _, answers := range text.Answers {
		p.Warnings = append(p.Warnings, answers.Notes...)
		p.add(section{Title: answers.Title, Table: answers.Rows})
	}
	for _, diff := range diffs {
		p.add(section{Title: diff.Title, Note: diff.Note, Diff: diff.Rows})
	}
	if c.Base.Summary != nil && c.New.Summary != nil {
		var both sides
		for _, compared := range []*compare.Side{c.Base, c.New} {
			side, err := NewSide(compared.Summary, compared.Exchanges)
			if err != nil {
				return err
			}
			both = append(both, side)
		}
		p.add(both.sections()...)
	}
	p.add(section{Title: text.Slices.Title, Table: text.Slices.Rows}, section{Title: text.Worst.Title, Table: text.Worst.Rows})
	return p.write(w)
}
