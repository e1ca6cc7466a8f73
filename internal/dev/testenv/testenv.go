// Package testenv finds what tests need from outside the repository: real
// data, real programs and a real engine. A test that lacks one skips and says
// why, unless TOKENTAPE_TEST_STRICT is set, as it is in .ci/run: then it fails.
package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// Missing ends a test that cannot run here for want of something.
func Missing(t T, what string) {
	t.Helper()
	if os.Getenv("TOKENTAPE_TEST_STRICT") != "" {
		t.Fatalf("missing: %s", what)
	}
	t.Skipf("needs %s", what)
}

// Root returns the top folder of the checkout.
func Root() string {
	dir := packageDir
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil || dir == filepath.Dir(dir) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

// packageDir is where go test started the test, which may change its folder later.
var packageDir, _ = os.Getwd()

// Data returns the path of a file or folder of the test data that is kept
// beside the checkout because we may not republish it.
func Data(t T, name string) string {
	t.Helper()
	return existing(t, filepath.Join(Root(), "..", "shared", "data", name), "the test data "+name)
}

// Tokenizer returns the folder with the tokenizer.json of llama2, llama3,
// qwen3, gemma3, deepseek_v3 or gpt2.
func Tokenizer(t T, model string) string {
	t.Helper()
	dir := filepath.Join(os.Getenv("TOKENTAPE_TEST_TOKENIZERS"), "tokenizer-"+model, "models")
	return existing(t, dir, "the tokenizer of "+model+" (see .ci/tools)")
}

func existing(t T, path, what string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		Missing(t, what)
	}
	return path
}

// Agents returns the folder in which npm installed the agents, and the Node.js to run them with.
func Agents(t T) (dir, node string) {
	t.Helper()
	return existing(t, os.Getenv("TOKENTAPE_TEST_AGENTS"), "the agents from npm (see .ci/tools)"),
		existing(t, os.Getenv("TOKENTAPE_TEST_NODE"), "Node.js 22 (see .ci/tools)")
}

// Program returns the path of a program on PATH.
func Program(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "the program "+name+" (see .ci/tools)")
	}
	return path
}

// Tokentape builds the command from this checkout, and returns its path.
func Tokentape(t T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "tokentape")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "./cmd/tokentape")
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return binary
}

// FreeAddr returns a loopback address on which nothing listened a moment ago.
func FreeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
