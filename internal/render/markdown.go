package render

import (
	"io"
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/compare"
)

// ComparisonMarkdown writes a comparison for a pull request.
func ComparisonMarkdown(w io.Writer, c *compare.Comparison) error {
	var p page
	p.printf("## Verdict: `%s`\n\n%s\n", c.Verdict, escape(c.Reason))
	for _, section := range WordComparison(c).sections() {
		if section.Title != "" {
			p.printf("\n### %s\n", section.Title)
		}
		p.printf("\n")
		for i, row := range section.Rows {
			for _, cell := range row {
				p.printf("| %s ", escape(cell))
			}
			p.printf("|\n")
			if i == 0 {
				p.printf("%s|\n", strings.Repeat("|---", len(row)))
			}
		}
		for _, note := range section.Notes {
			p.printf("- %s\n", escape(note))
		}
	}
	return p.flush(w)
}

// markup matches a word with anything in it that could become formatting, HTML,
// a link, a mention, an emoji or a reference to an issue.
var markup = regexp.MustCompile(`(?i)[\\*\[\]<>|~&@#$!` + "`" + `]|\b_|_\b|:\S|www\.`)

// escape puts such words in code spans. A backslash would not stop a mention or a
// bare address from becoming a link.
func escape(text string) string {
	words := strings.Fields(PlainWarning(text))
	for i, word := range words {
		if markup.MatchString(word) {
			words[i] = "`" + inCodeSpan.Replace(word) + "`"
		}
	}
	return strings.Join(words, " ")
}

// inCodeSpan replaces what would end a code span or, even inside one, a table's cell.
var inCodeSpan = strings.NewReplacer("`", "'", "|", "¦")
