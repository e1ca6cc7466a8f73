package content

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzFeatures(f *testing.F) {
	for _, seed := range []string{
		"The quick brown fox, JSONParser.camelCase(x) = 12 345;\n\n\t  piano  é漢字かな ...--> a.b .c\r\n", "\xff\xc3", "A", ".",
		strings.Repeat("abcdefghijklmnopqrstuvwxyza", 200), strings.Repeat("hello", 1) + strings.Repeat(" pianO pizza", 900), strings.Repeat("9", 3000),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if got, want := featuresOf(s), plainFeatures(s); got != want {
			t.Fatalf("%q: got %v, want %v", s, got, want)
		}
	})
}

// plainFeatures is the definition that featuresOf's table has to meet.
func plainFeatures(s string) (f features) {
	count := func(what feature, is bool) {
		if is {
			f[what]++
		}
	}
	for i, end := 0, 0; i < len(s); i = end {
		c, spaced := s[i], i > 0 && s[i-1] == ' '
		switch {
		case isLower(c) || isUpper(c):
			end = skip(s, skip(s, i, isUpper), isLower)
			f.addWord(s[i:end], spaced)
		case isDigit(c):
			end = skip(s, i, isDigit)
			f[digit] += end - i
			count(spacedDigit, spaced)
		case isBreak(c):
			end = skip(s, i, isBreak)
			count(lineBreaks, i == 0 || !isMark(s[i-1]))
		case isBlank(c):
			end = skip(s, i, isBlank)
			count(indent, end-i > 1 || c == '\t')
		case isMark(c):
			end = skip(s, i, isMark)
			joins := end-i == 1 && !spaced && end < len(s) && (isLower(s[end]) || isUpper(s[end]))
			count(joinMarks, joins)
			count(marks, !joins)
			for j := i + 1; j < end; j++ {
				count(laterMark, s[j] != s[j-1])
			}
		default:
			r, size := utf8.DecodeRuneInString(s[i:])
			end = i + size
			f[featureOf(r)]++
		}
	}
	return f
}

func (f *features) addWord(w string, spaced bool) {
	f[word]++
	f[laterCapital] += max(0, skip(w, 0, isUpper)-1)
	f[lateLetter] += max(0, len(w)-9)
	if !spaced || isUpper(w[0]) {
		f[nameLetter] += max(0, len(w)-4)
	}
	for i := range len(w) {
		switch w[i] {
		case 'j', 'k', 'q', 'x', 'z':
			f[rareLetter]++
		case 'a', 'i', 'o', 'u':
			if i == len(w)-1 && i > 3 {
				f[rareLetter] += 4
			}
		}
	}
}

func skip(s string, i int, is func(byte) bool) int {
	for i < len(s) && is(s[i]) {
		i++
	}
	return i
}
