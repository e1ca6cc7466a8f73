package segment

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// A faultyDisk fails some of the syncs and writes of meta pages, counted from 1.
type faultyDisk struct {
	diskFile
	calls int
	fails func(call int) bool
}

func (d *faultyDisk) next() error {
	if d.calls++; d.fails != nil && d.fails(d.calls) {
		return unix.EIO
	}
	return nil
}

func (d *faultyDisk) syncData() error { return d.next() }

func (d *faultyDisk) WriteAt(p []byte, offset int64) (int, error) {
	if offset < metaPages { // how many writes the other pages take is up to bbolt
		if err := d.next(); err != nil {
			return 0, err
		}
	}
	return d.diskFile.WriteAt(p, offset)
}

func createFaulty(t *testing.T) (*Appender, *faultyDisk) {
	a, err := Create(t.TempDir(), Stem("run", 1), NewPacker())
	must(t, err)
	t.Cleanup(a.Abandon)
	m := a.db.(*mirror)
	disk := &faultyDisk{diskFile: m.disk}
	m.disk = disk
	return a, disk
}

// wantRuns also has bbolt check a copy of the file.
func wantRuns(t *testing.T, a *Appender, want [][]byte) {
	t.Helper()
	f, err := Open(a.path())
	must(t, err)
	defer f.Close()
	if got, err := f.Runs(); errors.Join(err, f.Fault, f.Check()) != nil || !slices.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("%d records, want %d: %v", len(got), len(want), errors.Join(err, f.Fault, f.Check()))
	}
	data, err := os.ReadFile(a.path())
	must(t, err)
	unlocked := filepath.Join(t.TempDir(), "copy")
	must(t, os.WriteFile(unlocked, data, 0o600))
	db, err := bbolt.Open(unlocked, 0, nil)
	must(t, err)
	defer db.Close()
	must(t, db.View(func(tx *bbolt.Tx) (all error) {
		for err := range tx.Check() {
			all = errors.Join(all, err)
		}
		return all
	}))
}

func TestMirrorWritesABoltFileAndHoldsLittleOfIt(t *testing.T) {
	a, disk := createFaulty(t)
	random := rand.New(rand.NewPCG(1, 2))
	var want [][]byte
	for commit := range 600 {
		kept := len(want)
		for range random.IntN(1 << random.IntN(8)) {
			want = append(want, bytes.Repeat(letters(random, 8, 256), random.IntN(1<<random.IntN(12))))
			a.AddRun(want[len(want)-1])
		}
		disk.calls, disk.fails = 0, func(call int) bool { return commit%10 == 9 && call == 1+commit/10%3 }
		if err := a.Commit(); (err != nil) != (commit%10 == 9) {
			t.Fatalf("commit %d returned %v", commit, err)
		} else if err != nil {
			want = want[:kept]
			continue
		}
		var memory unix.Stat_t
		if must(t, unix.Fstat(int(a.db.(*mirror).memory.Fd()), &memory)); memory.Blocks*512 > 4*trimSize {
			t.Fatalf("%d of %d bytes are in memory", memory.Blocks*512, a.Size())
		}
	}
	wantRuns(t, a, want)
	maps, err := os.ReadFile("/proc/self/maps")
	if must(t, err); strings.Contains(string(maps), a.dir) || !Locked(a.path()) || a.Size() < 8*trimSize {
		t.Errorf("the segment of %d bytes is mapped, or not locked:\n%s", a.Size(), maps)
	}
}

func TestFailedLastSyncIsAnError(t *testing.T) {
	const lastSync = 3
	first, second := []byte("first"), []byte("second")
	for name, c := range map[string]struct {
		fails func(call int) bool
		want  [][]byte
	}{
		"taken back":           {func(call int) bool { return call == lastSync }, [][]byte{first}},
		"cannot be taken back": {func(call int) bool { return call >= lastSync }, [][]byte{first, second}},
	} {
		t.Run(name, func(t *testing.T) {
			a, disk := createFaulty(t)
			a.AddRun(first)
			must(t, a.Commit())
			disk.calls, disk.fails = 0, c.fails
			a.AddRun(second)
			if err := a.Commit(); !errors.Is(err, unix.EIO) || errors.Is(err, ErrUnsynced) != (len(c.want) == 2) || !a.Spent() {
				t.Errorf("Commit returned %v", err)
			}
			must(t, a.Present())
			wantRuns(t, a, c.want)
		})
	}
}

func TestMappedDatabase(t *testing.T) {
	a, _ := createFaulty(t)
	a.db.close()
	var err error
	a.file, err = os.OpenFile(a.path(), os.O_RDWR, 0)
	must(t, err)
	a.db, err = openMapped(a.file)
	must(t, err)
	a.AddRun([]byte("first"))
	must(t, a.Commit())
	if wantRuns(t, a, [][]byte{[]byte("first")}); !Locked(a.path()) {
		t.Error("it is not locked")
	}
	must(t, os.WriteFile(a.path(), bytes.Repeat([]byte{0xab}, int(a.Size())), 0o600))
	if err := a.Commit(); !errors.Is(err, ErrGone) || !errors.Is(a.Present(), ErrGone) {
		t.Errorf("over scribbled pages, Commit returned %v", err)
	}
}
