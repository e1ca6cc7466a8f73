// Package quote tells from hashes alone that one text holds another. Texts are
// cut into phrases at punctuation, so a text has the same phrases when it is
// wrapped in tags or a sentence, or escaped for JSON or XML.
package quote

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A Hash stands for a text. It does not keep the text.
type Hash func(text string) uint64

// minPhrase is the fewest bytes that are hashed. Fewer say little, and are too
// easily guessed.
const minPhrase = 8

// maxPhrase is how far Ends looks for the rest of a phrase that it would cut.
const maxPhrase = 8 << 10

// Phrases appends the hashes of a text's phrases. A short phrase counts only
// together with a neighbour.
func (h Hash) Phrases(dst []uint64, text string) []uint64 {
	var previous string
	for text = unescape(text); text != ""; {
		var phrase string
		if phrase, text = cutPhrase(text); phrase == "" {
			continue
		}
		if previous != "" && min(len(previous), len(phrase)) < minPhrase && len(previous)+len(phrase) >= minPhrase {
			dst = append(dst, h(previous+"\n"+phrase))
		}
		if len(phrase) >= minPhrase {
			dst = append(dst, h(phrase))
		}
		previous = phrase
	}
	return dst
}

// Ends is Phrases for about the first and the last reach bytes of a text.
func (h Hash) Ends(dst []uint64, text string, reach int) []uint64 {
	if len(text) <= 2*reach {
		return h.Phrases(dst, text)
	}
	head, tail := reach, len(text)-reach
	for head < min(tail, reach+maxPhrase) && breakSize(text[head:]) == 0 {
		head++
	}
	for tail > max(head, len(text)-reach-maxPhrase) && breakSize(text[tail:]) == 0 {
		tail--
	}
	if head == tail {
		return h.Phrases(dst, text)
	}
	return h.Phrases(h.Phrases(dst, text[:head]), text[tail:])
}

// Fragments appends the hash of every run of words that begins or ends a phrase.
// They find a quote that only a space sets off from the words beside it.
func (h Hash) Fragments(dst []uint64, text string) []uint64 {
	for text = unescape(text); text != ""; {
		var phrase string
		phrase, text = cutPhrase(text)
		for i := range len(phrase) {
			if phrase[i] == ' ' {
				dst = append(dst, h(phrase[:i]), h(phrase[i+1:]))
			}
		}
	}
	return dst
}

func cutPhrase(text string) (phrase, rest string) {
	phrase = text
	for i := range len(text) {
		if !mayBreak[text[i]] {
			continue
		}
		if size := breakSize(text[i:]); size > 0 {
			phrase, rest = text[:i], text[i+size:]
			break
		}
	}
	for phrase != "" && isPadding(phrase[0]) {
		phrase = phrase[1:]
	}
	for phrase != "" && isPadding(phrase[len(phrase)-1]) {
		phrase = phrase[:len(phrase)-1]
	}
	return phrase, rest
}

// isPadding is true of what Markdown puts before a list's item or a heading.
func isPadding(c byte) bool { return c == ' ' || c == '-' || c == '#' || c == '=' }

const wideMarks = "。、，：；！？（）「」“”"

// mayBreak holds the first bytes of all that ends a phrase.
var mayBreak = func() (table [256]bool) {
	for _, r := range "\n\r\t\"'`<>[]{}()|*\\&.,:;!?" + wideMarks {
		table[string(r)[0]] = true
	}
	return table
}()

// breakSize returns the length of the mark or escape that s begins with, or 0.
func breakSize(s string) int {
	switch c := s[0]; {
	case !mayBreak[c]:
		return 0
	case c >= utf8.RuneSelf:
		if r, size := utf8.DecodeRuneInString(s); strings.ContainsRune(wideMarks, r) {
			return size
		}
		return 0
	case c == '\\' && len(s) > 1 && (s[1] == 'n' || s[1] == 'r' || s[1] == 't'):
		return 2
	case c == '&':
		for _, entity := range [...]string{"&lt;", "&gt;", "&amp;", "&quot;", "&apos;", "&#39;", "&#34;", "&#x27;"} {
			if strings.HasPrefix(s, entity) {
				return len(entity)
			}
		}
	}
	return 1
}

// unescape undoes JSON's \u escapes, in which some writers put all but ASCII.
func unescape(text string) string {
	if !strings.Contains(text, `\u`) {
		return text
	}
	const size = len(`\u0000`)
	var plain []byte
	for at := strings.Index(text, `\u`); at >= 0; at = strings.Index(text, `\u`) {
		plain, text = append(plain, text[:at]...), text[at:]
		var units []uint16
		for len(text) >= size && strings.HasPrefix(text, `\u`) {
			unit, err := strconv.ParseUint(text[2:size], 16, 16)
			if err != nil {
				break
			}
			units, text = append(units, uint16(unit)), text[size:]
		}
		if plain = append(plain, string(utf16.Decode(units))...); units == nil {
			plain, text = append(plain, text[:2]...), text[2:]
		}
	}
	return string(append(plain, text...))
}
