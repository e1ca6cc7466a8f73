package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// A scanner returns the length of the match at the start of text, or 0.
type scanner func(text string) int

const (
	llama3Start = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	llama3End   = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	gpt2Regex   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	// DeepSeek's file has the line ends themselves in its classes.
	deepSeekRegex = "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
)

// scanners stands in for the expressions of the common models, on which a
// backtracking engine would spend most of the time of encoding.
var scanners = map[string]scanner{
	llama3Start + `\p{N}{1,3}` + llama3End:       llama3Word(3),
	llama3Start + `\p{N}` + llama3End:            llama3Word(1),
	gpt2Regex:                                    gpt2Word,
	`\p{N}{1,3}`:                                 digits(3),
	"[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+": hanAndKana,
	deepSeekRegex:                                deepSeekWord,
}

func gpt2Word(text string) int {
	if n := contraction(text, false); n > 0 {
		return n
	}
	for _, set := range [...]class{letter, number, neither} {
		if n := afterSpace(text, set); n > 0 {
			return n
		}
	}
	return blanks(text)
}

func llama3Word(mostDigits int) scanner {
	scanDigits := digits(mostDigits)
	return func(text string) int {
		if n := contraction(text, true); n > 0 {
			return n
		}
		if n := afterOptional(text, space|neither, letter); n > 0 {
			return n
		}
		if n := scanDigits(text); n > 0 {
			return n
		}
		if n := afterSpace(text, neither); n > 0 {
			return skip(text, n, lineEnd)
		}
		return linesOrBlanks(text)
	}
}

func deepSeekWord(text string) int {
	if text[0] < utf8.RuneSelf && asciiClasses[text[0]] == symbolic {
		n := 1
		for n < len(text) && text[n] < utf8.RuneSelf && asciiClasses[text[n]] == letter {
			n++
		}
		if n > 1 {
			return n
		}
	}
	if n := afterOptional(text, space|number|other, letter|mark); n > 0 {
		return n
	}
	if n := afterSpace(text, symbolic); n > 0 {
		return skip(text, n, lineEnd)
	}
	return linesOrBlanks(text)
}

func digits(most int) scanner {
	return func(text string) (n int) {
		for i := 0; i < most && n < len(text); i++ {
			c, size := classAt(text, n)
			if c != number {
				break
			}
			n += size
		}
		return n
	}
}

func hanAndKana(text string) int {
	for i, r := range text {
		if (r < 0x4e00 || r > 0x9fa5) && (r < 0x3040 || r > 0x30ff) {
			return i
		}
	}
	return len(text)
}

func contraction(text string, anyCase bool) int {
	rest, ok := strings.CutPrefix(text, "'")
	if !ok {
		return 0
	}
	// The long s folds to s.
	if anyCase && strings.HasPrefix(rest, "ſ") {
		return len("'ſ")
	}
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
		if n := len(ending); len(rest) >= n && (rest[:n] == ending || anyCase && strings.EqualFold(rest[:n], ending)) {
			return 1 + n
		}
	}
	return 0
}

// skip returns the end of the run of set that starts at i.
func skip(text string, i int, set class) int {
	for i < len(text) {
		c, size := classAt(text, i)
		if c&set == 0 {
			break
		}
		i += size
	}
	return i
}

// afterOptional matches [lead]?[set]+, for classes that do not overlap.
func afterOptional(text string, lead, set class) int {
	start := 0
	if c, size := classAt(text, 0); c&lead != 0 {
		start = size
	}
	if end := skip(text, start, set); end > start {
		return end
	}
	return 0
}

// afterSpace matches " ?[set]+".
func afterSpace(text string, set class) int {
	if text[0] == ' ' {
		return afterOptional(text, space, set)
	}
	return skip(text, 0, set)
}

// linesOrBlanks matches \s*[\r\n]+ or else what blanks does.
func linesOrBlanks(text string) int {
	if last := strings.LastIndexAny(text[:skip(text, 0, space|lineEnd)], "\r\n"); last >= 0 {
		return last + 1
	}
	return blanks(text)
}

// blanks matches \s+(?!\S)|\s+, which leaves the last blank to lead the next word.
func blanks(text string) int {
	end := skip(text, 0, space|lineEnd)
	if _, size := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > size {
		return end - size
	}
	return end
}
