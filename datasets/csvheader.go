package datasets

import (
	"bytes"
	"slices"
	"strings"
)

// maxTitleLines is how far down a file its header is looked for.
const maxTitleLines = 20

// csvHeader is the line that names the columns.
type csvHeader struct {
	names     []string
	separator rune
	quoted    bool
	line, end int // its number, and the offset of what follows it
}

// findHeader returns the first line that names the columns of a dataset under
// some separator. If none does it returns the first line with text, whose
// names then go into the error.
func findHeader(head []byte, isHeader func(*row) bool) csvHeader {
	var first, guessed csvHeader
	line, end, widestAbove := 0, 0, 0
	for text := range bytes.Lines(head) {
		if line, end = line+1, end+len(text); line > maxTitleLines && first.names != nil {
			break
		}
		var known, widest csvHeader
		for _, separator := range ",\t;|" {
			reader := newCSVReader(bytes.NewReader(text), separator)
			reader.LazyQuotes = true
			names, _ := reader.Read()
			if isBlank(names) {
				continue
			}
			h := csvHeader{names, separator, bytes.ContainsRune(text, '"'), line, end}
			if len(names) > len(widest.names) {
				widest = h
			}
			if len(names) > len(known.names) && isHeader(&row{value: value{&cells{header: names}}}) {
				known = h
			}
		}
		switch {
		case known.names == nil:
		case !isGuess(known.names, isHeader):
			return known
		// A cell of data may well say "text", so only a title may be above such a header.
		case guessed.names == nil && filledCells(known.names) > widestAbove && len(known.names) == len(widest.names):
			guessed = known
		}
		// What follows such a header is data, unless that is one word, which may be a title.
		if guessed.names != nil && line > guessed.line && widest.names != nil && len(guessed.names) > 1 {
			break
		}
		widestAbove = max(widestAbove, filledCells(widest.names))
		if first.names == nil {
			first = widest
		}
	}
	if guessed.names != nil {
		return guessed
	}
	return first
}

// isGuess reports whether columns are a header only because one of them could be
// the prompt, which is no longer so once two could.
func isGuess(names []string, isHeader func(*row) bool) bool {
	return !isHeader(&row{value: value{&cells{header: slices.Concat(names, otherPromptFields[:2])}}})
}

func filledCells(fields []string) (n int) {
	for _, field := range fields {
		if strings.TrimSpace(field) != "" {
			n++
		}
	}
	return n
}
