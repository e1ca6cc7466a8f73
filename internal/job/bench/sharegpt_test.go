package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func shareGPTOptions(path, tokenizer string, count int, seed uint32) Options {
	o := options(Data{Dataset: ShareGPT, Path: path}, count)
	o.Tokenizer, o.Seed = tokenizer, seed
	return o
}

// lengths returns the prompt's tokens and the cap of each request.
func lengths(t *testing.T, b *Benchmark) (list [][2]int) {
	for _, r := range requests(t, b) {
		list = append(list, [2]int{r.Input.Tokens, int(r.body.Get("max_tokens").Int())})
	}
	return list
}

// The values are CPython's, after random.seed(0).
func TestPyRandom(t *testing.T) {
	digits := []byte("0123456789")
	if shuffle(digits, 0); string(digits) != "7815342096" {
		t.Errorf("shuffle gives %s", digits)
	}
	random := newPyRandom(0)
	for i, want := range "bbabc" {
		if got := rune("abc"[random.below(3)]); got != want {
			t.Errorf("choice %d is %c, want %c", i, got, want)
		}
	}
}

// The totals are those of vLLM's rules in Python, with its random and tokenizers.
func TestShareGPTTotalsAreVLLMs(t *testing.T) {
	for _, c := range []struct {
		model string
		count int
		seed  uint32
		want  [2]int
	}{
		{"qwen3", 100, 0, [2]int{22_232, 20_584}},
		{"qwen3", 10_000, 0, [2]int{2_180_733, 2_115_615}},
		// Llama 2 adds a BOS, which counts in the prompt and in the reply.
		{"llama2", 700, 4_000_000_000, [2]int{175_276, 168_482}},
	} {
		var got [2]int
		o := shareGPTOptions(testenv.Data(t, "sharegpt/derived/sharegpt_v3_500.json"), testenv.Tokenizer(t, c.model), c.count, c.seed)
		for _, l := range lengths(t, prepare(t, nil, o)) {
			got[0], got[1] = got[0]+l[0], got[1]+l[1]
		}
		if got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestShareGPTFilter(t *testing.T) {
	// The small tokenizer merges no "~", so each is a token.
	var rows []string
	for _, l := range [][]int{{3, 9}, {4, 4}, {9, 3}, {1024, 1024}, {1025, 4}, {1024, 1025}, {9}, {5, 2000, 3000}} {
		var turns []string
		for i, n := range l {
			turns = append(turns, fmt.Sprintf(`{"from":%q,"value":%q}`, []string{"gpt", "human"}[i%2], strings.Repeat("~", n)))
		}
		rows = append(rows, `{"conversations":[`+strings.Join(turns, ",")+"]}")
	}
	rows = append(rows, `{"image":"gone.png","conversations":[{"from":"human","value":"~~~~"},{"from":"gpt","value":"~~~~"}]}`)
	o := shareGPTOptions(write(t, "chats.json", "["+strings.Join(rows, ",")+"]"), smallTokenizer, 100, 0)
	o.NoShuffle, o.NoOversample = true, true
	notes := listen(&o)
	if got, want := lengths(t, prepare(t, nil, o)), [][2]int{{4, 4}, {1024, 1024}, {5, 2000}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	wantNotes(t, notes.String(), "a prompt over 1,024 tokens: 1", "a prompt under 4 tokens: 1", "a reply under 4 tokens: 1",
		"fewer than two turns: 1", "over 2,048 tokens in all: 1", "image file not found: 1", "the 3 usable rows")

	o.Data.OutputLen = 2
	if got, want := lengths(t, prepare(t, nil, o)), [][2]int{{4, 2}, {9, 2}, {1024, 2}, {1024, 2}, {5, 2}}; !slices.Equal(got, want) {
		t.Errorf("with a fixed length: got %v, want %v", got, want)
	}
	o.Data.OutputLen = 2045
	if _, err := newBenchmark(t.Context(), nil, o); err == nil || !strings.Contains(err.Error(), "no row that makes a request") {
		t.Errorf("with nothing usable: got %v", err)
	}
}
