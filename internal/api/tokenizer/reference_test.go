package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

var realModels = []string{"llama2", "llama3", "qwen3", "gemma3", "deepseek_v3", "gpt2"}

var variedTexts = []string{
	"Hello, world! It's 2024 and WE'LL pay $1,234,567.89, won't we?",
	"", " ", "\n", "  leading and trailing  ", "tabs\t\tand\r\nline ends \n \n\n  x\u00a0\u3000y\u0085z\x1c\x00",
	"func main() {\n\tif x := f(a[0]); x != nil {\n\t\treturn // done\n\t}\n}\n",
	"<ul>\n  <li>one</li> </ul> <table><tr><td>",
	"你好，世界。今日はカタカナ・ひらがな１２３です。한국어 \u1112\u1161\u11ab",
	"Привет, мир! Γειά σου. مرحبا ١٢٣٤ שלום नमस्ते สวัสดี ½ Ⅻ ﬁ Å 'ſ 'K",
	"👩‍👩‍👧 🇩🇪 ☺️ \U0001FAE9 \U000105C0 \U0002EBF0 \U0010FFFF \uFFFD\uFEFF",
	"e\u0301 a\u0301\u0316 a\u0301\u07fd \U00011935\U00011930 \u0958 \u0b47\u0b3e o" + strings.Repeat("\u0316\u0301", 40),
	"<s> a </s><unk>b<|endoftext|> <|im_start|>user<|eot_id|><bos><start_of_turn> <think><｜User｜><｜end▁of▁sentence｜>",
	"<|start|>x <|end|>  the<think>the <think> cold ▁ ▁▁the",
	strings.Repeat("a", 700), strings.Repeat(" ", 300) + "x", strings.Repeat("=-", 200), strings.Repeat("9", 100),
}

// randomTexts mixes slices of variedTexts with characters from every plane in use.
func randomTexts(n int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, n)
	for i := range texts {
		var text []rune
		for range random.IntN(20) {
			switch source := []rune(variedTexts[random.IntN(len(variedTexts))]); random.IntN(5) {
			case 0:
				text = append(text, random.Int32N(0x3400))
			case 1:
				text = append(text, random.Int32N(0x33500))
			default:
				start := random.IntN(len(source) + 1)
				text = append(text, source[start:min(start+random.IntN(16), len(source))]...)
			}
		}
		texts[i] = string(text)
	}
	return texts
}

func askPython(t *testing.T, job string, question, answer any) {
	t.Helper()
	input, err := json.Marshal(question)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "testdata/reference.py", job)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.Output()
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(output, answer); err != nil {
		t.Fatal(err)
	}
}

// compareWithPython checks encoding, and the decoding of random ids below limit.
func compareWithPython(t *testing.T, files, texts []string, limit int) {
	random := rand.New(rand.NewPCG(3, 4))
	sequences := make([][]int, 300)
	for i := range sequences {
		// Low ids are bytes, which make broken characters.
		sequences[i] = []int{}
		for range random.IntN(12) {
			sequences[i] = append(sequences[i], random.IntN([]int{500, limit}[random.IntN(2)]))
		}
	}
	var answers []struct {
		IDs     [][]int
		Prompt  []int
		Decoded []string
		Size    int
	}
	askPython(t, "tokenize", map[string]any{"files": files, "texts": texts, "ids": sequences}, &answers)
	for i, file := range files {
		tok, want, failures := mustLoad(t, file), answers[i], 0
		fail := func(format string, args ...any) {
			if failures++; failures <= 3 {
				t.Errorf("%s: %s", filepath.Base(file), fmt.Sprintf(format, args...))
			}
		}
		for j, text := range texts {
			if got := tok.Encode(text); !slices.Equal(got, want.IDs[j]) {
				fail("%+.300q\n got %v\nwant %v", text, got, want.IDs[j])
			}
		}
		for j, ids := range sequences {
			if got := tok.Decode(ids); got != want.Decoded[j] {
				fail("%v\n got %+q\nwant %+q", ids, got, want.Decoded[j])
			}
		}
		if got := slices.Concat(tok.before, tok.Encode(texts[0]), tok.after); !slices.Equal(got, want.Prompt) {
			fail("the prompt is %v, want %v", got, want.Prompt)
		}
		if tok.VocabSize() != want.Size {
			fail("the size is %d, want %d", tok.VocabSize(), want.Size)
		}
	}
}

