package shape

import (
	"iter"
	"unicode/utf8"
)

// Blocks cuts text as a shape does.
func Blocks(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := text; rest != ""; {
			end := blockEnd(rest)
			if !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// blockEnd cuts before a word where it can, as tokenizers do, and looks no
// further than the cut, so that prompts with one beginning are cut alike.
func blockEnd(text string) int {
	const least, most = 60, 96
	for i := least; i < len(text); i++ {
		if text[i] == ' ' && text[i-1] != ' ' || i >= most && utf8.RuneStart(text[i]) || i == most+utf8.UTFMax {
			return i
		}
	}
	return len(text)
}
