package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

type normalizer func(text string) string

func (t *Tokenizer) addNormalizer(c gjson.Result) error {
	var n normalizer
	switch c.Get("type").Str {
	case "NFC":
		n = func(text string) string { return compose(text, norm.NFC, norm.NFD) }
	case "NFKC":
		n = func(text string) string { return compose(text, norm.NFKC, norm.NFKD) }
	case "Prepend":
		prefix := strings.Clone(c.Get("prepend").Str)
		n = func(text string) string {
			if text == "" {
				return ""
			}
			return prefix + text
		}
	case "Replace":
		var err error
		if n, err = parseReplace(c); err != nil {
			return err
		}
	default:
		return unsupported(c)
	}
	t.normalizers = append(t.normalizers, n)
	return nil
}

func parseReplace(c gjson.Result) (func(string) string, error) {
	find, err := parsePattern(c.Get("pattern"))
	content := strings.Clone(c.Get("content").Str)
	return func(text string) string {
		var out strings.Builder
		out.Grow(len(text))
		find(text, func(part string, matched bool) {
			if matched {
				part = content
			}
			out.WriteString(part)
		})
		return out.String()
	}, err
}

// normalizedRunes holds the characters that the reference library's
// normalization tables know. It leaves later ones as they are.
var normalizedRunes = rangetable.Assigned("9.0.0")

// A classed rune has its canonical combining class.
type classed struct {
	rune
	class uint8
}

// compose normalizes text. form.String would also rewrite newer characters,
// and put a joiner into any run of over 30 marks.
func compose(text string, form, decomposition norm.Form) string {
	normal := form.QuickSpanString(text)
	if normal == len(text) {
		return text
	}
	var out []rune
	starter, lastClass := -1, -1
	for _, c := range decompose(text[normal:], decomposition) {
		if starter >= 0 && lastClass < int(c.class) {
			if joined, ok := composePair(out[starter], c.rune); ok {
				out[starter] = joined
				continue
			}
		}
		if lastClass = int(c.class); c.class == 0 {
			starter, lastClass = len(out), -1
		}
		out = append(out, c.rune)
	}
	return text[:normal] + string(out)
}

// decompose also puts each run of marks in canonical order.
func decompose(text string, decomposition norm.Form) []classed {
	runes := make([]classed, 0, len(text))
	for _, r := range text {
		if r < utf8.RuneSelf || !unicode.Is(normalizedRunes, r) {
			runes = append(runes, classed{r, 0})
			continue
		}
		for _, part := range decomposition.String(string(r)) {
			runes = append(runes, classed{part, decomposition.PropertiesString(string(part)).CCC()})
		}
	}
	for start := 0; start < len(runes); {
		end := start
		for end < len(runes) && runes[end].class != 0 {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b classed) int { return cmp.Compare(a.class, b.class) })
		start = end + 1
	}
	return runes
}

func composePair(starter, next rune) (rune, bool) {
	if next < utf8.RuneSelf || !unicode.Is(normalizedRunes, next) {
		return 0, false
	}
	text := norm.NFC.String(string([]rune{starter, next}))
	joined, size := utf8.DecodeRuneInString(text)
	return joined, size == len(text) && unicode.Is(normalizedRunes, joined)
}
