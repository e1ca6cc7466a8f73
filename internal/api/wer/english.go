package wer

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// The English normalizer gives the words that Whisper's gives, since published
// word error rates are taken after that one. Its oddities are therefore kept: every
// 's is "is", and a curly apostrophe only parts words.

var fillers = map[string]bool{"hmm": true, "mhm": true, "mm": true, "mmm": true, "uh": true, "um": true}

// longForms spells out titles, and contractions that are not a word and an ending.
var longForms = map[string]string{
	"ain't": "aint", "can't": "can not", "i'ma": "i am going to", "let's": "let us", "ma'am": "madam",
	"won't": "will not", "y'all": "you all",

	"coulda": "could have", "gonna": "going to", "gotta": "got to", "imma": "i am going to",
	"shoulda": "should have", "wanna": "want to", "woulda": "would have",

	// The space parts a title from what follows, as in "Dr.5".
	"ald": "alderman ", "assoc": "associate ", "asst": "assistant ", "capt": "captain ", "col": "colonel ",
	"dr": "doctor ", "esq": "esquire ", "gen": "general ", "gov": "governor ", "hon": "honorable ",
	"jr": "junior ", "lt": "lieutenant ", "mr": "mister ", "mrs": "missus ", "pres": "president ",
	"prof": "professor ", "rep": "representative ", "rev": "reverend ", "sen": "senator ",
	"sr": "senior ", "st": "saint ",
}

// endings spells out what follows an apostrophe. The next word may decide it.
var endings = map[string]string{
	"d": "would", "ll": "will", "m": "am", "re": "are", "s": "is", "t": "not", "ve": "have",
	"d been": "had", "d done": "had", "d gone": "had", "s been": "has", "s gone": "has", "s got": "has",
}

// plainLetters stand in for those that Unicode does not split into a letter and a mark.
var plainLetters = strings.NewReplacer("æ", "ae", "ð", "d", "đ", "d", "ł", "l", "ø", "o", "œ", "oe", "ß", "ss", "þ", "th")

var (
	noise          = regexp.MustCompile(`[<\[][^>\]]*[>\]]`)
	aside          = regexp.MustCompile(`\([^)]+\)`)
	wordRun        = regexp.MustCompile(`[\pL\pN_]+`)
	looseQuote     = regexp.MustCompile(`[\s\pZ]+'`)
	commaInNumber  = regexp.MustCompile(`(\d),(\d)`)
	fullStop       = regexp.MustCompile(`\.(\D|$)`)
	signOfNoNumber = regexp.MustCompile(`[.$¢€£](\D)`)
	shareOfNothing = regexp.MustCompile(`(\D)%`)
)

func englishWords(text string, spellings map[string]string) []string {
	text = cases.Lower(language.Und).String(text)
	text = aside.ReplaceAllString(noise.ReplaceAllString(text, ""), "")
	text = wordRun.ReplaceAllStringFunc(text, func(word string) string {
		if fillers[word] {
			return ""
		}
		return word
	})
	text = spellOut(looseQuote.ReplaceAllString(text, "'"))
	text = fullStop.ReplaceAllString(commaInNumber.ReplaceAllString(text, "$1$2"), " $1")
	words := strings.Fields(writeNumbers(dropSymbols(text)))
	for i, word := range words {
		if spelled, ok := spellings[word]; ok {
			words[i] = spelled
		}
	}
	text = signOfNoNumber.ReplaceAllString(strings.Join(words, " "), " $1")
	return strings.Fields(shareOfNothing.ReplaceAllString(text, "$1 "))
}

// A token is a word and what stands between it and the one before.
type token struct{ gap, word string }

// tokenize ends with a token that has no word.
func tokenize(text string) (tokens []token) {
	end := 0
	for _, span := range wordRun.FindAllStringIndex(text, -1) {
		tokens, end = append(tokens, token{text[end:span[0]], text[span[0]:span[1]]}), span[1]
	}
	return append(tokens, token{gap: text[end:]})
}

// spellOut replaces contractions and titles by their words.
func spellOut(text string) string {
	var out strings.Builder
	tokens := tokenize(text)
	for i := 0; i < len(tokens); i++ {
		t, next := tokens[i], token{}
		if i+1 < len(tokens) {
			next = tokens[i+1]
		}
		withNext := t.word + next.gap + next.word
		gap, afterApostrophe := strings.CutSuffix(t.gap, "'")
		switch {
		case next.gap == "'" && longForms[withNext] != "":
			t.word = longForms[withNext]
			i++
		case longForms[t.word] != "":
			t.word = longForms[t.word]
		case afterApostrophe && endings[withNext] != "":
			t = token{gap + " ", endings[withNext]}
		case afterApostrophe && endings[t.word] != "":
			t = token{gap + " ", endings[t.word]}
		case next == token{"'", "t"}:
			t.word = strings.TrimSuffix(t.word, "n")
		}
		out.WriteString(t.gap + t.word)
	}
	return out.String()
}

// dropSymbols removes accents, and makes a space of punctuation that cannot be part of a number.
func dropSymbols(text string) string {
	return plainLetters.Replace(strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Mn, r):
			return -1
		case unicode.In(r, unicode.Mark, unicode.Symbol, unicode.Punct) && !strings.ContainsRune(".%$¢€£", r):
			return ' '
		}
		return r
	}, norm.NFKD.String(text)))
}
