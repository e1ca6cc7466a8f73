package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

// diskFaults each start a proxy and keep it from writing in its folder.
var diskFaults = map[string]func(s *sidecar, dir string) (mend func()){
	"full": func(s *sidecar, _ string) func() {
		s.start()
		return s.limit(unix.RLIMIT_FSIZE, 1)
	},
	"folder replaced by a file": func(s *sidecar, dir string) func() {
		s.start()
		sockettest.Eventually(s.t, "the folder is gone", func() bool {
			return os.RemoveAll(dir) == nil && os.WriteFile(dir, nil, 0o600) == nil
		})
		return func() { _ = os.Remove(dir) }
	},
	"read-only": func(s *sidecar, dir string) func() {
		if os.Geteuid() == 0 {
			// In a user namespace of its own, root too must heed a folder's mode.
			s.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
			trial := exec.Command("true")
			if trial.SysProcAttr = s.SysProcAttr; trial.Run() != nil {
				testenv.Missing(s.t, "the right to make a user namespace")
			}
		}
		_ = os.Chmod(dir, 0o500)
		s.start()
		return func() { _ = os.Chmod(dir, 0o700) }
	},
	// A proxy begins by opening the live segments that it finds, and the kernel
	// holds up whoever opens a leased file.
	"stalled": func(s *sidecar, dir string) func() {
		leased, err := os.Create(filepath.Join(dir, "leased_000001.open"))
		if err != nil {
			s.t.Fatal(err)
		}
		if _, err := unix.FcntlInt(leased.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
			testenv.Missing(s.t, "a file system with leases")
		}
		s.start()
		return func() { _, _ = os.Remove(leased.Name()), leased.Close() }
	},
}

func TestProxyServesThroughFaultsOfTheDisk(t *testing.T) {
	for name, fault := range diskFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s := newSidecar(t, "tokentape", digestingEngine(t), dir, "--buffer", "1MiB")
			body, digest := noise(1000)
			sent := 0
			send := func() {
				if sent++; s.relay(body, digest) != nil {
					t.Fatalf("request %d was not served: %s", sent, s.logged())
				}
			}
			mend := fault(s, dir)
			sockettest.Eventually(t, "exchanges are dropped", func() bool {
				for range 100 {
					send()
				}
				// On a stalled disk, no write has failed.
				return s.metric("records_dropped_total") > 0 && (name == "stalled" || s.metric("capture_failing") == 1)
			})
			if written := s.metric("records_written_total"); written > 0 {
				t.Errorf("%d were written during the fault", written)
			}
			mend()
			sockettest.Eventually(t, "recording resumes", func() bool { return s.metric("records_written_total") > 0 })
			send()
			s.terminate()

			stored, dropped := countStored(t, dir, body)
			if stored == 0 || dropped == 0 || stored+dropped != sent {
				t.Errorf("%d stored and %d dropped of %d", stored, dropped, sent)
			}
			if log := s.logged(); strings.Count(log, "\n") > 12 || !strings.Contains(log, "buffer is full") {
				t.Errorf("the log is %s", log)
			}
		})
	}
}

func TestProxyThatCannotStoreItsEndSaysSoAndExitsZero(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := newSidecar(t, "tokentape", digestingEngine(t), dir)
	diskFaults["folder replaced by a file"](s, dir)
	if err := s.relay(noise(10)); err != nil {
		t.Fatal(err)
	}
	s.terminate()
	if log := s.logged(); !strings.Contains(log, `"dropped":1,`) || !strings.Contains(log, "was not stored") {
		t.Errorf("the log is %s", log)
	}
}

func TestProxyKilledASecondAfterAnExchangeHasStoredIt(t *testing.T) {
	t.Parallel()
	engine := digestingEngine(t)
	body, digest := noise(3000)
	// A busy machine can miss the second, but only the proxy misses it every time.
	sockettest.Eventually(t, "a life ends with nothing lost", func() bool {
		const sent = 20
		dir := t.TempDir()
		s := startSidecar(t, "tokentape", engine, dir)
		for range sent {
			if err := s.relay(body, digest); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Second)
		s.kill()
		stored, _ := countStored(t, dir, body)
		return stored == sent
	})
}

func TestProxyServesAndStopsWhileNobodyReadsItsLog(t *testing.T) {
	t.Parallel()
	unread, stderr, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer stderr.Close()
	size, _ := unix.FcntlInt(stderr.Fd(), unix.F_GETPIPE_SZ, 0)
	_, _ = io.WriteString(stderr, strings.Repeat("\n", size))

	engine, _ := testenv.Addr(t)
	addr, _ := testenv.Addr(t)
	s := newSidecar(t, "tokentape", engine, t.TempDir(), "--listen", addr)
	s.Stderr = stderr
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	defer s.kill()
	s.addr, s.client.Timeout = addr, sockettest.Patience
	// An engine that cannot be reached is a fault to log.
	sockettest.Eventually(t, "a request is answered", func() bool { return strings.Contains(s.relay(noise(1)).Error(), "502") })
	s.terminate()
}
