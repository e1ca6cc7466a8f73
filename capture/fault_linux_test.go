package capture

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

const childVariable = "TOKENTAPE_TEST_CHILD"

func child(t *testing.T, value string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"="+value, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// inChild runs the test again in a process of its own, where it returns true.
func inChild(t *testing.T, attributes *syscall.SysProcAttr) bool {
	if os.Getenv(childVariable) != "" {
		return true
	}
	cmd := child(t, "yes")
	cmd.SysProcAttr = attributes
	out, err := cmd.CombinedOutput()
	switch {
	case cmd.ProcessState == nil, strings.Contains(string(out), cannotMount):
		testenv.Missing(t, "the right to mount a file system")
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

const cannotMount = "cannot mount"

// ownMounts keeps a child's mounts from the machine, and ends them with it.
func ownMounts() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

func smallDisk(t *testing.T, flags uintptr) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", flags, "size=4m"); err != nil {
		t.Fatal(cannotMount, err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

func fillDisk(t *testing.T, dir string) (filler string) {
	filler = filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 5<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}
	return filler
}

const smallBuffer = 256 << 10

// outlast sends w more than its buffer holds while the disk is out, mends the
// disk, and checks that recording resumes by itself with every loss counted.
// The capture must be empty so far.
func outlast(t *testing.T, dir string, w *Writer, log *logBook, mend func()) {
	const during, sent = 3000, 3010
	for n := range during {
		w.Write(numbered(n))
		w.mu.Lock()
		if w.queue.size > smallBuffer {
			t.Errorf("%d bytes are queued", w.queue.size)
		}
		w.mu.Unlock()
	}
	mend()
	eventually(t, "all is written or dropped", func() bool { s := w.Stats(); return s.Written+s.Dropped == during })
	writeNumbered(t, w, during, sent)
	must(t, w.Close())

	r := open(t, dir)
	kept, dropped := collect(t, r, allBodies), r.Runs()[0].Dropped
	if stats := w.Stats(); dropped == 0 || len(kept)+int(dropped) != sent || stats.Shed == 0 || stats.Failing || len(r.Damage()) > 0 {
		t.Fatalf("kept %d and dropped %d of %d; %+v; %v", len(kept), dropped, sent, stats, r.Damage())
	}
	wantEqual(t, kept[len(kept)-1], numbered(sent-1))
	log.want(t, 1, "buffer is full")
}

// failThenOutlast makes sure of a few failed attempts first.
func failThenOutlast(t *testing.T, dir string, w *Writer, log *logBook, mend func()) {
	outlast(t, dir, w, log, func() {
		for range 3 {
			if w.Flush() == nil || !w.Stats().Failing {
				t.Fatal("the disk takes writes")
			}
		}
		mend()
	})
	log.want(t, 1, "cannot write the capture")
	log.want(t, 1, "recording has resumed")
}

func TestDiskFull(t *testing.T) {
	if !inChild(t, ownMounts()) {
		return
	}
	var log logBook
	dir := smallDisk(t, 0)
	w := create(t, dir, WriterOptions{Buffer: smallBuffer, Log: log.logger()})
	filler := fillDisk(t, dir)
	failThenOutlast(t, dir, w, &log, func() { must(t, os.Remove(filler)) })
}

func TestDiskFullUntilTheEndStillTellsOfDrops(t *testing.T) {
	if !inChild(t, ownMounts()) {
		return
	}
	dir := smallDisk(t, 0)
	w := create(t, dir, WriterOptions{})
	for n := 0; n < 300; n += 100 {
		writeNumbered(t, w, n, n+100)
	}
	fillDisk(t, dir)
	for n := 300; n < 3000; n++ {
		w.Write(numbered(n))
	}
	if err := w.Close(); err == nil || !strings.Contains(err.Error(), "no space") {
		t.Errorf("Close returned %v", err)
	}
	r := open(t, dir)
	if kept, run := len(collect(t, r, Query{})), r.Runs()[0]; kept < 300 || kept+int(run.Dropped) != 3000 || run.Ended.IsZero() {
		t.Errorf("kept %d, and the run is %+v", kept, run)
	}
}

func TestDiskFullAfterASealStillTellsOfDrops(t *testing.T) {
	if !inChild(t, ownMounts()) {
		return
	}
	dir := smallDisk(t, 0)
	w := create(t, dir, WriterOptions{SealEvery: time.Millisecond})
	writeNumbered(t, w, 0, 10)
	eventually(t, "it is sealed", func() bool { return len(glob(t, dir, "*.seg")) > 0 })
	fillDisk(t, dir)
	for n := 10; n < 3000; n++ {
		w.Write(numbered(n))
	}
	if err := w.Close(); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("Close returned %v", err)
	}
	if run := open(t, dir).Runs()[0]; run.Dropped != 2990 || run.Ended.IsZero() {
		t.Errorf("the run is %+v", run)
	}
}

func TestDiskReadOnly(t *testing.T) {
	if !inChild(t, ownMounts()) {
		return
	}
	dir := smallDisk(t, unix.MS_RDONLY)
	if _, err := Create(dir, Run{}, WriterOptions{}); !errors.Is(err, unix.EROFS) {
		t.Errorf("without KeepTrying, Create returned %v", err)
	}
	var log logBook
	w := create(t, dir, WriterOptions{Buffer: smallBuffer, KeepTrying: true, Log: log.logger()})
	failThenOutlast(t, dir, w, &log, func() { must(t, unix.Mount("", dir, "", unix.MS_REMOUNT, "")) })
}

// A limit on the size of files stands in for a full disk, and needs no rights.
func TestFileSizeLimit(t *testing.T) {
	if !inChild(t, nil) {
		return
	}
	var log logBook
	var before unix.Rlimit
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{Buffer: smallBuffer, Log: log.logger()})
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &before))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: before.Max}))
	failThenOutlast(t, dir, w, &log, func() { must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &before)) })
}

