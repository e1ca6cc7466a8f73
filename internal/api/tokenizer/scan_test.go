package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
)

func parts(find pattern, text string) (list []string) {
	find(text, func(part string, matched bool) { list = append(list, fmt.Sprintf("%q %v", part, matched)) })
	return list
}

func FuzzScannersEqualTheirExpressions(f *testing.F) {
	for _, text := range slices.Concat(variedTexts, randomTexts(300)) {
		f.Add(text)
	}
	compiled := map[string]pattern{}
	for expression := range scanners {
		var err error
		if compiled[expression], err = compileRegex(expression); err != nil {
			f.Fatal(err)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		// The expressions lack the characters that are newer than Go's tables.
		text = strings.Map(func(r rune) rune {
			if unicode.Is(unicode.Cn, r) {
				return -1
			}
			return r
		}, text)
		for expression, scan := range scanners {
			if got, want := parts(scanning(scan), text), parts(compiled[expression], text); !slices.Equal(got, want) {
				t.Errorf("%s\n got %v\nwant %v", expression, got, want)
			}
		}
	})
}
