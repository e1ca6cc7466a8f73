package render

import (
	"regexp"
	"strings"
)

// markdown lays a comparison out as GitHub's and GitLab's Markdown.
type markdown struct{ page }

func (m *markdown) verdict(verdict, reason string) {
	m.printf("## Verdict: `%s`\n\n%s\n", verdict, escape(reason))
}

func (m *markdown) table(title string, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	if title != "" {
		m.printf("\n### %s\n", escape(title))
	}
	m.printf("\n")
	for i, row := range rows {
		for _, cell := range row {
			m.printf("| %s ", escape(cell))
		}
		if m.printf("|\n"); i == 0 {
			m.printf("%s|\n", strings.Repeat("|---", len(row)))
		}
	}
}

func (m *markdown) notes(title string, notes []string) {
	if len(notes) == 0 {
		return
	}
	m.printf("\n### %s\n\n", escape(title))
	for _, note := range notes {
		m.printf("- %s\n", escape(Plain(note, warningLength)))
	}
}

// markup matches a word with anything in it that could become formatting, HTML,
// a link, a mention, an emoji or a reference to an issue.
var markup = regexp.MustCompile(`(?i)[\\*\[\]<>|~&@#$!` + "`" + `]|\b_|_\b|:\S|www\.`)

// escape puts such words in code spans. A backslash would not stop a mention or a
// bare address from becoming a link.
func escape(text string) string {
	words := strings.Fields(text)
	for i, word := range words {
		if markup.MatchString(word) {
			words[i] = "`" + inCodeSpan.Replace(word) + "`"
		}
	}
	return strings.Join(words, " ")
}

// inCodeSpan replaces what would end a code span or, even inside one, a table's cell.
var inCodeSpan = strings.NewReplacer("`", "'", "|", "¦")
