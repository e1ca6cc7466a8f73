package answer

import (
	"strings"
	"unicode/utf8"
)

const replacement = string(utf8.RuneError)

// isBroken reports whether a text has bytes that are not UTF-8, the character that
// stands in for them, or a tokenizer's marks in place of spaces.
func isBroken(text string, p *prompt) bool {
	if !utf8.ValidString(text) {
		return true
	}
	if strings.Contains(text, replacement) && strings.Contains(withoutCode(text), replacement) && !p.mentions(replacement) {
		return true
	}
	// Ġ is also a letter of Maltese, and ▁ a bar of a chart, but not at a word's end.
	const minMarks = 3
	for _, mark := range []string{"Ġ", "▁"} {
		marks := 0
		for piece := range strings.SplitAfterSeq(text, mark) {
			if word, ok := strings.CutSuffix(piece, mark); ok && word != "" && word[len(word)-1] >= 'a' && word[len(word)-1] <= 'z' {
				marks++
			}
		}
		if marks >= minMarks && marks > strings.Count(text, " ") && !strings.Contains(text, "｜") && !p.mentions(mark) {
			return true
		}
	}
	return false
}
