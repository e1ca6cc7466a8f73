package content

import (
	"unicode"
	"unicode/utf8"
)

// A feature is something in a text that tends to cost tokens.
type feature int

const (
	word         feature = iota // a run of letters, or a hump of one in camel case
	laterCapital                // each capital after a word's first
	lateLetter                  // each letter after a word's ninth
	nameLetter                  // each after the fourth, in a word with a capital or no space before it
	rareLetter                  // each j, k, q, x and z, and each last a, i, o and u: signs of another language
	digit
	spacedDigit
	marks      // a run of punctuation
	joinMarks  // one of a single mark just before a letter
	laterMark  // each further mark that differs from the one before
	lineBreaks // a run of them, unless punctuation before it takes it in
	indent     // a run of spaces and tabs that is more than one space
	accented
	alphabetic // Greek, Cyrillic, Hebrew, Arabic
	han
	syllable // kana and hangul
	otherLetter
	symbol
	featureCount
)

// weights holds the tokens per feature, fitted by least squares to the counts of
// Qwen3's tokenizer on 250 ShareGPT conversations. Those had few other scripts,
// whose weights are therefore rough.
var weights = [featureCount]float64{
	word: 1.003, laterCapital: 0.162,
	lateLetter: 0.099, nameLetter: 0.068, rareLetter: 0.323, digit: 1.183, spacedDigit: 1.165,
	marks: 0.862, joinMarks: 0.136, laterMark: 0.25, lineBreaks: 0.857,
	indent: 0.575, accented: 0.501, alphabetic: 0.48, han: 0.702, syllable: 0.749,
	otherLetter: 1.258, symbol: 1.131,
}

// Estimate returns about how many tokens a recent tokenizer makes of a text.
func Estimate(text string) int {
	if text == "" {
		return 0
	}
	tokens, _ := EstimateFraction(text)
	return max(1, int(tokens+0.5))
}

// EstimateFraction is Estimate before rounding. It also counts the characters
// outside ASCII, for which the estimate is rough.
func EstimateFraction(text string) (tokens float64, nonASCII int) {
	for i, n := range featuresOf(text) {
		if tokens += weights[i] * float64(n); feature(i) >= accented {
			nonASCII += n
		}
	}
	return tokens, nonASCII
}

type features [featureCount]int

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isBreak(c byte) bool { return c == '\n' || c == '\r' }
func isBlank(c byte) bool { return c == ' ' || c == '\t' }
func isMark(c byte) bool {
	return c < utf8.RuneSelf && !isLower(c) && !isUpper(c) && !isDigit(c) && !isBreak(c) && !isBlank(c)
}

func featureOf(r rune) feature {
	switch {
	case !unicode.IsLetter(r) && !unicode.IsMark(r):
		return symbol
	case unicode.Is(unicode.Latin, r):
		return accented
	case r < 0x800:
		return alphabetic
	case unicode.Is(unicode.Han, r):
		return han
	case unicode.In(r, unicode.Hiragana, unicode.Katakana, unicode.Hangul):
		return syllable
	default:
		return otherLetter
	}
}
