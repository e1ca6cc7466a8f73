package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

// A benchRig runs command lines of vLLM and fib against a local Hub and an
// engine that keeps what it is sent.
type benchRig struct {
	*testing.T
	hub       *hubtest.Hub
	dir, port string

	mu   sync.Mutex
	sent []string
}

var pooledReplies = map[string]string{
	"/v1/rerank":     `{"results":[{"index":0,"relevance_score":0.5}],"usage":{"total_tokens":7}}`,
	"/v1/embeddings": `{"data":[{"index":0,"embedding":[0.5]}],"usage":{"prompt_tokens":7,"total_tokens":7}}`,
}

func newBenchRig(t *testing.T) *benchRig {
	t.Parallel()
	r := &benchRig{T: t, hub: hubtest.New(t), dir: t.TempDir()}
	small := hubtest.Repo{Files: map[string][]byte{"tokenizer.json": r.fixture("internal/api/tokenizer/testdata/bytelevel/tokenizer.json")}}
	r.hub.AddModel("M", small)
	r.hub.AddModel("openai/whisper-large-v3-turbo", small)
	simulated := sim.New(sim.Options{})
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/v1/audio/transcriptions" {
			r.transcribe(w, req)
			return
		}
		body, _ := io.ReadAll(req.Body)
		if req.Method == http.MethodPost {
			r.keep(req.URL.Path + " " + string(body))
		}
		if reply, ok := pooledReplies[req.URL.Path]; ok {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, reply)
			return
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		simulated.ServeHTTP(w, req)
	}))
	t.Cleanup(engine.Close)
	r.port = engine.URL[strings.LastIndex(engine.URL, ":")+1:]
	return r
}

// trialRequest matches the request that tries the fields before a run.
var trialRequest = regexp.MustCompile(`Reply with only the word OK|Count from 1 to|max_completion_tokens:\[16\]`)

func (r *benchRig) keep(request string) {
	if trialRequest.MatchString(request) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, request)
}

func shortHash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data))[:12] }

// transcribe answers in one piece, and misses a word of the third clip.
func (r *benchRig) transcribe(w http.ResponseWriter, req *http.Request) {
	file, _, err := req.FormFile("file")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	clip, _ := io.ReadAll(file)
	r.keep(fmt.Sprint(shortHash(clip), " ", req.MultipartForm.Value))
	heard := map[string]string{"6e4a54349b8e": "Yeah.", "b4e134ad416d": "Okay, let's start!", "50cf070523d8": "The remote is big."}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]string{"text": heard[shortHash(clip)]})
}

func (r *benchRig) fixture(path string) []byte {
	data, err := os.ReadFile(filepath.Join(testenv.Root(), path))
	if err != nil {
		r.Fatal(err)
	}
	return data
}

func (r *benchRig) write(name, content string) {
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600); err != nil {
		r.Fatal(err)
	}
}

var dataURL = regexp.MustCompile(`base64,[^"]+`)

// run returns what a command printed, and how often the engine got each
// request. PORT stands for the engine's port, and a hash for an image's bytes.
func (r *benchRig) run(line string) (output string, sent map[string]int) {
	r.Helper()
	words := strings.Fields(strings.NewReplacer("PORT", r.port, `"`, "").Replace(line))
	cmd := exec.CommandContext(r.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = r.dir, slices.Concat(os.Environ(), r.hub.Env(), []string{"OPENAI_API_KEY=", "GORACE=atexit_sleep_ms=0"})
	printed, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%v\n%s", err, printed)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	sent = map[string]int{}
	for _, request := range r.sent {
		sent[dataURL.ReplaceAllStringFunc(request, func(text string) string {
			image, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, "base64,"))
			return shortHash(image)
		})]++
	}
	r.sent = nil
	return string(printed), sent
}

