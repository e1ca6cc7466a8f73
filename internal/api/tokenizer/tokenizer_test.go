package tokenizer

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func mustLoad(t testing.TB, name string) *Tokenizer {
	t.Helper()
	tok, err := Load(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

// edited returns a small tokenizer.json with raw JSON set at some paths.
func edited(t testing.TB, base string, edits ...string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + base + "/tokenizer.json")
	for i := 0; err == nil && i < len(edits); i += 2 {
		data, err = sjson.SetRawBytes(data, edits[i], []byte(edits[i+1]))
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The ids and texts are those that Python's tokenizers 0.23.3 gave.
func TestSmallTokenizers(t *testing.T) {
	for _, c := range []struct {
		model, text string
		ids         []int
		decoded     string
	}{
		{"bytelevel", "The engine's reply", []int{325, 361, 338, 68, 276, 392}, "The engine's reply"},
		{"bytelevel", "  cafe\u0301 12345\n\n", []int{220, 375, 356, 220, 319, 18, 19, 20, 198, 198}, "  café 12345\n\n"},
		{"bytelevel", "你好😀", []int{292, 293, 172, 253, 246, 222}, "你好😀"},
		{"bytelevel", "a<|end|> b</s>the<think>", []int{64, 401, 220, 65, 27, 14, 82, 29, 288, 402}, "a<|end|> b</s>the<think>"},
		{"sentencepiece", "The engine's reply", []int{306, 379, 311, 328, 402, 396, 316, 346, 303}, "The engine's reply"},
		{"sentencepiece", "  cafe\u0301 12345\n\n", []int{313, 306, 391, 284, 207, 132, 306, 372, 373, 271, 364}, "  cafe\u0301 12345\n\n"},
		{"sentencepiece", "你好😀", []int{363, 243, 162, 155, 131}, "你好😀"},
		{"sentencepiece", "a<|end|> b</s>the<think>", []int{306, 280, 63, 127, 328, 283, 127, 65, 306, 281, 2, 355, 63, 312, 318, 289, 65}, "a<|end|> b</s> the<think>"},
	} {
		tok := mustLoad(t, "testdata/"+c.model)
		if got := tok.Encode(c.text); !slices.Equal(got, c.ids) || tok.Count(c.text) != len(c.ids) {
			t.Errorf("%s encodes %q as %v, want %v", c.model, c.text, got, c.ids)
		}
		if got := tok.Decode(c.ids); got != c.decoded {
			t.Errorf("%s decodes %v as %q, want %q", c.model, c.ids, got, c.decoded)
		}
	}
}

func TestSpecialTokens(t *testing.T) {
	tok := mustLoad(t, "testdata/sentencepiece")
	if got, want := tok.before, []int{1}; !slices.Equal(got, want) || tok.SpecialCount() != 1 {
		t.Errorf("a prompt opens with %v and has %d special tokens, want %v and 1", got, tok.SpecialCount(), want)
	}
	for id, want := range map[int]bool{-1: true, 2: true, 300: false, tok.VocabSize(): true} {
		if tok.IsSpecial(id) != want {
			t.Errorf("IsSpecial(%d) is not %v", id, want)
		}
	}
}

func TestUnknownPartsAreRefused(t *testing.T) {
	for _, c := range []struct{ path, value, want string }{
		{"model.type", `"Unigram"`, `"Unigram" is not supported`},
		{"model.dropout", `0.1`, `"dropout" is not supported`},
		{"model.end_of_word_suffix", `"</w>"`, `"end_of_word_suffix" is not supported`},
		{"model.vocab.big", `99999999999`, `"big" has no id`},
		{"model.merges.0", `"no such"`, `merge 1, of "no" and "such"`},
		{"model", `null`, `no "model"`},
		{"normalizer", `{"type":"Precompiled"}`, `normalizer: the type "Precompiled"`},
		{"normalizer", strings.Repeat(`{"type":"Sequence","normalizers":[`, 9) + strings.Repeat("]}", 9), "nested"},
		{"normalizer", strings.Repeat("[", 20000) + strings.Repeat("]", 20000), "max depth"},
		{"pre_tokenizer.pretokenizers.0.type", `"Whitespace"`, `pre_tokenizer: the type "Whitespace"`},
		{"pre_tokenizer.pretokenizers.0.behavior", `"Shuffled"`, `"Shuffled" is not supported`},
		{"pre_tokenizer.pretokenizers.0.pattern.Regex", `"(a"`, "pattern is not supported"},
		{"pre_tokenizer.pretokenizers.0.pattern.Regex", `"[\\p{L}&&[^a]]"`, "intersects"},
		{"pre_tokenizer.pretokenizers.2", `{"type":"Digits"}`, "after ByteLevel"},
		{"post_processor", `{"type":"Other"}`, `post_processor: the type "Other"`},
		{"decoder.type", `"WordPiece"`, `decoder: the type "WordPiece"`},
	} {
		if _, err := parse(edited(t, "bytelevel", c.path, c.value)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s = %.40s: got %v, want %q", c.path, c.value, err, c.want)
		}
	}
}

func TestConcurrentCallsAgree(t *testing.T) {
	tok, texts := mustLoad(t, "testdata/bytelevel"), randomTexts(200)
	want := make([][]int, len(texts))
	for i, text := range texts {
		want[i] = tok.Encode(text)
	}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for _, i := range rand.Perm(len(texts)) {
				if got := tok.Encode(texts[i]); !slices.Equal(got, want[i]) {
					t.Errorf("%q gave %v, then %v", texts[i], want[i], got)
				}
			}
		})
	}
	wg.Wait()
}

