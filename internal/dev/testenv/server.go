package testenv

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Addr returns a free loopback address and its port.
func Addr(t T) (addr, port string) {
	t.Helper()
	addr, err := FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ = net.SplitHostPort(addr)
	return addr, port
}

// Serve starts cmd, returns once ready says so, and kills cmd when the test
// ends. If it never gets ready, the test fails with what it printed.
func Serve(t T, cmd *exec.Cmd, ready func() bool) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = log.Close()
	})
	for deadline := time.Now().Add(5 * time.Minute); !ready(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			out, _ := os.ReadFile(log.Name())
			t.Fatalf("%s never got ready:\n%s", cmd.Path, out)
		}
	}
}

// Answers returns a check that a GET of url gives 200.
func Answers(url string) func() bool {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	return func() bool {
		resp, err := client.Get(url)
		if err != nil {
			return false
		}
		_ = resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	}
}

// Llama starts llama.cpp with a tiny random model named "tiny", four slots of
// 2,048 tokens and an empty cache, and returns its base URL. Later flags
// override those.
func Llama(t T, flags ...string) string {
	t.Helper()
	program, model := Program(t, "llama-server"), Data(t, "engine/tiny.gguf")
	addr, port := Addr(t)
	args := []string{
		"-m", model, "--alias", "tiny", "--host", "127.0.0.1", "--port", port,
		"-np", "4", "-c", "8192", "-t", "1", "-n", "512",
		"--metrics", "--embeddings", "--pooling", "mean", "--no-webui", "--offline",
	}
	url := "http://" + addr
	Serve(t, exec.Command(program, append(args, flags...)...), Answers(url+"/health"))
	return url
}
