package render

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestDiffTexts(t *testing.T) {
	same := func(text string) DiffRow { return DiffRow{text, text, false} }
	for _, c := range []struct {
		base, new string
		want      []DiffRow
	}{
		{"", "", nil},
		{"a b", "a b", []DiffRow{same("a b")}},
		{"a b c d e f", "a x y c d e", []DiffRow{same("a "), {"b c d e f", "x y c d e", true}}},
		{"a b c d e f", "a c d e g", []DiffRow{same("a "), {"b ", "", true}, same("c d e "), {"f", "g", true}}},
		{"a b", " a b", []DiffRow{{"", "·", true}, same("a b")}},
		{"a\nb", "a\x1b[2J\r\u202e\xffb", []DiffRow{{"a↵b", "a<U+001B>[2J<U+000D><U+202E>\ufffdb", true}}},
		{strings.Repeat("w ", 9000) + "a", strings.Repeat("w ", 9000) + "b", []DiffRow{same("… " + strings.Repeat("w ", 19)), {"a", "b", true}}},
		{"a", strings.Repeat("! ", 1000), []DiffRow{{"a", strings.Repeat("! ", 300), true}, {"", "… (1400 more characters)", true}}},
	} {
		if got := diffTexts(c.base, c.new); !slices.Equal(got, c.want) {
			t.Errorf("%.20q and %.20q:\n got %+v\nwant %+v", c.base, c.new, got, c.want)
		}
	}
}

func TestShortTextsAreShownWhole(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	text := func() (text string) {
		for range rng.IntN(20) {
			text += fmt.Sprint(rng.IntN(3), " ")
		}
		return text
	}
	for range 500 {
		base, new := text(), text()
		var whole DiffRow
		for _, row := range diffTexts(base, new) {
			whole = DiffRow{whole.Base + row.Base, whole.New + row.New, whole.Changed || row.Changed}
		}
		if whole != (DiffRow{base, new, base != new}) {
			t.Fatalf("%q and %q became %+v", base, new, whole)
		}
	}
}

func TestAnswersSideBySide(t *testing.T) {
	base := answer.Answer{Reasoning: "Look it up.", Text: strings.Repeat("晴", 30), Calls: []dialect.ToolCall{{Name: "weather", Arguments: `{}`}}}
	new := answer.Answer{Reasoning: "Look it up.", Text: "\x1b]0;title\a\u009b"}
	var out strings.Builder
	if err := AnswerDiffTable(&out, []AnswerDiff{{Title: "Answers to r/1", Note: "no tool call", Rows: diffAnswers(base, new)}}); err != nil {
		t.Fatal(err)
	}
	want := `
Answers to r/1: no tool call
[reasoning] Look it up.                            [reasoning] Look it up.
` + strings.Repeat("晴", 24) + ` | <U+001B>]0;title<U+0007><U+009B>
` + strings.Repeat("晴", 6) + `                                     |
[call] weather {}                                |
`
	if got := out.String(); got != want || !utf8.ValidString(got) {
		t.Errorf("got%s\nwant%s", got, want)
	}
}
