package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
)

// VLLM starts vLLM with a tiny random Qwen3 named "tiny", a context of 4,096
// tokens, an empty cache and its reset routes, and returns its base URL. Usage has
// cached tokens only with the flag --enable-prompt-tokens-details. There are no
// grammars, so no forced tools or response schemas.
//
// It is conda-forge's CUDA build (3.2 GB) on a CPU, through the plugin in testdata,
// which makes attention the identity. The HTTP layer, scheduler, prefix cache, sampler
// and metrics are its own, but its speed means nothing.
//
// It takes 20 to 70 s of a core to start, so its tests belong in
// internal/dev/engines, which .ci/run runs once and alone.
func VLLM(t T, flags ...string) string {
	t.Helper()
	return serveVLLM(t, TinyQwen(t), "tiny", flags)
}

func serveVLLM(t T, model, name string, flags []string) string {
	t.Helper()
	addr, port := Addr(t)
	cmd := vllm(t, append([]string{
		"serve", model, "--served-model-name", name, "--host", "127.0.0.1", "--port", port,
		"--dtype", "float32", "--enforce-eager", "-O", `{"level":0,"custom_ops":["none"]}`,
		"--max-model-len", "4096", "--num-gpu-blocks-override", "8192", "--distributed-executor-backend", "uni",
	}, flags...))
	cmd.Env = append(cmd.Env, "VLLM_HOST_IP=127.0.0.1", "GLOO_SOCKET_IFNAME=lo", "VLLM_SERVER_DEV_MODE=1",
		"VLLM_CPU_OMP_THREADS_BIND=all", "VLLM_CPU_KVCACHE_SPACE=1", "TORCHDYNAMO_DISABLE=1")
	url := "http://" + addr
	Serve(t, cmd, Answers(url+"/health"))
	return url
}

// VLLMBench returns the command "vllm bench serve" with the flags. It runs in a
// folder of its own, so paths must be absolute.
func VLLMBench(t T, flags ...string) *exec.Cmd {
	t.Helper()
	cmd := vllm(t, append([]string{"bench", "serve"}, flags...))
	cmd.Env = append(cmd.Env, "VLLM_PLUGINS=cpuplug")
	return cmd
}

// TinyQwen returns the folder of the model that VLLM serves, with its tokenizer.
func TinyQwen(t T) string {
	t.Helper()
	return filepath.Join(vllmPrefix(t), "qwen-tiny")
}

func vllmPrefix(t T) string {
	t.Helper()
	return existing(t, os.Getenv("TOKENTAPE_TEST_VLLM"), "vLLM (see .ci/tools)")
}

func vllm(t T, args []string) *exec.Cmd {
	t.Helper()
	cmd := offline(t, filepath.Join(vllmPrefix(t), "bin", "vllm"), args...)
	// A copy keeps Python's __pycache__ out of the checkout.
	plugin := filepath.Join(cmd.Dir, "plugin")
	if err := os.CopyFS(plugin, os.DirFS(filepath.Join(Root(), "internal", "dev", "testenv", "testdata", "vllm-cpu"))); err != nil {
		t.Fatal(err)
	}
	cmd.Env = append(cmd.Env, "PYTHONPATH="+plugin, "OMP_NUM_THREADS=1")
	return cmd
}
