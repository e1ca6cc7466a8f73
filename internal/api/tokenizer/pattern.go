package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/tidwall/gjson"
)

// A pattern hands over all of text, in order, as its matches and the parts
// between them. No part is empty.
type pattern func(text string, each func(part string, matched bool))

func parsePattern(c gjson.Result) (pattern, error) {
	if text := c.Get("String").Str; text != "" {
		return literal(strings.Clone(text)), nil
	}
	expression := c.Get("Regex").Str
	if expression == "" {
		return nil, errors.New("a pattern is empty")
	}
	if scan, ok := scanners[expression]; ok {
		return scanning(scan), nil
	}
	return compileRegex(strings.Clone(expression))
}

func literal(needle string) pattern {
	return func(text string, each func(string, bool)) {
		for text != "" {
			before, after, found := strings.Cut(text, needle)
			if before != "" {
				each(before, false)
			}
			if found {
				each(needle, true)
			}
			text = after
		}
	}
}

func scanning(scan scanner) pattern {
	return func(text string, each func(string, bool)) {
		for i := 0; i < len(text); {
			n := scan(text[i:])
			if n == 0 {
				_, size := utf8.DecodeRuneInString(text[i:])
				i += size
				continue
			}
			if i > 0 {
				each(text[:i], false)
			}
			each(text[i:i+n], true)
			text, i = text[i+n:], 0
		}
		if text != "" {
			each(text, false)
		}
	}
}

// compileRegex is for a pattern that has no scanner. It needs regexp2 because these
// expressions look ahead. That is slower than a scanner, and knows the characters of
// Unicode 15 where the reference library knows 16.
func compileRegex(expression string) (pattern, error) {
	// In the reference library's dialect ^ and $ always work by line.
	re, err := regexp2.Compile(expression, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("the pattern is not supported: %w", err)
	}
	if strings.Contains(expression, "&&") {
		return nil, fmt.Errorf("the pattern %q is not supported: it intersects character classes", expression)
	}
	return func(text string, each func(string, bool)) {
		matches, _ := re.FindAllStringIndex(text, -1) // it fails only at limits, and has none
		done := 0
		for _, m := range matches {
			if m[0] > done {
				each(text[done:m[0]], false)
			}
			if m[1] > m[0] {
				each(text[m[0]:m[1]], true)
			}
			done = m[1]
		}
		if done < len(text) {
			each(text[done:], false)
		}
	}, nil
}
