package workload

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay/trace"
)

var absent = math.NaN()

func check(t *testing.T, tr *trace.Trace, want map[string]float64) {
	t.Helper()
	d, err := Describe(t.Context(), tr)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := render.JSON(&out, d.Object()); err != nil {
		t.Fatal(err)
	}
	for key, value := range want {
		got := gjson.Get(out.String(), key)
		if math.IsNaN(value) && got.Raw == "null" {
			continue
		}
		if got.Type != gjson.Number || !(math.Abs(got.Num-value) < 1e-5) {
			t.Errorf("%s is %s, want %v", key, got.Raw, value)
		}
	}
}

func open(t *testing.T, source string, o trace.Options) *trace.Trace {
	t.Helper()
	tr, err := trace.Open(t.Context(), []string{source}, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tr.Close() })
	return tr
}

func TestFiguresOfKnownRequests(t *testing.T) {
	var list []trace.Request
	for i, parent := range []string{"", "", "0", "0", "2"} {
		list = append(list, trace.Request{
			ID: fmt.Sprint(i), At: []time.Duration{0, 1, 4, 5, 8}[i] * time.Second, Target: "/", Parent: parent,
			Input: capture.Count{Tokens: 10 * (i + 1), Source: capture.FromEngine},
		})
	}
	list[1].Input.Source, list[1].HangUp = capture.Estimated, time.Second
	tr, err := trace.Of(list)
	if err != nil {
		t.Fatal(err)
	}
	check(t, tr, map[string]float64{
		"requests": 5, "span": 8, "request_rate": 0.5, "burstiness": 4, "hang_ups": 1,
		"total_input_tokens": 150, "median_input_tokens": 30, "p90_input_tokens": 46, "estimated_inputs": 1,
		"total_output_tokens": absent, "max_output_tokens": absent, "cached_share": absent,
		"conversations": 2, "max_turns": 4, "mean_turns": 2.5,
	})
}

func TestBurstinessMeansWhatTheFlagDoes(t *testing.T) {
	paced := func(rate, burstiness float64) *trace.Trace {
		o := trace.Options{Stdin: strings.NewReader(`{"prompt":"a"}`), NumPrompts: 20000, Rate: rate, Burstiness: burstiness}
		return open(t, "-", o)
	}
	d, err := Describe(t.Context(), paced(7, 0.4))
	if err != nil {
		t.Fatal(err)
	}
	if got := d.burstiness(); !(got > 0.37 && got < 0.43) {
		t.Errorf("got %v, want about 0.4", got)
	}
	check(t, paced(7, math.Inf(1)), map[string]float64{"request_rate": 7, "burstiness": absent, "repeats": 19999, "cached_share": 0.99995})
	check(t, paced(0, 0), map[string]float64{"request_rate": absent, "burstiness": absent, "span": 0})
}

// The totals are the publishers' files summed in Python. The percentiles are
// NumPy's, and the cached shares come from a trie of the hash ids.
func TestPublicTraces(t *testing.T) {
	const mooncake = "traces/mooncake/conversation_trace.jsonl"
	for _, c := range []struct {
		file    string
		options trace.Options
		want    map[string]float64
	}{
		{mooncake, trace.Options{}, map[string]float64{
			"requests": 12031, "span": 3536.999, "request_rate": 3.401188, "burstiness": 0.108654, "cached_share": 0.373624,
			"total_input_tokens": 144793823, "median_input_tokens": 6909, "p99_input_tokens": 85400.4, "max_input_tokens": 126195,
			"total_output_tokens": 4122048, "p90_output_tokens": 597,
		}},
		{mooncake, trace.Options{Busiest: 10 * time.Minute}, map[string]float64{"requests": 2263}},
		{mooncake, trace.Options{MaxInputLen: 2000}, map[string]float64{"requests": 12031, "total_input_tokens": 21809045}},
		{"traces/bailian/qwen_traceA_subsample_head37.jsonl", trace.Options{}, map[string]float64{
			"requests": 37, "span": 43.867, "total_input_tokens": 47406, "total_output_tokens": 12765, "cached_share": 0.165591, "conversations": 37,
		}},
		{"traces/azure/AzureLLMInferenceTrace_code.csv", trace.Options{}, map[string]float64{
			"requests": 8819, "span": 3435.948056, "total_input_tokens": 18059974, "total_output_tokens": 245896, "cached_share": 0,
		}},
		{"traces/burstgpt/BurstGPT_1_head5.csv", trace.Options{}, map[string]float64{
			"requests": 5, "span": 209, "total_input_tokens": 3521, "total_output_tokens": 1386,
		}},
		{"prompts/mt_bench_question.jsonl", trace.Options{EveryTurn: true}, map[string]float64{"requests": 160, "conversations": 80, "median_turns": 2}},
		{"asr/LibriSpeech", trace.Options{}, map[string]float64{"requests": 4, "audio_seconds": 21.21, "total_input_tokens": absent}},
	} {
		t.Run(c.file, func(t *testing.T) { check(t, open(t, testenv.Data(t, c.file), c.options), c.want) })
	}
}

// The totals are those of Hugging Face's tokenizers on each first human turn and
// its reply.
func TestShareGPTInRealTokens(t *testing.T) {
	tr := open(t, testenv.Data(t, "sharegpt/derived/sharegpt_v3_500.json"), trace.Options{Tokenizer: testenv.Tokenizer(t, "qwen3")})
	check(t, tr, map[string]float64{"requests": 497, "total_input_tokens": 86005, "total_output_tokens": 153154, "estimated_inputs": 0})
}