func TestAFailedCommitIsLoggedThoughANewSegmentTakesIt(t *testing.T) {
	if !inChild(t, nil) {
		return
	}
	var log logBook
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{Log: log.logger()})
	writeNumbered(t, w, 0, 2000)
	limit := uint64(folderSize(t, dir))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}))
	writeNumbered(t, w, 2000, 2500)
	must(t, w.Close())
	wantNumbered(t, open(t, dir), 0, 2500)
	log.want(t, 1, "a commit failed")
}

// stall makes w wait inside a system call until resume is called. It opens
// the folder's live segments after each seal, and the kernel holds up whoever
// opens a leased file.
func stall(t *testing.T, dir string, w *Writer) (resume func()) {
	leased, err := os.Create(filepath.Join(dir, "leased_000001.open"))
	must(t, err)
	if _, err := unix.FcntlInt(leased.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		testenv.Missing(t, "a file system with leases")
	}
	w.Update(func(r *Run) { r.Trace = "something to commit" })
	eventually(t, "the writer waits for the lease", func() bool {
		lease, _ := unix.FcntlInt(leased.Fd(), unix.F_GETLEASE, 0)
		return lease != unix.F_WRLCK
	})
	return func() { must(t, errors.Join(os.Remove(leased.Name()), leased.Close())) }
}

func TestDiskStalled(t *testing.T) {
	var log logBook
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{Buffer: smallBuffer, SealEvery: time.Millisecond, Log: log.logger()})
	outlast(t, dir, w, &log, stall(t, dir, w))
}

func TestCloseGivesUpOnAStalledDisk(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{SealEvery: time.Millisecond})
	resume := stall(t, dir, w)
	w.stallTimeout = 10 * time.Millisecond
	w.Write(numbered(0))
	if err := w.Close(); !errors.Is(err, errStalled) || w.Stats().Dropped != 1 {
		t.Errorf("Close returned %v, with %+v", err, w.Stats())
	}
	resume()
	must(t, <-w.done)
}

