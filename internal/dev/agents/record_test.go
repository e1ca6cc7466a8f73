package agents

import (
	"context"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/proxy"
)

// record runs a client through two proxies in a row, which leave the captures "full"
// and "shape" in dir. It returns what the model answered.
func record(t *testing.T, c client, dir string) []step {
	s := newScript(c)
	model := httptest.NewServer(s)
	defer model.Close()
	inner, stopInner := serveProxy(t, proxy.Options{Upstream: model.URL, Capture: filepath.Join(dir, "shape"), ShapeKey: []byte("a key for this test and no other")})
	defer stopInner()
	outer, stopOuter := serveProxy(t, proxy.Options{Upstream: inner, Capture: filepath.Join(dir, "full")})
	defer stopOuter()
	c.run(t, outer+"/v1")

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.plan) > 0 || len(s.joined) != len(subAgents) {
		t.Fatalf("the client left the script after %s", jsonOf(s.steps))
	}
	return s.steps
}

func serveProxy(t *testing.T, o proxy.Options) (url string, stop func()) {
	o.Drain = time.Minute
	p, err := proxy.New(o)
	if err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- p.Serve(ctx, l) }()
	return "http://" + l.Addr().String(), func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	}
}

// run starts the client with an empty home and none of our environment.
func (c client) run(t *testing.T, url string) {
	installed, node := testenv.Agents(t)
	modules, home, setup := filepath.Join(installed, "node_modules"), t.TempDir(), c.setup(url)
	for name, text := range setup.files {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := []string{node}
	if program := filepath.Join(modules, c.program); strings.HasSuffix(program, ".js") {
		command = append(command, program)
	} else if c.program != "" {
		command[0] = program
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	for _, args := range setup.runs {
		cmd := exec.CommandContext(ctx, command[0], append(command[1:], args...)...)
		cmd.Dir, cmd.WaitDelay = home, time.Minute
		cmd.Env = append([]string{"HOME=" + home, "NODE_PATH=" + modules, "PATH=" + filepath.Dir(node) + ":/usr/bin:/bin", "DO_NOT_TRACK=1", "HF_HUB_OFFLINE=1"}, setup.env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", c.name, err, out)
		}
	}
}
