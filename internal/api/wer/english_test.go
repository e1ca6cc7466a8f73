package wer

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestEnglish(t *testing.T) {
	n := NewEnglish(map[string]string{"colour": "color"})
	for text, want := range map[string]string{
		"Mr. Brown paid $25 in 1990.":                              "mister brown paid $25 in 1990",
		"MISTER BROWN PAID TWENTY FIVE DOLLARS IN NINETEEN NINETY": "mister brown paid $25 in 1990",
		"Um, she's been [cough] gonna say (softly) I don't":        "she has been going to say i do not",
		"two million five thousand and twenty-first":               "2005021st",
		"three dollars and five cents, or fifty per cent":          "$3.05 or 50%",
		"two and a half million or double oh seven":                "2500000 or 007",
		"The colour of one café":                                   "the color of one cafe",
	} {
		if got := strings.Join(n.Words(text), " "); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	if other := NewEnglish(map[string]string{"grey": "gray"}); other.Name() == n.Name() || NewEnglish(nil).Name() != English {
		t.Errorf("the names %s, %s and %s do not tell the spellings apart", n.Name(), other.Name(), NewEnglish(nil).Name())
	}
}

func TestEnglishAgainstTransformers(t *testing.T) {
	cmd := exec.Command(testenv.Transformers(t), "testdata/english.py", testenv.Data(t, "sharegpt/ShareGPT_V3_filtered_500.json"),
		testenv.Data(t, "prompts/gsm8k_test_head200.jsonl"), testenv.Data(t, "prompts/mt_bench_question.jsonl"))
	cmd.Env, cmd.Stderr = append(os.Environ(), "HF_HUB_OFFLINE=1", "DO_NOT_TRACK=1"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	type pair struct {
		Text, Heard           string
		TextWords, HeardWords []string
		Edits                 int
	}
	var want struct {
		Spellings     map[string]string
		Real, Numbers []pair
	}
	if err := json.Unmarshal(out, &want); err != nil {
		t.Fatal(err)
	}
	n := NewEnglish(want.Spellings)
	for name, pairs := range map[string][]pair{"real text": want.Real, "numbers": want.Numbers} {
		var edits, words, wantEdits, wantWords, differing int
		for _, p := range pairs {
			text, heard := n.Words(p.Text), n.Words(p.Heard)
			edits, words = edits+errorsIn(Align(text, heard)), words+len(text)
			wantEdits, wantWords = wantEdits+p.Edits, wantWords+len(p.TextWords)
			if !slices.Equal(text, p.TextWords) || !slices.Equal(heard, p.HeardWords) {
				if differing++; differing <= 10 {
					t.Errorf("%q and %q became\n%q and %q, want\n%q and %q", p.Text, p.Heard, text, heard, p.TextWords, p.HeardWords)
				}
			}
		}
		rate, wantRate := 100*float64(edits)/float64(words), 100*float64(wantEdits)/float64(wantWords)
		t.Logf("%s: %.3f%% of %d words against %.3f%% of %d; %d of %d pairs differ", name, rate, words, wantRate, wantWords, differing, len(pairs))
		if !(math.Abs(rate-wantRate) <= 0.1) {
			t.Errorf("%s: the rates are more than 0.1 point apart", name)
		}
	}
}

func FuzzEnglish(f *testing.F) {
	f.Add("point point million 1.5 hundred oh $0.05 and a half won't've \xff 今天'")
	f.Fuzz(func(t *testing.T, text string) {
		for _, word := range NewEnglish(nil).Words(text) {
			if word == "" || strings.ContainsFunc(word, unicode.IsSpace) {
				t.Fatalf("%q has the word %q", text, word)
			}
		}
	})
}
