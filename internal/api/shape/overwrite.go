package shape

import (
	"strings"
	"unicode/utf8"
)

const (
	overwrittenWords = 4
	// overwriteWindow is how many of a text's first bytes are counted.
	overwriteWindow = 256
)

// Overwrite puts a few words, which seed chooses, in the place of as many tokens
// at the start of a text of filler or of random tokens. It fails for a text so
// short that little would be left to tell it from others.
func (f *Filler) Overwrite(text string, seed uint64) (string, bool) {
	openingOf := func(words int) string {
		opening := strings.TrimPrefix(string(f.Append(nil, seed, words)), " ")
		if strings.HasPrefix(text, " ") {
			return " " + opening
		}
		return opening
	}
	opening := openingOf(overwrittenWords)
	window := strings.ToValidUTF8(text[:min(len(text), overwriteWindow)], "")
	words := strings.SplitAfterN(strings.TrimPrefix(window, " "), " ", overwrittenWords+1)
	afterWords := len(window) - len(words[len(words)-1]) - len(" ")
	if f.count == nil {
		if len(strings.Fields(window)) < 2*overwrittenWords || len(words) <= overwrittenWords {
			return "", false
		}
		return opening + text[afterWords:], true
	}
	tokens := f.count(window)
	if tokens < 2*overwrittenWords {
		return "", false
	}
	if len(words) > overwrittenWords && f.count(opening+window[afterWords:]) == tokens {
		return opening + text[afterWords:], true
	}
	// Random tokens are no words, so the cut is found by counting.
	for cut := range len(window) {
		if !utf8.RuneStart(window[cut]) {
			continue
		}
		if missing := tokens - f.count(opening+window[cut:]); missing >= 0 {
			// One character can be several tokens.
			if longer := openingOf(overwrittenWords + missing); missing > 0 && f.count(longer+window[cut:]) <= tokens {
				opening = longer
			}
			return opening + text[cut:], true
		}
	}
	return "", false
}
