package testenv

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Isolated reports whether the test is in a network namespace that has only loopback.
// If not, it runs the test again in one, where all its processes end with it.
func Isolated(t *testing.T) bool {
	t.Helper()
	const mark = "TOKENTAPE_TEST_ISOLATED"
	if os.Getenv(mark) != "" {
		interfaces, err := net.Interfaces()
		if err != nil {
			t.Fatal(err)
		}
		for _, i := range interfaces {
			if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
				t.Fatalf("the network interface %s is up", i.Name)
			}
		}
		return true
	}
	unshare := Program(t, "unshare")
	namespaces := []string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"}
	if out, err := exec.Command(unshare, append(namespaces, "true")...).CombinedOutput(); err != nil {
		Missing(t, "the right to make namespaces: "+string(out))
	}
	cmd := exec.CommandContext(t.Context(), unshare, append(namespaces, "sh", "-c", `"$0" link set lo up && exec "$@"`,
		Program(t, "ip"), os.Args[0], "-test.v", "-test.timeout=8m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")...)
	cmd.Env = append(os.Environ(), mark+"=1")
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("the test did not pass in its namespace: %v", err)
	}
	return false
}
