package shape

import (
	"bytes"
	"testing"

	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestAppend(t *testing.T) {
	long, short, other := plain.Append(nil, 1, 512), plain.Append(nil, 1, 100), plain.Append(nil, 2, 512)
	if n := len(bytes.Fields(long)); n != 512 || !bytes.HasPrefix(long, short) || sharedPrefix(string(long), string(other)) > 10 {
		t.Errorf("%d words: %.60s, %.60s and %.60s", n, long, short, other)
	}
}

func load(t testing.TB, dir string) *tokenizer.Tokenizer {
	t.Helper()
	tok, err := tokenizer.Load(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func TestTextHasExactlyItsTokens(t *testing.T) {
	for _, model := range []string{"llama2", "llama3", "gpt2"} {
		t.Run(model, func(t *testing.T) {
			tok := load(t, testenv.Tokenizer(t, model))
			f := NewFiller(tok.Count)
			var text []byte
			for seed := range uint64(10) {
				text = f.Append(text, seed, 512)
			}
			if got := tok.Count(string(text)); got != 5120 || len(f.words) != len(vocabulary) {
				t.Errorf("got %d tokens from %d of %d words", got, len(f.words), len(vocabulary))
			}
		})
	}
}

func TestWordsOfSeveralTokensAreLeftOut(t *testing.T) {
	// This tokenizer needs a token more for each e.
	count := func(text string) int { return len(bytes.Fields([]byte(text))) + bytes.Count([]byte(text), []byte("e")) }
	if got := count(string(NewFiller(count).Append(nil, 1, 300))); got != 300 {
		t.Errorf("got %d tokens", got)
	}
}

func BenchmarkAppend(b *testing.B) {
	var text []byte
	for seed := uint64(0); b.Loop(); seed++ {
		text = plain.Append(text[:0], seed, 512)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/512, "ns/token")
}
