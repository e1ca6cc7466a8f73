package render

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/analysis/compare"
)

// An AnswerDiff holds the texts of one of a comparison's worst pairs of answers.
type AnswerDiff struct {
	Title, Note string
	// Rows begin with the headings, which name the two exchanges.
	Rows []DiffRow
}

// ReadAnswerDiffs reads the worst pairs again, from captures that must still be open.
func ReadAnswerDiffs(c *compare.Comparison) (diffs []AnswerDiff, err error) {
	if c.Answers == nil {
		return nil, nil
	}
	for _, pair := range c.Answers.Worst {
		var answers [2]answer.Answer
		for i, ref := range []compare.AnswerRef{pair.Base, pair.New} {
			x, err := ref.Read()
			if err != nil {
				return nil, fmt.Errorf("reading the answers to %s: %w", plainID(pair.ID), err)
			}
			answers[i] = answer.Of(x)
		}
		headings := DiffRow{Base: "Base: " + plainID(pair.Base.ID), New: "New: " + plainID(pair.New.ID)}
		diffs = append(diffs, AnswerDiff{
			Title: "Answers to " + plainID(pair.ID), Note: PlainWarning(strings.Join(pair.Differences, "; ")),
			Rows: append([]DiffRow{headings}, diffAnswers(answers[0], answers[1])...),
		})
	}
	return diffs, nil
}

// diffAnswers takes the parts one by one, so that long reasoning cannot crowd out the rest.
func diffAnswers(base, new answer.Answer) (rows []DiffRow) {
	parts := func(a answer.Answer) [3]string {
		var reasoning string
		if a.Reasoning != "" {
			reasoning = "[reasoning] " + a.Reasoning
		}
		var calls []string
		for _, call := range a.Calls {
			calls = append(calls, "[call] "+call.Name+" "+call.Arguments)
		}
		return [3]string{reasoning, a.Text, strings.Join(calls, " ")}
	}
	a, b := parts(base), parts(new)
	for i := range a {
		rows = append(rows, diffTexts(a[i], b[i])...)
	}
	return rows
}

// diffColumn is the width of each side in a terminal.
const diffColumn = (wrapWidth - len(" | ")) / 2

// AnswerDiffTable writes the texts for a terminal, with a bar between those that differ.
func AnswerDiffTable(w io.Writer, diffs []AnswerDiff) error {
	var p page
	for _, diff := range diffs {
		p.printf("\n")
		p.wrap("", "  ", diff.Title+": "+diff.Note)
		for _, row := range diff.Rows {
			gutter := "   "
			if row.Changed {
				gutter = " | "
			}
			for base, new := row.Base, row.New; base+new != ""; {
				left, cells := cutLine(base, diffColumn)
				right, _ := cutLine(new, diffColumn)
				p.printf("%s\n", strings.TrimRight(left+strings.Repeat(" ", diffColumn-cells)+gutter+right, " "))
				base, new = base[len(left):], new[len(right):]
			}
		}
	}
	return p.flush(w)
}

// cutLine returns as much of text as fits a column, in whole words if it can, and the
// cells of a terminal that it takes.
func cutLine(text string, column int) (line string, cells int) {
	used := 0
	for at, r := range text {
		if used+cellsOf(r) > column {
			if line == "" {
				return text[:at], used
			}
			return line, cells
		}
		if used += cellsOf(r); r == ' ' {
			line, cells = text[:at+1], used
		}
	}
	return text, used
}

func cellsOf(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}