func TestLiveSegmentTakenAway(t *testing.T) {
	for name, take := range map[string]func(live string) error{
		"folder deleted": func(live string) error { return os.RemoveAll(filepath.Dir(live)) },
		"file emptied":   func(live string) error { return os.Truncate(live, 0) },
		"file scribbled": func(live string) error { return os.WriteFile(live, noise(1, 1<<20), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			var log logBook
			dir := t.TempDir()
			w := create(t, dir, WriterOptions{Log: log.logger()})
			writeNumbered(t, w, 0, 10)
			live := glob(t, dir, "*.open")[0]
			must(t, take(live))
			// These share their system prompt with those that are gone.
			writeNumbered(t, w, 10, 20)
			must(t, w.Close())
			r := open(t, glob(t, dir, "*.seg")...)
			if wantNumbered(t, r, 10, 20); r.Runs()[0].Dropped != 10 || r.Runs()[0].Missing != 0 {
				t.Errorf("the run is %+v", r.Runs()[0])
			}
			log.want(t, 1, "deleted or changed from outside")
		})
	}
}

func TestFolderDeletedWithSealedSegments(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{MaxSize: 1 << 20})
	for n := 0; n < 1500; n += 100 {
		writeNumbered(t, w, n, n+100)
	}
	must(t, os.Rename(dir, filepath.Join(t.TempDir(), "gone"))) // in one step, unlike RemoveAll
	writeNumbered(t, w, 1500, 1510)
	must(t, w.Close())
	r := open(t, dir)
	if wantNumbered(t, r, 1500, 1510); r.Runs()[0].Missing == 0 || r.Runs()[0].Missing+r.Runs()[0].Dropped != 1500 {
		t.Errorf("the run is %+v", r.Runs()[0])
	}
}

func TestAFIFOIsNotWaitedFor(t *testing.T) {
	dir := t.TempDir()
	must(t, unix.Mkfifo(filepath.Join(dir, "pipe_000001.open"), 0o600))
	must(t, create(t, dir, WriterOptions{}).Close())
	if damage := open(t, dir).Damage(); len(damage) != 1 {
		t.Errorf("damage: %v", damage)
	}
}

func TestKilledFiftyTimes(t *testing.T) {
	if dir := os.Getenv(childVariable); dir != "" {
		w := create(t, dir, WriterOptions{SealEvery: 15 * time.Millisecond})
		for n := 0; ; n++ {
			writeNumbered(t, w, n, n+1)
			fmt.Println(w.Run().ID, n+1)
		}
	}
	dir := t.TempDir()
	stored := map[string]int{}
	for range 50 {
		cmd := child(t, dir)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		lines := bufio.NewScanner(out)
		for first := true; lines.Scan(); first = false {
			if first {
				time.AfterFunc(rand.N(40*time.Millisecond), func() { _ = cmd.Process.Kill() })
			}
			run, count, _ := strings.Cut(lines.Text(), " ")
			stored[run], err = strconv.Atoi(count)
			must(t, err)
		}
		_ = cmd.Wait()
	}
	must(t, create(t, dir, WriterOptions{}).Close())
	if live := glob(t, dir, "*.open"); len(live) > 0 || len(stored) != 50 {
		t.Errorf("%d runs wrote, and a restart left %v unsealed", len(stored), live)
	}
	r := open(t, dir)
	read := map[string]int{}
	for _, x := range collect(t, r, allBodies) {
		wantEqual(t, x, numbered(read[x.Run]))
		read[x.Run]++
	}
	for run, want := range stored {
		if read[run] < want {
			t.Errorf("run %s has %d exchanges, and had stored %d", run, read[run], want)
		}
	}
	if _, _, err := r.Verify(t.Context()); err != nil || len(r.Damage()) > 0 {
		t.Errorf("%v %v", err, r.Damage())
	}
}
