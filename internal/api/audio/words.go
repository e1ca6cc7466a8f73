package audio

import (
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// unspaced are the scripts that put no spaces between words.
var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
}

// withinWord is punctuation that stands inside a word: apostrophes, and
// Armenian's marks of stress, exclamation and question.
const withinWord = "'’‘ʼ`՛՜՞"

// WordErrors returns the fewest substitutions, deletions and insertions of
// words that turn reference into hypothesis, and the number of words in
// reference. Case and punctuation are ignored. In scripts without spaces each
// character is a word.
//
// The count is exact up to 65,536 words a side. Longer texts are compared in
// matching parts, which keeps the time linear and can only count too many.
func WordErrors(reference, hypothesis string) (edits, words int) {
	ids := map[string]int32{}
	ref, hyp := number(reference, ids), number(hypothesis, ids)
	return distance(ref, hyp, make([]uint64, len(ids)), maxCells), len(ref)
}

// number splits text into words and returns their ids, adding new ones to ids.
func number(text string, ids map[string]int32) []int32 {
	var (
		words []int32
		word  []byte
	)
	endWord := func() {
		if len(word) == 0 {
			return
		}
		id, ok := ids[string(word)]
		if !ok {
			id = int32(len(ids))
			ids[string(word)] = id
		}
		words, word = append(words, id), word[:0]
	}
	text = cases.Fold().String(norm.NFKC.String(text))
	for i, r := range text {
		switch {
		case strings.ContainsRune(withinWord, r), unicode.Is(unicode.Cf, r), groupsDigits(text, i):
		case !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark):
			endWord()
		case r == 'ー' || unicode.In(r, unspaced...): // Unicode gives the long-vowel mark to neither kana
			endWord()
			word = append(word, string(r)...)
			endWord()
		default:
			word = append(word, string(r)...)
		}
	}
	endWord()
	return words
}

// groupsDigits reports whether text[i] is the comma or point of 1,000 or 3.5.
func groupsDigits(text string, i int) bool {
	digit := func(i int) bool { return i >= 0 && i < len(text) && '0' <= text[i] && text[i] <= '9' }
	return (text[i] == ',' || text[i] == '.') && digit(i-1) && digit(i+1)
}