func (r *benchRig) printed(output string, patterns ...string) {
	r.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)` + pattern).MatchString(output) {
			r.Errorf("no match for %s in:\n%s", pattern, output)
		}
	}
}

func (r *benchRig) got(sent map[string]int, total, distinct int, among ...string) {
	r.Helper()
	for _, n := range sent {
		total -= n
	}
	if total != 0 || len(sent) != distinct || slices.ContainsFunc(among, func(request string) bool { return sent[request] == 0 }) {
		r.Errorf("%d requests are missing, or the engine did not get %d kinds, among them\n%s\nIt got\n%s",
			total, distinct, strings.Join(among, "\n"), strings.Join(slices.Sorted(maps.Keys(sent)), "\n"))
	}
}

func TestBenchSpeech(t *testing.T) {
	r := newBenchRig(t)
	r.hub.AddDataset("edinburghcstr/ami", hubtest.Repo{Parquet: map[string][][]byte{
		"ihm/test": {r.fixture("datasets/testdata/ami-like.parquet")}, "ihm/train": {nil}, "sdm/test": {nil},
	}})
	const command = "tokentape bench --backend openai-audio --model openai/whisper-large-v3-turbo --base-url http://localhost:PORT --endpoint /v1/audio/transcriptions --tokenizer openai/whisper-large-v3-turbo --audio-dataset-name edinburghcstr/ami --audio-dataset-config ihm --audio-dataset-split test --audio-language en --audio-duration-limit 29.5 --audio-max-samples 500 --num-of-req 500"
	const fields = " map[language:[en] max_completion_tokens:[1024] model:[openai/whisper-large-v3-turbo] stream:[True] stream_continuous_usage_stats:[True] stream_include_usage:[True]]"

	// The first three clips have nine words and 56,606 samples at 16 kHz.
	output, sent := r.run(command + " --audio-max-samples 3 --no-oversample --json out.json")
	r.got(sent, 3, 3)
	r.printed(output, `^Word error rate \(%\): +11.11`, `^Total audio duration \(s\): +3.54`, `^Input token throughput \(tok/s\): +n/a`)
	result, _ := os.ReadFile(filepath.Join(r.dir, "out.json"))
	if heard := gjson.GetBytes(result, "rtfx").Num * gjson.GetBytes(result, "duration").Num; math.Abs(heard-56606.0/16000) > 1e-4 {
		t.Errorf("RTFx times the duration is %v", heard)
	}
	if sent := r.hub.Sent(); sent > 300_000 {
		t.Errorf("%d bytes were downloaded for one small row group", sent)
	}

	output, sent = r.run(command)
	r.got(sent, 500, 11, "6e4a54349b8e"+fields, "a8343f224767"+fields)
	r.printed(output, `^Successful requests: +500 `, `a clip over 29.5 s: 1`, `489 of the 500 requests repeat`,
		`^Mean TPOT \(ms\): +n/a`, `^Mean ITL \(ms\): +n/a`, `^Mean E2EL \(ms\): +\d`, `^RTFx .*: +\d`)
}

func TestBenchCustom(t *testing.T) {
	r := newBenchRig(t)
	r.write("data.jsonl", "{\"prompt\": \"What is the weather?\"}\n{\"prompt\": \"Say hello.\"}\n")
	output, sent := r.run("tokentape bench --port PORT --save-result --save-detailed --backend vllm --model M --endpoint /v1/completions --dataset-name custom --dataset-path data.jsonl --custom-skip-chat-template --num-prompts 80 --max-concurrency 1 --temperature=0.3 --top-p=0.75 --result-dir ./log/")
	r.got(sent, 80, 2, `/v1/completions {"model":"M","prompt":"Say hello.","repetition_penalty":1.0,"max_tokens":256,"logprobs":null,`+
		`"stream":true,"stream_options":{"include_usage":true},"temperature":0.3,"top_p":0.75}`)
	r.printed(output, `^Total generated tokens: +20480 `, `^Maximum request concurrency: +1 `, `^Peak concurrent requests: +1.00 `)

	files, _ := filepath.Glob(filepath.Join(r.dir, "log", "*"))
	if len(files) != 1 {
		t.Fatalf("the result folder holds %v", files)
	}
	r.printed(filepath.Base(files[0]), `^vllm-infqps-concurrency1-M-\d{8}-\d{6}\.json$`)
	result, _ := os.ReadFile(files[0])
	r.printed(strings.NewReplacer(`"`, "", ",", " ").Replace(gjson.GetBytes(result, "@keys").Raw),
		`^\[date endpoint_type backend label model_id tokenizer_id num_prompts request_rate burstiness max_concurrency `+
			`duration completed failed total_input_tokens total_output_tokens request_throughput request_goodput output_throughput total_token_throughput `+
			`input_lens output_lens ttfts itls generated_texts errors start_times queue_times latencies max_output_tokens_per_s max_concurrent_requests rtfx `+
			`mean_ttft_ms median_ttft_ms std_ttft_ms p99_ttft_ms mean_tpot_ms median_tpot_ms std_tpot_ms p99_tpot_ms `+
			`mean_itl_ms median_itl_ms std_itl_ms p99_itl_ms tokentape_version`)
	// The simulated engine counts words, and writes one for each token.
	for i := range 80 {
		at := func(key string) gjson.Result { return gjson.GetBytes(result, fmt.Sprint(key, ".", i)) }
		if at("output_lens").Int() != 256 || len(strings.Fields(at("generated_texts").Str)) != 256 || at("ttfts").Num <= 0 || at("errors").Raw != `""` {
			t.Fatalf("request %d: %v tokens after %v s, %v, %q", i, at("output_lens"), at("ttfts"), at("errors").Raw, at("generated_texts"))
		}
	}
	if bytes.Contains(result, []byte("\n")) {
		t.Error("the result is not one line")
	}
}

