//go:build !unix

package testenv

import (
	"os/exec"
	"testing"
)

func killGroupAtEnd(t testing.TB, _ *exec.Cmd) {
	t.Helper()
	Missing(t, "process groups, to end an engine's workers")
}