func FuzzEncode(f *testing.F) {
	for _, text := range variedTexts {
		f.Add(text)
	}
	bytelevel, err := parse(edited(f, "bytelevel", "normalizer", "null"))
	if err != nil {
		f.Fatal(err)
	}
	normalizing, pieces := mustLoad(f, "testdata/bytelevel"), mustLoad(f, "testdata/sentencepiece")
	f.Fuzz(func(t *testing.T, text string) {
		valid := strings.ToValidUTF8(text, "\uFFFD")
		if got := bytelevel.Decode(bytelevel.Encode(text)); got != valid {
			t.Errorf("%q came back as %q", valid, got)
		}
		if got := pieces.Decode(pieces.Encode(text)); got != valid && !strings.ContainsAny(text, "<"+spaceMark) {
			t.Errorf("%q came back as %q", valid, got)
		}
		if once := normalizing.normalize(valid); normalizing.normalize(once) != once {
			t.Errorf("%+q is not normal after one pass", valid)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, variant := range variants {
		f.Add(edited(f, variant[0], append(variant[1:], "model.merges", "[]", "model.vocab", `{"a":0,"▁":1,"<unk>":2}`)...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tok, err := parse(data)
		if err != nil {
			return
		}
		ids := tok.Encode(" a b<s>é 12\n")
		if slices.ContainsFunc(ids, func(id int) bool { return id < 0 || id >= tok.VocabSize() }) {
			t.Errorf("%v has an id outside the vocabulary", ids)
		}
		tok.Decode(ids)
	})
}

// BenchmarkEncode has a megabyte of prose, then inputs that would take a
// careless encoder quadratic time.
func BenchmarkEncode(b *testing.B) {
	prose, err := os.ReadFile(testenv.Data(b, "sharegpt/derived/sharegpt_v3_500.json"))
	if err != nil {
		b.Fatal(err)
	}
	for _, model := range realModels {
		tok := mustLoad(b, testenv.Tokenizer(b, model))
		for _, c := range [][2]string{{"prose", string(prose[:1<<20])}, {"word", "ab"}, {"spaces", " "}, {"marks", "\u0301\u0316"}, {"brackets", "<"}} {
			text := strings.Repeat(c[1], 1<<20/len(c[1]))
			b.Run(model+"/"+c[0], func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					tok.Count(text)
				}
			})
		}
	}
}
