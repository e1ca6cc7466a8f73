package tokenizer

import (
	"sort"
	"unicode"
	"unicode/utf8"
)

// A class is a set of kinds of character. Each character is of one kind.
type class uint8

const (
	letter   class = 1 << iota // \p{L}
	number                     // \p{N}
	mark                       // \p{M}
	symbolic                   // \p{P} and \p{S}
	lineEnd                    // \r and \n
	space                      // the rest of \s
	other

	// neither is [^\s\p{L}\p{N}].
	neither = mark | symbolic | other
)

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range classes {
		classes[r] = classOf(rune(r))
	}
	return classes
}()

func classAt(text string, i int) (c class, size int) {
	if text[i] < utf8.RuneSelf {
		return asciiClasses[text[i]], 1
	}
	r, size := utf8.DecodeRuneInString(text[i:])
	return classOf(r), size
}

func classOf(r rune) class {
	switch {
	case unicode.IsLetter(r):
		return letter
	case r == '\r' || r == '\n':
		return lineEnd
	case unicode.IsSpace(r):
		return space
	case unicode.IsNumber(r):
		return number
	case unicode.IsPunct(r) || unicode.IsSymbol(r):
		return symbolic
	case unicode.IsMark(r):
		return mark
	}
	if i := sort.Search(len(unicode16), func(i int) bool { return unicode16[i].last >= r }); i < len(unicode16) && unicode16[i].first <= r {
		return unicode16[i].class
	}
	return other
}

// unicode16 holds the characters that the reference library's expressions know
// and that Go's tables, which are of Unicode 15.0, do not.
var unicode16 = []struct {
	first, last rune
	class       class
}{
	{0x897, 0x897, mark}, {0x1B4E, 0x1B4F, symbolic}, {0x1B7F, 0x1B7F, symbolic}, {0x1C89, 0x1C8A, letter},
	{0x2427, 0x2429, symbolic}, {0x2FFC, 0x2FFF, symbolic}, {0x31E4, 0x31E5, symbolic}, {0x31EF, 0x31EF, symbolic},
	{0xA7CB, 0xA7CD, letter}, {0xA7DA, 0xA7DC, letter}, {0x105C0, 0x105F3, letter}, {0x10D40, 0x10D49, number},
	{0x10D4A, 0x10D65, letter}, {0x10D69, 0x10D6D, mark}, {0x10D6E, 0x10D6E, symbolic}, {0x10D6F, 0x10D85, letter},
	{0x10D8E, 0x10D8F, symbolic}, {0x10EC2, 0x10EC4, letter}, {0x10EFC, 0x10EFC, mark}, {0x11380, 0x11389, letter},
	{0x1138B, 0x1138B, letter}, {0x1138E, 0x1138E, letter}, {0x11390, 0x113B5, letter}, {0x113B7, 0x113B7, letter},
	{0x113B8, 0x113C0, mark}, {0x113C2, 0x113C2, mark}, {0x113C5, 0x113C5, mark}, {0x113C7, 0x113CA, mark},
	{0x113CC, 0x113D0, mark}, {0x113D1, 0x113D1, letter}, {0x113D2, 0x113D2, mark}, {0x113D3, 0x113D3, letter},
	{0x113D4, 0x113D5, symbolic}, {0x113D7, 0x113D8, symbolic}, {0x113E1, 0x113E2, mark}, {0x116D0, 0x116E3, number},
	{0x11BC0, 0x11BE0, letter}, {0x11BE1, 0x11BE1, symbolic}, {0x11BF0, 0x11BF9, number}, {0x11F5A, 0x11F5A, mark},
	{0x13460, 0x143FA, letter}, {0x16100, 0x1611D, letter}, {0x1611E, 0x1612F, mark}, {0x16130, 0x16139, number},
	{0x16D40, 0x16D6C, letter}, {0x16D6D, 0x16D6F, symbolic}, {0x16D70, 0x16D79, number}, {0x18CFF, 0x18CFF, letter},
	{0x1CC00, 0x1CCEF, symbolic}, {0x1CCF0, 0x1CCF9, number}, {0x1CD00, 0x1CEB3, symbolic}, {0x1E5D0, 0x1E5ED, letter},
	{0x1E5EE, 0x1E5EF, mark}, {0x1E5F0, 0x1E5F0, letter}, {0x1E5F1, 0x1E5FA, number}, {0x1E5FF, 0x1E5FF, symbolic},
	{0x1F8B2, 0x1F8BB, symbolic}, {0x1F8C0, 0x1F8C1, symbolic}, {0x1FA89, 0x1FA89, symbolic}, {0x1FA8F, 0x1FA8F, symbolic},
	{0x1FABE, 0x1FABE, symbolic}, {0x1FAC6, 0x1FAC6, symbolic}, {0x1FADC, 0x1FADC, symbolic}, {0x1FADF, 0x1FADF, symbolic},
	{0x1FAE9, 0x1FAE9, symbolic}, {0x1FBCB, 0x1FBEF, symbolic}, {0x2EBF0, 0x2EE5D, letter},
}
