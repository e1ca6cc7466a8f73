package datasets

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// totals are of all rows, usable or not. Those expected here were computed from
// the files with Python's standard library, sox and flac.
type totals struct {
	Kind                    string
	Rows, Skipped           int
	Turns, Bytes, Images    int
	Input, Output, HashIDs  int
	Span                    time.Duration
	AudioMS, WithTranscript int
}

func clipsOf(n, ms int) totals { return totals{Kind: "clips", Rows: n, AudioMS: ms} }

func transcribed(kind string, n, ms int) totals {
	return totals{Kind: kind, Rows: n, AudioMS: ms, WithTranscript: n}
}

var published = map[string]totals{
	"sharegpt/derived/sharegpt_v3_500.json":                 {Kind: "sharegpt", Rows: 500, Skipped: 3, Turns: 3889, Bytes: 3222452},
	"sharegpt/derived/sharegpt_v3_100.jsonl":                {Kind: "sharegpt", Rows: 100, Skipped: 1, Turns: 759, Bytes: 666160},
	"sharegpt/ShareGPT_V3_filtered_500.json":                {Kind: "sharegpt", Rows: 500, Turns: 500, Bytes: 175749},
	"sharegpt/chat_tiny.json":                               {Kind: "sharegpt", Rows: 1, Turns: 5, Bytes: 104},
	"sharegpt/llamafactory/glaive_toolcall_en_head100.json": {Kind: "sharegpt", Rows: 100, Turns: 690, Bytes: 186872},
	"sharegpt/llamafactory/mllm_demo.json":                  {Kind: "sharegpt", Rows: 6, Turns: 24, Bytes: 1162, Images: 8},
	"sharegpt/llava/llava_style.jsonl":                      {Kind: "sharegpt", Rows: 22, Turns: 72, Bytes: 3526, Images: 22},

	"traces/mooncake/conversation_trace.jsonl":          {Kind: "mooncake", Rows: 12031, Input: 144793823, Output: 4122048, HashIDs: 288500, Span: 3536999 * time.Millisecond},
	"traces/bailian/qwen_traceA_subsample_head37.jsonl": {Kind: "bailian", Rows: 37, Input: 47406, Output: 12765, HashIDs: 2979, Span: (44073 - 206) * time.Millisecond},
	"traces/azure/AzureLLMInferenceTrace_code.csv":      {Kind: "azure", Rows: 8819, Input: 18059974, Output: 245896, Span: 3435948056 * time.Microsecond},
	"traces/burstgpt/BurstGPT_1_head5.csv":              {Kind: "burstgpt", Rows: 5, Input: 3521, Output: 1386, Span: (214 - 5) * time.Second},

	"prompts/mt_bench_question.jsonl":      {Kind: "mt-bench", Rows: 80, Turns: 160, Bytes: 32399},
	"prompts/gsm8k_test_head200.jsonl":     {Kind: "custom", Rows: 200, Turns: 200, Bytes: 48512},
	"prompts/openai_batch_input.jsonl":     {Kind: "openai-batch", Rows: 10},
	"prompts/alpaca_style_identity.json":   {Kind: "alpaca", Rows: 91, Turns: 182, Bytes: 2326 + 11971},
	"prompts/derived/custom_prompts.jsonl": {Kind: "custom", Rows: 80, Turns: 80, Bytes: 24005},

	"asr/LibriSpeech":                       transcribed("librispeech", 4, 21210),
	"asr/commonvoice/tw/test.tsv":           transcribed("common-voice", 20, 100404),
	"asr/commonvoice/tw/clips":              clipsOf(20, 100404),
	"asr/audiofolder":                       transcribed("audiofolder", 2, 1416),
	"asr/derived/audiofolder":               transcribed("audiofolder", 4, 21210),
	"asr/derived/nemo/manifest.json":        transcribed("nemo", 4, 21210),
	"asr/derived/formats":                   clipsOf(6, 6*3275),
	"asr/ami/ES2011a.Headset-0-40s-46s.wav": clipsOf(1, 6000),

	"asr/formats/listinfo.wav":                              clipsOf(1, 2000),
	"asr/formats/listChunkInHeader.wav":                     clipsOf(1, 347),
	"asr/formats/bwf.wav":                                   clipsOf(1, 165),
	"asr/formats/padded24b.wav":                             clipsOf(1, 84),
	"asr/formats/test-44100Hz-2ch-32bit-float-le.wav":       clipsOf(1, 10),
	"asr/formats/test-48000Hz-2ch-64bit-float-le-wavex.wav": clipsOf(1, 10),
	"asr/formats/test-44100Hz-le-1ch-4bytes.wav":            clipsOf(1, 100),
	"asr/formats/test_audio_48000.opus":                     clipsOf(1, 1000),
	"asr/formats/test_audio_16000.mp3":                      clipsOf(1, 2556),
	"asr/formats/test_audio_44100.mp3":                      clipsOf(1, 2508),
	"asr/formats/test_audio_vorbis.ogg":                     clipsOf(1, 779),
	"asr/formats/test_audio_opus.opus":                      clipsOf(1, 2600),

	"made/ami-like.parquet":          transcribed("speech", 12, 41856),
	"made/librispeech-like.parquet":  transcribed("speech", 8, 21276),
	"made/vision-arena-like.parquet": {Kind: "vision-arena", Rows: 6, Turns: 9, Bytes: 171, Images: 6},
	"made/onevision-like.parquet":    {Kind: "sharegpt", Rows: 5, Turns: 12, Bytes: 197, Images: 4},
}

