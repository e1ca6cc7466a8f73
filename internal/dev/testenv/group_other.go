//go:build !unix

package testenv

import (
	"os/exec"
)

func killGroupAtEnd(t T, _ *exec.Cmd) {
	t.Helper()
	Missing(t, "process groups, to end an engine's workers")
}