func TestRealModelsEqualReference(t *testing.T) {
	texts := slices.Concat(variedTexts, randomTexts(1000))
	if os.Getenv("TOKENTAPE_TEST_EVERY_RUNE") != "" {
		for r := range rune(0x33500) {
			texts = append(texts, fmt.Sprintf("a%c1%[1]c!%[1]c %[1]c\u0301\u0316%[1]c", r))
		}
	}
	for _, model := range realModels {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			compareWithPython(t, []string{filepath.Join(testenv.Tokenizer(t, model), "tokenizer.json")}, texts, 130_000)
		})
	}
}

func splitVariant(behavior string, invert bool) []string {
	split := fmt.Sprintf(`{"type":"Split","pattern":{"Regex":"[ eo]|^t"},"behavior":%q,"invert":%v}`, behavior, invert)
	return []string{"bytelevel", "pre_tokenizer.pretokenizers.0", split}
}

func metaspaceVariant(scheme string, split bool) []string {
	step := fmt.Sprintf(`{"type":"Metaspace","replacement":"▁","prepend_scheme":%q,"split":%v}`, scheme, split)
	return []string{"sentencepiece", "normalizer", "null", "pre_tokenizer", step, "decoder", step}
}

// variants holds a small tokenizer's name and edits to it, for each option that
// the real models above leave out.
var variants = [][]string{
	{"bytelevel"},
	{"sentencepiece"},
	splitVariant("Removed", false), splitVariant("Removed", true), splitVariant("Contiguous", false), splitVariant("Contiguous", true),
	splitVariant("MergedWithPrevious", false), splitVariant("MergedWithPrevious", true),
	splitVariant("MergedWithNext", false), splitVariant("MergedWithNext", true),
	metaspaceVariant("always", true), metaspaceVariant("first", false), metaspaceVariant("never", true),
	{"bytelevel", "pre_tokenizer.pretokenizers.0", `{"type":"Digits","individual_digits":true}`},
	{"bytelevel", "pre_tokenizer.pretokenizers.0", `{"type":"Digits","individual_digits":false}`},
	{"bytelevel", "pre_tokenizer", `{"type":"ByteLevel","add_prefix_space":true,"trim_offsets":true}`},
	{"bytelevel", "normalizer.type", `"NFKC"`, "decoder", "null"},
	{"bytelevel", "normalizer", `{"type":"Replace","pattern":{"Regex":" {2,}"},"content":" "}`},
	{"bytelevel", "added_tokens.1.lstrip", "true", "added_tokens.1.rstrip", "true", "added_tokens.2.single_word", "true"},
	{"bytelevel", "post_processor", `{"type":"RobertaProcessing","sep":["<|end|>",401],"cls":["<|start|>",400],"trim_offsets":true,"add_prefix_space":false}`},
	{"sentencepiece", "model.byte_fallback", "false"},
	{"sentencepiece", "model.byte_fallback", "false", "model.fuse_unk", "false"},
	{"sentencepiece", "model.byte_fallback", "false", "model.unk_token", "null", "model.ignore_merges", "true"},
	{"sentencepiece", "added_tokens.2.normalized", "true"},
	{"sentencepiece", "post_processor.single.2", `{"SpecialToken":{"id":"<s>","type_id":0}}`},
}

func TestOtherComponentsEqualReference(t *testing.T) {
	t.Parallel()
	var files []string
	for i, variant := range variants {
		files = append(files, filepath.Join(t.TempDir(), fmt.Sprintf("variant%d.json", i)))
		if err := os.WriteFile(files[i], edited(t, variant[0], variant[1:]...), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	compareWithPython(t, files, slices.Concat(variedTexts, randomTexts(150)), 440)
}
