package testenv

import (
	"os"
	"os/exec"
)

// offline prepares a program that would otherwise report its use, fetch models
// or write to the user's home. It and its children end with the test.
func offline(t T, program string, args ...string) *exec.Cmd {
	t.Helper()
	// t.TempDir holds the test's name, which can be too long for a Unix socket's path.
	home, err := os.MkdirTemp("", "engine")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	cmd := exec.Command(program, args...)
	cmd.Dir = home
	cmd.Env = []string{
		"HOME=" + home, "TMPDIR=" + home, "PATH=" + os.Getenv("PATH"),
		"VLLM_NO_USAGE_STATS=1", "DO_NOT_TRACK=1", "HF_HUB_OFFLINE=1", "OLLAMA_NO_CLOUD=1",
	}
	// Older builds of OpenBLAS need the first two on some processors. A test may set the last.
	for _, name := range []string{"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "VLLM_ENABLE_RESPONSES_API_STORE"} {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	killGroupAtEnd(t, cmd)
	return cmd
}