func imageRequest(text, image string, maxTokens int) string {
	return fmt.Sprintf(`/v1/chat/completions {"model":"M","messages":[{"role":"user","content":[{"type":"text","text":%q},`+
		`{"type":"image_url","image_url":{"url":"data:image/%s"}}]}],"max_completion_tokens":%d,"stream":true,"stream_options":{"include_usage":true}}`,
		text, image, maxTokens)
}

func TestBenchVisionArena(t *testing.T) {
	r := newBenchRig(t)
	r.hub.AddDataset("lmarena-ai/vision-arena-bench-v0.1", hubtest.Repo{Files: map[string][]byte{
		"data/train-00000-of-00001.parquet": r.fixture("datasets/testdata/vision-arena-like.parquet"),
	}})
	output, sent := r.run("tokentape bench --port PORT --model M --backend openai-chat --endpoint /v1/chat/completions --dataset-name hf --dataset-path lmarena-ai/vision-arena-bench-v0.1 --hf-split train --num-prompts 100 --percentile-metrics ttft,tpot,e2el")
	r.got(sent, 100, 6, imageRequest("Compare the two images.", "png;f9bd44f2e42f", 128), imageRequest("Is it round?", "webp;ffcc73a2868f", 128))
	r.printed(output, `^Total generated tokens: +12800 `, `94 of the 100 requests repeat`, `^P99 TPOT.*\n-+End-to-end Latency-+$`)
}

func TestBenchOneVision(t *testing.T) {
	r := newBenchRig(t)
	r.hub.AddDataset("lmms-lab/LLaVA-OneVision-Data", hubtest.Repo{Parquet: map[string][][]byte{
		"chart2text(cauldron)/train": {r.fixture("datasets/testdata/onevision-like.parquet")}, "other/train": {nil},
	}})
	const command = `tokentape bench --port PORT --model M --backend openai-chat --endpoint /v1/chat/completions --dataset-name hf --dataset-path lmms-lab/LLaVA-OneVision-Data --hf-subset "chart2text(cauldron)" --hf-split train --num-prompts 100`
	output, sent := r.run(command)
	r.got(sent, 100, 5, imageRequest("<image>\nGive a caption.", "jpeg;51eb621afc78", 20))
	r.printed(output, `^Successful requests: +100 `)

	_, sent = r.run(command + " --hf-output-len 2 --no-oversample")
	r.got(sent, 5, 5, imageRequest("<image>\nWhat colour is it?", "jpeg;95c3711948d2", 2))
}

