package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Python returns an interpreter with the reference libraries that .ci/tools
// installs: tokenizers, jinja2, numpy, scipy, pyarrow and aiohttp.
func Python(t testing.TB) string {
	t.Helper()
	return existing(t, os.Getenv("TOKENTAPE_TEST_PYTHON"), "Python with the reference libraries (see .ci/tools)")
}

// Transformers returns an interpreter that has transformers: vLLM's.
func Transformers(t testing.TB) string {
	t.Helper()
	return filepath.Join(vllmPrefix(t), "bin", "python")
}
