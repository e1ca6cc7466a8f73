package testenv

import (
	"path/filepath"
	"strconv"
)

// The mid-sized models are slow enough on one core that their steps, and not
// HTTP, set the pace. Both are named "mid", and are served with these limits.
const (
	MidSlots       = 8
	MidBatchTokens = 256
)

// MidLlama is Llama with a mid-sized model, on the second core. Later flags override its own.
func MidLlama(t T, flags ...string) string {
	t.Helper()
	model := filepath.Join(t.TempDir(), "mid.gguf")
	// vLLM's Python has the gguf package.
	write := offline(t, filepath.Join(vllmPrefix(t), "bin", "python"), Data(t, "engine/tiny_gguf.py"), model, "--size", "mid")
	if out, err := write.CombinedOutput(); err != nil {
		t.Fatalf("writing the model: %v\n%s", err, out)
	}
	addr, port := Addr(t)
	url, batch := "http://"+addr, strconv.Itoa(MidBatchTokens)
	Serve(t, offline(t, Program(t, "taskset"), append([]string{
		"-c", "1", Program(t, "llama-server"), "-m", model, "--alias", "mid", "--host", "127.0.0.1", "--port", port,
		"-np", strconv.Itoa(MidSlots), "-c", "16384", "-t", "1", "-b", batch, "-ub", batch, "--cache-ram", "0",
		"--metrics", "--no-webui", "--offline",
	}, flags...)...), Answers(url+"/health"))
	return url
}

// MidVLLM is VLLM with a mid-sized model, and cached tokens in its usage. Later flags override its own.
func MidVLLM(t T, flags ...string) string {
	t.Helper()
	model := existing(t, filepath.Join(vllmPrefix(t), "qwen-mid"), "vLLM's mid-sized model (see .ci/tools)")
	return serveVLLM(t, model, "mid", append([]string{
		"--max-num-seqs", strconv.Itoa(MidSlots), "--max-num-batched-tokens", strconv.Itoa(MidBatchTokens), "--enable-prompt-tokens-details",
	}, flags...))
}
