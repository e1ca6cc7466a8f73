package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestProxiesThatShareAFolderAreKilledFiftyTimes(t *testing.T) {
	t.Parallel()
	engine, dir := digestingEngine(t), t.TempDir()
	body, digest := noise(3000)
	acknowledged := 0
	var served atomic.Int64
	const rounds, atOnce = 10, 5
	for range rounds {
		var traffic sync.WaitGroup
		var sidecars [atOnce]*sidecar
		for i := range sidecars {
			s := startSidecar(t, "tokentape", engine, dir)
			sidecars[i] = s
			traffic.Go(func() {
				for ; s.relay(body, digest) == nil; time.Sleep(10 * time.Millisecond) {
					served.Add(1)
				}
			})
		}
		for _, s := range sidecars {
			time.Sleep(rand.N(250 * time.Millisecond))
			acknowledged += s.metric("records_written_total")
			s.kill()
		}
		traffic.Wait()
	}
	// The last request of each life may be stored though its client never saw the reply.
	if stored, _ := countStored(t, dir, body); acknowledged == 0 || stored < acknowledged || stored > int(served.Load())+rounds*atOnce {
		t.Errorf("%d stored, %d counted as written, %d served", stored, acknowledged, served.Load())
	}
}

func TestProxyDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	engines, dir := sockettest.Listen(t, nil), t.TempDir()
	s := startSidecar(t, "tokentape", engines.URL, dir, "--drain", "1m")
	client := sockettest.Dial(t, s.addr, nil)
	client.Send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx")
	engine := engines.Accept()
	_ = s.Process.Signal(syscall.SIGTERM)
	sockettest.Eventually(t, "readiness turns false", func() bool {
		probe := sockettest.Dial(t, s.admin, nil)
		probe.Send("GET /readyz HTTP/1.0\r\n\r\n")
		return strings.Contains(probe.Until("\r\n"), " 503 ")
	})
	engine.Send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
	client.Expect("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")
	client.Close()
	if err := s.Wait(); err != nil {
		t.Fatalf("%v: %s", err, s.logged())
	}
	live, _ := filepath.Glob(filepath.Join(dir, "*.open"))
	if stored, _ := countStored(t, dir, []byte("x")); stored != 1 || live != nil {
		t.Errorf("%d stored; live segments: %v", stored, live)
	}
}

func TestProxyOutlivesALackOfDescriptors(t *testing.T) {
	t.Parallel()
	s := startSidecar(t, "tokentape", digestingEngine(t), t.TempDir())
	body, digest := noise(10)
	// The proxy accepts this connection, and keeps none to the engine.
	early := sockettest.Dial(t, s.addr, nil)
	early.Send("GET /close HTTP/1.1\r\nHost: a\r\n\r\n")
	early.Until("00000000")

	lift := s.limit(unix.RLIMIT_NOFILE, 3)
	early.Send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	early.Expect("HTTP/1.1 502 ")
	early.Until("too many open files")
	waiting := make(chan error, 1)
	go func() { waiting <- s.relay(body, digest) }()
	sockettest.Eventually(t, "the log tells", func() bool { return strings.Count(s.logged(), "ulimit -n") == 2 })
	lift()
	if err := <-waiting; err != nil {
		t.Error(err)
	}
}

func TestProxySpeaksTLSBothWays(t *testing.T) {
	t.Parallel()
	inner, outer := sockettest.NewCertificate(t), sockettest.NewCertificate(t)
	engines := sockettest.Listen(t, inner.Server)
	s := startSidecar(t, "tokentape", engines.URL, t.TempDir(), "--upstream-ca", inner.CertFile, "--tls-cert", outer.CertFile, "--tls-key", outer.KeyFile)
	client := sockettest.Dial(t, s.addr, outer.Client)
	client.Send("GET /v1/models HTTP/1.1\r\nHost: a\r\n\r\n")
	engine := engines.Accept()
	engine.Expect("GET /v1/models HTTP/1.1\r\n")
	engine.Send("HTTP/1.1 204 None\r\n\r\n")
	client.Expect("HTTP/1.1 204 None\r\n\r\n")
}

func TestProxyRelaysAHundredLargeUploadsInBoundedMemory(t *testing.T) {
	// The test's own binary may hold the race detector, which multiplies memory.
	program, dir := testenv.Tokentape(t), t.TempDir()
	s := startSidecar(t, program, digestingEngine(t), dir, "--client-timeout", "5m")
	body, digest := noise(25 << 20)
	var uploads sync.WaitGroup
	for range 100 {
		uploads.Go(func() {
			if err := s.relay(body, digest); err != nil {
				t.Error(err)
			}
		})
	}
	uploads.Wait()
	sockettest.Eventually(t, "all are stored", func() bool { return s.metric("records_written_total") == 100 })
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	peak := numberAfter(t, status, "VmHWM:") >> 10
	t.Logf("the peak was %d MiB; %d bodies were not kept", peak, s.metric("records_partial_total")+s.metric("records_shed_total"))
	s.terminate()
	if stored, _ := countStored(t, dir, body); peak >= 512 || stored != 100 {
		t.Errorf("%d stored, with a peak of %d MiB", stored, peak)
	}
}

func TestProxyKeepsDescriptorsForItsProbesAndItsCapture(t *testing.T) {
	t.Parallel()
	dir, engines := filepath.Join(t.TempDir(), "capture"), sockettest.Listen(t, nil)
	s := startSidecar(t, "tokentape", engines.URL, dir, "--client-timeout", "1h")
	const limit, request = 96, "POST /x HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n"
	s.limit(unix.RLIMIT_NOFILE, limit)
	var flood []*sockettest.Peer
	for range limit + 10 {
		flood = append(flood, sockettest.Dial(t, s.addr, nil))
	}
	sockettest.Eventually(t, "the log tells", func() bool { return strings.Contains(s.logged(), "ulimit -n") })
	probeAll := func() {
		// Each probe keeps its connection.
		for _, path := range []string{"/healthz", "/metrics", "/readyz"} {
			probe := sockettest.Dial(t, s.admin, nil)
			probe.Send("GET " + path + " HTTP/1.1\r\nHost: a\r\n\r\n")
			probe.Expect("HTTP/1.1 200 ")
		}
	}
	probeAll()
	// The engine answers none, so these take every descriptor that they may.
	for _, client := range flood {
		client.Send(request)
	}
	sockettest.Eventually(t, "some get a 502", func() bool { return strings.Contains(s.logged(), "answering 502") })
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	engines.Accept().Close()
	sockettest.Eventually(t, "a new segment is opened", func() bool {
		segments, _ := os.ReadDir(dir)
		return len(segments) > 0
	})
	probeAll()
	for _, client := range flood {
		client.Close()
	}
	// The proxy refuses this itself, which shows that it accepts again.
	late := sockettest.Dial(t, s.addr, nil)
	late.Send("not HTTP\r\n")
	late.Expect("HTTP/1.1 400 ")
}
