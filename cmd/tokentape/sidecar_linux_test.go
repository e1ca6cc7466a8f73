package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

// A sidecar is a running proxy process.
type sidecar struct {
	*exec.Cmd
	t                *testing.T
	addr, admin, log string
	client           *http.Client
}

func startSidecar(t *testing.T, program, engine, dir string, flags ...string) *sidecar {
	t.Helper()
	s := newSidecar(t, program, engine, dir, flags...)
	s.start()
	return s
}

func newSidecar(t *testing.T, program, engine, dir string, flags ...string) *sidecar {
	s := &sidecar{t: t, log: filepath.Join(t.TempDir(), "log"), client: &http.Client{Transport: &http.Transport{}}}
	s.Cmd = exec.Command(program, append([]string{"proxy", "--upstream", engine, "--capture", dir, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"}, flags...)...)
	return s
}

func (s *sidecar) start() {
	t := s.t
	t.Helper()
	log, err := os.Create(s.log)
	if err != nil {
		t.Fatal(err)
	}
	// Through a pipe, which a limit on the size of its files does not touch.
	s.Stderr = struct{ io.Writer }{log}
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.kill()
		log.Close()
	})
	sockettest.Eventually(t, "the proxy starts", func() bool {
		started := gjson.Get(s.logged(), `..#(message=="relaying")`)
		s.addr, s.admin = started.Get("listen").Str, started.Get("admin").Str
		return started.Exists()
	})
}

func (s *sidecar) logged() string {
	text, _ := os.ReadFile(s.log)
	return string(text)
}

func (s *sidecar) kill() {
	_, _ = s.Process.Kill(), s.Wait()
	s.client.CloseIdleConnections()
}

func (s *sidecar) terminate() {
	s.t.Helper()
	_ = s.Process.Signal(syscall.SIGTERM)
	if err := s.Wait(); err != nil {
		s.t.Fatalf("%v: %s", err, s.logged())
	}
}

// relay fails unless a body crosses the proxy to a digesting engine unchanged.
func (s *sidecar) relay(body []byte, digest string) error {
	resp, err := s.client.Post("http://"+s.addr+"/upload", "application/octet-stream", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); string(got) != digest {
		return fmt.Errorf("got %s %q (%w)", resp.Status, got, err)
	}
	return nil
}

func (s *sidecar) metric(name string) int {
	s.t.Helper()
	resp, err := s.client.Get("http://" + s.admin + "/metrics")
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	page, _ := io.ReadAll(resp.Body)
	return numberAfter(s.t, page, "tokentape_"+name)
}

func numberAfter(t *testing.T, text []byte, name string) int {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\d+)`).FindSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in %s", name, text)
	}
	n, _ := strconv.Atoi(string(match[1]))
	return n
}

func (s *sidecar) limit(resource int, to uint64) (lift func()) {
	s.t.Helper()
	var old unix.Rlimit
	set := func(limit, old *unix.Rlimit) {
		if err := unix.Prlimit(s.Process.Pid, resource, limit, old); err != nil {
			s.t.Fatal(err)
		}
	}
	set(nil, &old)
	set(&unix.Rlimit{Cur: to, Max: old.Max}, nil)
	return func() { set(&old, nil) }
}

// digestingEngine answers each request with the checksum of its body.
func digestingEngine(t *testing.T) string {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		sum := crc32.NewIEEE()
		_, _ = io.Copy(sum, req.Body)
		if req.URL.Path == "/close" {
			w.Header().Set("Connection", "close")
		}
		fmt.Fprintf(w, "%x", sum.Sum(nil))
	}))
	t.Cleanup(engine.Close)
	return engine.URL
}

func noise(size int) (body []byte, digest string) {
	body = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	return body, fmt.Sprintf("%08x", crc32.ChecksumIEEE(body))
}

// countStored checks that no stored body differs from the one that was sent.
func countStored(t *testing.T, dir string, body []byte) (exchanges, dropped int) {
	t.Helper()
	reader, err := capture.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true}) {
		if err != nil || !x.Lost.RequestBody && !bytes.Equal(x.Request.Body, body) {
			t.Fatalf("exchange %d is wrong (%v)", exchanges, err)
		}
		exchanges++
	}
	if damage := reader.Damage(); len(damage) > 0 {
		t.Errorf("damage: %+v", damage)
	}
	for _, run := range reader.Runs() {
		dropped += int(run.Dropped)
	}
	return exchanges, dropped
}
