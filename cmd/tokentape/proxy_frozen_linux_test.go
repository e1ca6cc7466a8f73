package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

// A loopDisk is ext4 on a loop device whose file lies on a second file system.
// Both are the test's own. Freezing the outer one stalls the device.
type loopDisk struct {
	t            *testing.T
	outer, inner string
}

func newLoopDisk(t *testing.T) loopDisk {
	for _, program := range []string{"mkfs.ext4", "mount", "umount", "fsfreeze", "timeout"} {
		testenv.Program(t, program)
	}
	top := t.TempDir()
	d := loopDisk{t, filepath.Join(top, "outer"), filepath.Join(top, "inner")}
	for _, fs := range [][3]string{{filepath.Join(top, "image"), "128M", d.outer}, {filepath.Join(d.outer, "image"), "96M", d.inner}} {
		const script = `mkdir "$3" && mkfs.ext4 -q -b 4096 "$1" "$2" && mount -o loop "$1" "$3"`
		if out, err := exec.Command("sh", "-c", script, "sh", fs[0], fs[1], fs[2]).CombinedOutput(); err != nil {
			testenv.Missing(t, "the right to mount a loop device: "+string(out))
		}
		d.watch(fs[2])
	}
	return d
}

// watch thaws and unmounts a file system, which detaches its device, when the test
// ends, dies or has hung for two minutes.
func (d loopDisk) watch(mounted string) {
	watchdog := exec.Command("sh", "-c", `timeout 120 cat; mountpoint -q "$1" && fsfreeze -u "$1"; umount -l "$2"`, "sh", d.outer, mounted)
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		_ = unix.Unmount(mounted, unix.MNT_DETACH)
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { _, _ = alive.Close(), watchdog.Wait() })
}

// stall returns once the device's one worker waits to write, so that reads wait too.
func (d loopDisk) stall() (thaw func()) {
	file, err := os.Create(filepath.Join(d.inner, "blocker"))
	if err != nil {
		d.t.Fatal(err)
	}
	defer file.Close()
	thaw = func() { _ = exec.Command("fsfreeze", "-u", d.outer).Run() }
	d.t.Cleanup(thaw) // before the proxy is waited for
	_, _ = file.WriteString("first")
	_ = file.Sync()
	if out, err := exec.Command("fsfreeze", "-f", d.outer).CombinedOutput(); err != nil {
		d.t.Fatalf("%v: %s", err, out)
	}
	_, _ = file.WriteAt([]byte("again"), 0)
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	return thaw
}

// evict drops a folder's files from the page cache, also where a process maps them.
func evict(t *testing.T, dir string, pid int) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		testenv.Missing(t, "pidfd_open")
	}
	defer unix.Close(process)
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		if _, _ = fmt.Sscanf(line, "%x-%x", &from, &to); strings.Contains(line, dir) {
			span := [2]uintptr{from, to - from}
			_, _, _ = unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(process), uintptr(unsafe.Pointer(&span)), 1, unix.MADV_PAGEOUT, 0, 0)
		}
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		if file, err := os.Open(path); err == nil {
			_, _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()
		}
	}
}

func TestProxyServesWhileItsDiskIsFrozen(t *testing.T) {
	t.Parallel()
	for name, evicted := range map[string]bool{"a read hangs": true, "a sync hangs": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newLoopDisk(t)
			dir := filepath.Join(disk.inner, "capture")
			s := newSidecar(t, "tokentape", digestingEngine(t), dir)
			// As in a container, it has no capability and can lock next to nothing. It
			// collects garbage often.
			self := []syscall.SysProcIDMap{{ContainerID: 1000, HostID: 0, Size: 1}}
			s.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: self, GidMappings: self}
			s.Env, s.client.Timeout = append(os.Environ(), "GOGC=1"), sockettest.Patience
			s.start()
			s.limit(unix.RLIMIT_MEMLOCK, 64<<10)
			body, digest := noise(20_000)
			sent := 0
			serve := func() {
				sent++
				if err := s.relay(body, digest); err != nil {
					t.Fatalf("request %d was not served: %v", sent, err)
				}
				resp, err := s.client.Get("http://" + s.admin + "/healthz")
				if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
					t.Fatalf("/healthz: %v, %v", resp, err)
				}
			}
			allWritten := func() bool { return s.metric("records_written_total") == sent && s.metric("capture_failing") == 0 }
			serve()
			sockettest.Eventually(t, "the first is stored", allWritten)

			if evicted {
				evict(t, dir, s.Process.Pid)
			}
			thaw := disk.stall()
			sockettest.Eventually(t, "the hang shows", func() bool {
				serve()
				return s.metric("capture_failing") == 1 && strings.Contains(s.logged(), "disk does not answer")
			})
			thaw()
			sockettest.Eventually(t, "recording catches up", allWritten)
			s.terminate()
			if stored, _ := countStored(t, dir, body); stored != sent || !strings.Contains(s.logged(), "answers again") {
				t.Errorf("%d of %d are stored, and the log is %s", stored, sent, s.logged())
			}
		})
	}
}
