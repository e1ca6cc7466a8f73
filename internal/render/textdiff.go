package render

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A DiffRow is a stretch of two texts, side by side. Each is one printable line.
type DiffRow struct {
	Base, New string
	Changed   bool
}

const (
	// diffWords is the most words of each text that are matched, from where they part.
	diffWords = 300
	// diffContext words are kept at each end of a stretch that is the same.
	diffContext = 10
	// leastMatch is the fewest equal words that set two changes apart.
	leastMatch = 3
	// longestWord, in characters, also cuts up scripts without spaces.
	longestWord = 20
	ellipsis    = "… "
)

// diffTexts sets two texts side by side, word by word.
func diffTexts(base, new string) (rows []DiffRow) {
	var shared []string
	omitted := false
	for base != "" && firstWord(base) == firstWord(new) {
		word := firstWord(base)
		base, new = base[len(word):], new[len(word):]
		if shared = append(shared, word); len(shared) > 2*diffContext {
			shared, omitted = shared[1:], true
		}
	}
	if omitted {
		shared[0] = ellipsis
	}
	if shared != nil {
		rows = append(rows, sameRow(shared))
	}
	a, baseRest := firstWords(base)
	b, newRest := firstWords(new)
	for len(a)+len(b) > 0 {
		// Each turn takes a change and the match that ends it.
		i, j, n := nextMatch(a, b)
		if i+j > 0 {
			rows = append(rows, changedRow(strings.Join(a[:i], ""), strings.Join(b[:j], "")))
		}
		if n > 0 {
			rows = append(rows, sameRow(a[i:i+n]))
		}
		a, b = a[i+n:], b[j+n:]
	}
	if baseRest+newRest != "" {
		rows = append(rows, DiffRow{moreText(baseRest), moreText(newRest), baseRest != newRest})
	}
	return rows
}

// firstWord includes the space after it.
func firstWord(text string) string {
	length, inSpace := 0, false
	for at, r := range text {
		if length++; length > longestWord || inSpace && !unicode.IsSpace(r) {
			return text[:at]
		}
		inSpace = unicode.IsSpace(r)
	}
	return text
}

func firstWords(text string) (words []string, rest string) {
	for text != "" && len(words) < diffWords {
		word := firstWord(text)
		words, text = append(words, word), text[len(word):]
	}
	return words, text
}

// nextMatch finds the nearest n words that a has at i and b at j, and that are
// leastMatch or more or end both. Without any, i and j are the ends.
func nextMatch(a, b []string) (i, j, n int) {
	for distance := range len(a) + len(b) {
		for i := max(0, distance-len(b)); i <= min(distance, len(a)); i++ {
			j, n := distance-i, 0
			for i+n < len(a) && j+n < len(b) && a[i+n] == b[j+n] {
				n++
			}
			if n >= leastMatch || i+n == len(a) && j+n == len(b) {
				return i, j, n
			}
		}
	}
	return len(a), len(b), 0
}

func sameRow(words []string) DiffRow {
	if len(words) > 2*diffContext+1 {
		words = slices.Concat(words[:diffContext], []string{ellipsis}, words[len(words)-diffContext:])
	}
	text := visible(strings.Join(words, ""))
	return DiffRow{Base: text, New: text}
}

func changedRow(base, new string) DiffRow {
	if slices.Equal(strings.Fields(base), strings.Fields(new)) {
		base, new = strings.ReplaceAll(base, " ", "·"), strings.ReplaceAll(new, " ", "·")
	}
	return DiffRow{visible(base), visible(new), true}
}

func moreText(rest string) string {
	if rest == "" {
		return ""
	}
	return fmt.Sprintf("%s(%d more characters)", ellipsis, utf8.RuneCountInString(rest))
}

// visible names the characters that a terminal would obey or hide, since one of them
// may be the whole difference.
func visible(text string) string {
	var shown strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			shown.WriteRune('↵')
		case unicode.IsPrint(r):
			shown.WriteRune(r)
		default:
			fmt.Fprintf(&shown, "<%U>", r)
		}
	}
	return shown.String()
}
