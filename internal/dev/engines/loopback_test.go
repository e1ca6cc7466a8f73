package engines

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// checkLoopback looks at every port that the process group of the engine at url
// listens on. Its workers open ports of their own, which no flag governs.
func checkLoopback(t *testing.T, url string) {
	output := func(program string, args ...string) string {
		out, err := exec.Command(testenv.Program(t, program), args...).Output()
		if err != nil {
			t.Fatalf("%s: %v", program, err)
		}
		return string(out)
	}
	groupOf := map[string]string{}
	for line := range strings.Lines(output("ps", "-A", "-o", "pid=,pgid=")) {
		fields := strings.Fields(line)
		groupOf[fields[0]] = fields[1]
	}
	var group string
	addrs := map[string][]string{}
	for _, socket := range regexp.MustCompile(`(?m)^(?:\S+ +){3}(\S+).*pid=(\d+)`).FindAllStringSubmatch(output("ss", "-Hltnp"), -1) {
		addr, owner := socket[1], groupOf[socket[2]]
		addrs[owner] = append(addrs[owner], addr)
		if "http://"+addr == url {
			group = owner
		}
	}
	if group == "" {
		t.Fatalf("no process listens at %s", url)
	}
	t.Log(addrs[group])
	for _, addr := range addrs[group] {
		if !strings.HasPrefix(addr, "127.0.0.1:") && !strings.HasPrefix(addr, "[::1]:") {
			t.Errorf("the engine listens on %s", addr)
		}
	}
}
