package engines

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func (e target) vllmBench(t *testing.T) {
	const prompts = 12
	for dataset, flags := range map[string][]string{
		"sharegpt": {"--dataset-path", testenv.Data(t, "sharegpt/derived/sharegpt_v3_500.json"), "--seed", "7"},
		"custom":   {"--dataset-path", testenv.Data(t, "prompts/derived/custom_prompts.jsonl"), "--custom-output-len", "8"},
	} {
		t.Run(dataset, func(t *testing.T) {
			dir := t.TempDir()
			saving := func(name string) []string {
				return slices.Concat(flags, []string{
					"--model", testenv.TinyQwen(t), "--served-model-name", "tiny", "--dataset-name", dataset, "--num-prompts", strconv.Itoa(prompts),
					"--ignore-eos", "--temperature", "0", "--save-result", "--save-detailed", "--result-dir", dir, "--result-filename", name,
				})
			}
			recorded := e.record(t, func(url string) {
				if out, err := testenv.VLLMBench(t, append(saving("theirs.json"), "--base-url", url)...).CombinedOutput(); err != nil {
					t.Fatalf("vllm bench serve: %v\n%s", err, out)
				}
			})
			sent := e.countedAfterTrial(t, func() result { return e.send(t, append([]string{"bench"}, saving("ours.json")...)...) })

			// The client's first request only tests the engine.
			if theirs, ours := promptsAndCaps(recorded.exchanges[1:]), promptsAndCaps(sent.exchanges); len(ours) != prompts || !slices.Equal(theirs, ours) {
				t.Errorf("the client sent\n%.80q\nand bench\n%.80q", theirs, ours)
			}
			checkResultFile(t, readJSON(t, filepath.Join(dir, "theirs.json")), readJSON(t, filepath.Join(dir, "ours.json")))
		})
	}
}

// promptsAndCaps is sorted, since requests that are sent at once arrive in any order.
func promptsAndCaps(exchanges []*capture.Exchange) (all []string) {
	for _, x := range exchanges {
		fields := gjson.GetManyBytes(x.Request.Body, "max_tokens", "prompt")
		all = append(all, x.Request.Target+" "+fields[0].Raw+" "+fields[1].Str)
	}
	slices.Sort(all)
	return all
}

func checkResultFile(t *testing.T, theirs, ours gjson.Result) {
	t.Helper()
	for key, value := range theirs.Map() {
		if got := ours.Get(key); !got.Exists() || got.Type != value.Type {
			t.Errorf("%s is %.40q, and the client's %.40q", key, got.Raw, value.Raw)
		}
	}
	// The arrays are in the order of the dataset's sample, so they check that too.
	for _, key := range []string{
		"completed", "num_prompts", "total_input_tokens", "total_output_tokens", "input_lens", "output_lens",
		"model_id", "tokenizer_id", "request_rate", "endpoint_type",
	} {
		if got, want := ours.Get(key+"|@ugly").Raw, theirs.Get(key+"|@ugly").Raw; got != want || want == "" {
			t.Errorf("%s is %s, and the client's %s", key, got, want)
		}
	}
}

func readJSON(t *testing.T, path string) gjson.Result {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(data)
}