func TestBenchShareGPT(t *testing.T) {
	r := newBenchRig(t)
	// The small tokenizer has a token for each "~".
	r.write("ShareGPT_V3_unfiltered_cleaned_split.json", `[
		{"id": "a_0", "conversations": [{"from": "human", "value": "What is the weather?"}, {"from": "gpt", "value": "~~~~~"}, {"from": "human", "value": "Later"}]},
		{"id": "b_7", "conversations": [{"from": "gpt", "value": "I speak first."}, {"from": "human", "value": "~~~~~~~"}]},
		{"id": "c_0", "conversations": [{"from": "human", "value": "Too short a reply."}, {"from": "gpt", "value": "~~~"}]},
		{"id": "d_0", "conversations": []}]`)
	output, sent := r.run("tokentape bench --port PORT --model M --dataset-name sharegpt --dataset-path ShareGPT_V3_unfiltered_cleaned_split.json --num-prompts 200")
	const body = `/v1/completions {"model":"M","prompt":%q,"repetition_penalty":1.0,"max_tokens":%d,"logprobs":null,"stream":true,"stream_options":{"include_usage":true}}`
	r.got(sent, 200, 2, fmt.Sprintf(body, "What is the weather?", 5), fmt.Sprintf(body, "I speak first.", 7))
	r.printed(output, `^Successful requests: +200 `, `a reply under 4 tokens: 1; fewer than two turns: 1`)
}

func TestBenchRerank(t *testing.T) {
	r := newBenchRig(t)
	output, sent := r.run("tokentape bench --port PORT --model M --backend vllm-rerank --dataset-name random-rerank --random-batch-size 2 --num-prompts 6")
	r.got(sent, 3, 3)
	r.printed(output, `^Total input tokens: +21 .*\nRequest throughput.*\nTotal token throughput.*\n-+End-to-end Latency`)
}

func TestBenchEmbeddingsChat(t *testing.T) {
	r := newBenchRig(t)
	r.write("data.jsonl", `{"prompt": "Say hello."}`)
	output, sent := r.run("tokentape bench --port PORT -m M -b openai-embeddings-chat -n 2 --dataset-name custom --dataset-path data.jsonl")
	r.got(sent, 2, 1, `/v1/embeddings {"model":"M","messages":[{"role":"user","content":[{"type":"text","text":"Say hello."}]}],"truncate_prompt_tokens":-1}`)
	r.printed(output, `^Successful requests: +2 `, `^Total input tokens: +14 `, `^Mean E2EL`)
}

func TestBenchJoinsTheURLAndDottedFlags(t *testing.T) {
	r := newBenchRig(t)
	r.write("data.jsonl", `{"prompt": "Hi"}`)
	_, sent := r.run("tokentape bench --base-url http://127.0.0.1:PORT/v1 --endpoint /completions -m M -n 1 --dataset-name custom --dataset-path data.jsonl " +
		"--skip-chat-template --output-len 1 --extra_body.top_k -1 --extra-body.logit_bias.50=2.5 --extra-body.stop+ a,b=c --extra-body.a.b false --extra-body.a.c x")
	r.got(sent, 1, 1, `/v1/completions {"model":"M","prompt":"Hi","repetition_penalty":1.0,"max_tokens":1,"logprobs":null,"stream":true,`+
		`"stream_options":{"include_usage":true},"top_k":-1,"logit_bias":{"50":2.5},"stop":["a","b=c"],"a":{"b":false,"c":"x"}}`)
}

func TestBenchAgainstLlama(t *testing.T) {
	runScripts(t, "testdata/bench-llama", []string{
		"LLAMA=" + testenv.Llama(t),
		"SHAREGPT=" + testenv.Data(t, "sharegpt/derived/sharegpt_v3_500.json"),
		"PROMPTS=" + testenv.Data(t, "prompts/derived/custom_prompts.jsonl"),
	})
}
