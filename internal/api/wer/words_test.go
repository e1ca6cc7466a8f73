package wer

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/agnivade/levenshtein"
)

func wordErrors(reference, hypothesis string) (edits, words int) {
	ref := basicWords(reference)
	return errorsIn(Align(ref, basicWords(hypothesis))), len(ref)
}

func errorsIn(edits []Edit) int { return len(edits) - strings.Count(string(edits), string(Match)) }

func TestAlign(t *testing.T) {
	got := Align(strings.Fields("the cat sat on the mat all day"), strings.Fields("the bat sat on mat all day long"))
	if want := " S  D   I"; string(got) != want {
		t.Errorf("%q, want %q", got, want)
	}
}

func TestWordErrors(t *testing.T) {
	for _, c := range []struct {
		reference, hypothesis string
		edits, words          int
	}{
		{"OKAY LET'S START", " Okay, let’s start!", 0, 3},
		{"MM-HMM", "Mm hmm.", 0, 2},
		{"the cat sat on the mat", "the cat sit on mat today", 3, 6},
		{"one two", "", 2, 2},
		{"", "one two", 2, 0},
		{"...", "?", 0, 0},
		{"yes no", "yes,no", 0, 2},
		{"1,000 people", "1000 people", 0, 2},
		{"1.5", "15", 1, 1},
		{"1,5", "15", 1, 1},
		{"about .5", "about 5", 1, 2},
		{"1.5 or 1,000.25.", "1,5 or 1000.25", 0, 3},
		{"1,00,000", "100000", 0, 1},
		{"Straße café", "STRASSE cafe\u0301", 0, 2},
		{"café", "cafe", 1, 1},
		{"ΟΔΟΣ", "οδος", 0, 1},
		{"नमस्ते दुनिया।", "नमस्ते दुनिया", 0, 2},
		{"今天天气很好。", "今天 天汽 很好", 1, 6},
		{"我用iPhone打电话", "我用 ｉｐｈｏｎｅ 打电", 1, 6},
		{"コーヒー", "コヒー", 1, 4},
		{"สวัสดี", "สวัสดา", 1, 6},
		{"안녕 하세요", "안녕 하세용", 1, 2},
	} {
		if edits, words := wordErrors(c.reference, c.hypothesis); edits != c.edits || words != c.words {
			t.Errorf("%q heard as %q: %d edits of %d words, want %d of %d", c.reference, c.hypothesis, edits, words, c.edits, c.words)
		}
	}
}

// checkAgainstLibrary spells each byte as a word, and as a letter for the library.
func checkAgainstLibrary(t *testing.T, a, b []byte) {
	spell := func(data []byte) (letters, words string) {
		for _, c := range data[:min(len(data), 900)] {
			letters += string('a' + c%5)
		}
		return letters, strings.Join(strings.Split(letters, ""), " ")
	}
	aLetters, aWords := spell(a)
	bLetters, bWords := spell(b)
	want := levenshtein.ComputeDistance(aLetters, bLetters)
	if edits, words := wordErrors(aWords, bWords); edits != want || words != len(aLetters) {
		t.Fatalf("%s against %s: %d edits of %d words, want %d of %d", aLetters, bLetters, edits, words, want, len(aLetters))
	}
	i, j := 0, 0
	for _, edit := range Align(strings.Fields(aWords), strings.Fields(bWords)) {
		if edit == Match && aLetters[i] != bLetters[j] {
			t.Fatalf("%s against %s: words %d and %d do not match", aLetters, bLetters, i, j)
		}
		if edit != Insertion {
			i++
		}
		if edit != Deletion {
			j++
		}
	}
	if i != len(aLetters) || j != len(bLetters) {
		t.Fatalf("%s against %s: the edits cover %d and %d words", aLetters, bLetters, i, j)
	}
}

func TestWordErrorsAgainstLibrary(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 100 {
		a, b := make([]byte, random.IntN(900)), make([]byte, random.IntN(900))
		_, _ = source.Read(a)
		_, _ = source.Read(b)
		checkAgainstLibrary(t, a, b)
	}
}

func FuzzWordErrors(f *testing.F) {
	f.Add([]byte("kitten"), []byte("sitting, 1,000 今天"))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		checkAgainstLibrary(t, a, b)
		if edits, _ := wordErrors(string(b), string(b)); edits != 0 {
			t.Fatalf("%q differs from itself by %d", b, edits)
		}
	})
}

// longTexts differ in every thousandth word.
func longTexts(words int) (reference, hypothesis string) {
	ref, hyp := make([]string, words), make([]string, words)
	for i := range ref {
		ref[i], hyp[i] = strconv.Itoa(i), strconv.Itoa(i)
		if i%1000 == 0 {
			hyp[i] = "wrong"
		}
	}
	return strings.Join(ref, " "), strings.Join(hyp, " ")
}

func TestDistanceInParts(t *testing.T) {
	reference, hypothesis := longTexts(5000)
	if edits := errorsIn(alignWithin(strings.Fields(reference), strings.Fields(hypothesis), 100_000)); edits != 5 {
		t.Errorf("%d edits, want 5", edits)
	}
}

func BenchmarkWordErrorsOfAnHour(b *testing.B) {
	reference, hypothesis := longTexts(10_000)
	for b.Loop() {
		wordErrors(reference, hypothesis)
	}
}
