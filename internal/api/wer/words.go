// Package wer counts the word errors of a transcript. A Normalizer turns it and
// its reference into words, and Align finds the fewest edits between the two.
package wer

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// The names of the normalizers.
const (
	Basic   = "basic"
	English = "english"
)

// A Normalizer turns a text into the words that are scored. The zero one is Basic.
type Normalizer struct {
	name      string
	spellings map[string]string
}

// NewEnglish returns the normalizer of the English leaderboards. Spellings, which
// may be nil, replaces whole words, as British ones by American.
func NewEnglish(spellings map[string]string) Normalizer {
	if len(spellings) == 0 {
		return Normalizer{name: English}
	}
	sorted, _ := json.Marshal(spellings)
	digest := sha256.Sum256(sorted)
	return Normalizer{fmt.Sprintf("%s+spellings-%x", English, digest[:3]), spellings}
}

// Name is equal for normalizers that give the same words.
func (n Normalizer) Name() string {
	if n.name == "" {
		return Basic
	}
	return n.name
}

// Words returns those of text. None is empty or holds a space.
func (n Normalizer) Words(text string) []string {
	if n.name == "" {
		return basicWords(text)
	}
	return englishWords(text, n.spellings)
}

// unspaced are the scripts that put no spaces between words.
var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
}

// withinWord is punctuation that stands inside a word: apostrophes, and
// Armenian's marks of stress, exclamation and question.
const withinWord = "'’‘ʼ`՛՜՞"

// basicWords ignores case and punctuation. In scripts without spaces each
// character is a word.
func basicWords(text string) (words []string) {
	var word []byte
	endWord := func() {
		if len(word) > 0 {
			words, word = append(words, string(word)), word[:0]
		}
	}
	text = cases.Fold().String(norm.NFKC.String(text))
	for i, r := range text {
		switch {
		case strings.ContainsRune(withinWord, r), unicode.Is(unicode.Cf, r), groupsDigits(text, i):
		case isDecimalMark(text, i):
			word = append(word, '.')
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

func digitAt(text string, i int) bool {
	return i >= 0 && i < len(text) && '0' <= text[i] && text[i] <= '9'
}

var digitGroup = regexp.MustCompile(`^,(\d\d,){0,8}\d{3}(\D|$)`)

// groupsDigits reports whether text[i] is a comma of 1,000 or of India's 1,00,000.
func groupsDigits(text string, i int) bool {
	return text[i] == ',' && digitAt(text, i-1) && digitGroup.MatchString(text[i:])
}

// isDecimalMark reports whether text[i] is the point or comma of 1.5, 1,5 or .5.
func isDecimalMark(text string, i int) bool {
	opensWord := i == 0 || text[i-1] == ' '
	return digitAt(text, i+1) && (text[i] == '.' && opensWord || (text[i] == '.' || text[i] == ',') && digitAt(text, i-1))
}
