package html

import (
	"cmp"
	"io"
	"strings"

	"github.com/tokentape/tokentape/internal/compare"
	"github.com/tokentape/tokentape/internal/render"
)

// Comparison writes the page of a comparison. It has charts if it is given the
// base's and the new side, which result files do not have.
func Comparison(w io.Writer, c *compare.Comparison, both ...Side) error {
	p := page{
		Kind: "compare", Subject: c.Base.Name + " against " + c.New.Name,
		Tone:    cmp.Or(map[compare.Verdict]tone{compare.Worse: bad, compare.NotWorse: good}[c.Verdict], doubtful),
		Verdict: "Verdict: " + strings.ReplaceAll(string(c.Verdict), "_", " "),
		Reasons: []string{c.Reason},
	}
	var figures, details []section
	for _, s := range render.ComparisonSections(c) {
		for _, note := range s.Notes {
			if side, ok := strings.CutPrefix(s.Title, "Warnings on "); ok {
				note = "In " + side + ": " + note
			}
			p.Warnings = append(p.Warnings, note)
		}
		switch {
		case len(s.Rows) == 0:
		case s.Rows[0][0] == "Figure":
			figures = append(figures, section{Title: "Figures", Table: s.Rows})
		default:
			details = append(details, section{Title: cmp.Or(s.Title, "The two sides"), Table: s.Rows})
		}
	}
	p.add(figures...)
	if len(both) == 2 {
		p.add(sides(both).sections()...)
	}
	p.add(details...)
	return p.write(w)
}