var refusals = map[string]string{
	"asr/commonvoice/tw/dev.tsv":                  "has no rows",
	"asr/commonvoice/tw/clip_durations.tsv":       "not a known kind of dataset",
	"asr/commonvoice/en-tsv-only/validated.tsv":   "no usable row (audio file not found: 250)",
	"asr/commonvoice/en-tsv-only/old_columns.tsv": "no usable row (audio file not found: 5)",
	"asr/nemo/fleurs_hy_manifest.json":            "no usable row (audio file not found: 1)",
}

func TestPublishedTotals(t *testing.T) {
	for name, want := range published {
		t.Run(name, func(t *testing.T) {
			d := open(t, testenv.Data(t, name), Options{})
			ix, err := d.Index()
			check(t, err)
			got := totals{Kind: d.Kind(), Rows: len(all(t, d))}
			for _, n := range d.Skipped() {
				got.Rows, got.Skipped = got.Rows+n, got.Skipped+n
			}
			var sound time.Duration
			for i := range ix.Len() {
				s, err := ix.Sample(i)
				check(t, err)
				got.Turns += ix.Turns(i)
				for _, turn := range s.Turns {
					got.Bytes, got.Images = got.Bytes+len(turn.Text), got.Images+len(turn.Images)
				}
				got.Input, got.Output, got.HashIDs, got.Span = got.Input+s.InputTokens, got.Output+s.OutputTokens, got.HashIDs+len(s.HashIDs), s.At
				if s.Audio != nil {
					sound += s.Audio.Duration
					got.WithTranscript += min(len(s.Audio.Transcript), 1)
				}
			}
			got.AudioMS = int(sound.Round(time.Millisecond).Milliseconds())
			equal(t, got, want)
		})
	}
}

func TestPublishedRefusals(t *testing.T) {
	for name, want := range refusals {
		failsWith(t, readError(t, testenv.Data(t, name), Options{}), want)
	}
}

// An image is no dataset, but each must be taken when a row names it.
func TestEveryPublishedFileIsCovered(t *testing.T) {
	root := testenv.Data(t, ".")
	covered := func(name string) bool {
		for ; name != "."; name = path.Dir(name) {
			if published[name].Kind != "" || refusals[name] != "" {
				return true
			}
		}
		return false
	}
	check(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch file := filepath.Join(root, name); {
		// These hold engines and their replies, and layouts that we do not claim to read.
		case name == "engine" || name == "agents" || name == "forms":
			return fs.SkipDir
		case err != nil || entry.IsDir() || entry.Name() == "README.md" || covered(name):
		case imageName.MatchString(name) && errors.Is(readError(t, file, Options{}), errUnknownKind):
			equal(t, len(all(t, open(t, writeRows(t, "prompt,image\nWhat?,"+file), Options{}))[0].Turns[0].Images), 1)
		default:
			t.Errorf("%s is neither read nor refused by these tests", name)
		}
		return err
	}))
}
