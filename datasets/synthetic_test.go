package datasets

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// letters is a tokenizer with a token for each of a to z, after a special one
// that it adds to every prompt.
type letters struct{}

func (letters) VocabSize() int        { return 27 }
func (letters) IsSpecial(id int) bool { return id == 0 }
func (letters) SpecialCount() int     { return 1 }

func (letters) Encode(text string) (ids []int) {
	for _, c := range text {
		ids = append(ids, int(c-'a')+1)
	}
	return ids
}

func (letters) Decode(ids []int) (text string) {
	for _, id := range ids {
		text += string(rune('a' + id - 1))
	}
	return text
}

func generate(t *testing.T, kind string, o Synthetic) []Sample {
	t.Helper()
	return all(t, open(t, kind, Options{Synthetic: o}))
}

func TestRandom(t *testing.T) {
	o := Synthetic{Count: 400, InputLen: 11, OutputLen: 4, PrefixLen: 5, InputRange: 0.25, OutputRange: 0.9, Tokenizer: letters{}}
	samples := generate(t, "random", o)
	equal(t, len(samples), 400)
	inputs, outputs := map[int]bool{}, map[int]bool{}
	for _, s := range samples {
		text := s.Turns[0].Text
		equal(t, text[:5], samples[0].Turns[0].Text[:5])
		equal(t, s.InputTokens, len(text)+1)
		if !strings.Contains(strings.Repeat("abcdefghijklmnopqrstuvwxyz", 2), text[5:]) {
			t.Errorf("%q is not a run of ordinary tokens after its prefix", text)
		}
		inputs[len(text)-5], outputs[s.OutputTokens] = true, true
	}
	equal(t, slices.Sorted(maps.Keys(inputs)), []int{7, 8, 9, 10, 11, 12, 13})
	equal(t, slices.Sorted(maps.Keys(outputs)), []int{1, 2, 3, 4, 5, 6, 7, 8})

	equal(t, generate(t, "random", o), samples)
	ix, err := open(t, "random", Options{Synthetic: o}).Index()
	check(t, err)
	s, err := ix.Sample(ix.Len() - 1)
	check(t, err)
	equal(t, s, samples[399])
	if o.Seed++; slices.Equal(prompts(generate(t, "random", o)), prompts(samples)) {
		t.Error("another seed gave the same prompts")
	}
}

func TestRandomWithoutTokenizerSharesNoPrefix(t *testing.T) {
	openings := map[string]bool{}
	for _, s := range generate(t, "random", Synthetic{InputLen: 16}) {
		equal(t, []int{len(strings.Fields(s.Turns[0].Text)), s.InputTokens, s.OutputTokens}, []int{16, 16, 128})
		openings[strings.Join(strings.Fields(s.Turns[0].Text)[:4], " ")] = true
	}
	equal(t, len(openings), 1000)
}

func TestPrefixRepetition(t *testing.T) {
	texts := prompts(generate(t, "prefix_repetition", Synthetic{Count: 32, Prefixes: 3, PrefixLen: 8, InputLen: 6, Tokenizer: letters{}}))
	uses, changes, repeats := map[string]int{}, 0, 0
	for i, text := range texts {
		equal(t, len(text), 14)
		uses[text[:8]]++
		if i > 0 && texts[i-1][:8] == text[:8] {
			repeats++
		} else {
			changes++
		}
	}
	equal(t, slices.Collect(maps.Values(uses)), []int{10, 10, 10})
	equal(t, len(slices.Compact(slices.Sorted(slices.Values(texts)))), 30)
	if changes <= 3 || repeats == 0 {
		t.Errorf("the prefixes are not shuffled: %q", texts)
	}
}

func TestSyntheticRefuses(t *testing.T) {
	for want, o := range map[string]Synthetic{
		"number of prompts":  {Count: -1},
		"lengths":            {InputLen: 1 << 30},
		"below 1":            {OutputRange: 1},
		"a range ratio":      {InputRange: math.NaN()},
		"leaves no room for": {InputLen: 1, Tokenizer: letters{}},
	} {
		failsWith(t, readError(t, "random", Options{Synthetic: o}), want)
	}
	failsWith(t, readError(t, "prefix_repetition", Options{Synthetic: Synthetic{Count: 9}}), "9 prompts are fewer than the 10 prefixes")
	failsWith(t, readError(t, "prefix_repetition", Options{Synthetic: Synthetic{Count: 1}}), "1 prompt is fewer than the 10 prefixes; raise --num-prompts")
}

func TestLengthsWithRealTokenizers(t *testing.T) {
	for _, model := range []string{"llama2", "gpt2"} {
		tok, err := tokenizer.Load(t.Context(), testenv.Tokenizer(t, model))
		check(t, err)
		for _, kind := range []string{"random", "prefix_repetition"} {
			want := map[string]int{"random": 150, "prefix_repetition": 150 + tok.SpecialCount()}[kind]
			for _, s := range generate(t, kind, Synthetic{Count: 30, InputLen: 100, PrefixLen: 50, Tokenizer: tok}) {
				equal(t, []int{len(tok.Encode(s.Turns[0].Text)) + tok.SpecialCount(), s.InputTokens}, []int{want, want})
			}
		}
		// The first word has no space before it, and may be split.
		blind := generate(t, "random", Synthetic{Count: 1})[0]
		if n := len(tok.Encode(blind.Turns[0].Text)); n < 1024 || n > 1026 {
			t.Errorf("%s counts %d tokens in a prompt of 1024 made without it", model, n)
		}
	}
}
