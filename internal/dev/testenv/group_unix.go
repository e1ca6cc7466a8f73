//go:build unix

package testenv

import (
	"os/exec"
	"syscall"
)

// killGroupAtEnd puts cmd, which has not started, in a process group that is
// killed when the test ends. The group's leader does that once its input closes,
// so an engine's workers also end after a panic or Ctrl-C, which run no cleanup.
func killGroupAtEnd(t T, cmd *exec.Cmd) {
	t.Helper()
	leader := exec.Command("sh", "-c", `read -r line; kill -s KILL -- "-$$"`)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := leader.StdinPipe()
	if err == nil {
		err = leader.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = input.Close()
		_ = leader.Wait()
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
}
