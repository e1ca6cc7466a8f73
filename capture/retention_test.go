package capture

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// firstShipper has shipped a run's first segment and no other.
type firstShipper struct{ sealed int }

func (s *firstShipper) Sealed()                  { s.sealed++ }
func (s *firstShipper) Shipped(name string) bool { return strings.Contains(name, "_000001_") }

func TestMaxSize(t *testing.T) {
	const limit, count = 512 << 10, 4000
	dir := t.TempDir()
	strangers := []string{"notes.txt", "mine.seg", "draft.open"}
	for _, name := range strangers {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("keep"), 0o600))
	}
	var log logBook
	var shipper firstShipper
	w := create(t, dir, WriterOptions{MaxSize: limit, Shipper: &shipper, Log: log.logger()})
	for n := 0; n < count; n += 200 {
		writeNumbered(t, w, n, n+200)
		if size := folderSize(t, dir); size > limit+limit/8 {
			t.Fatalf("the folder has grown to %d bytes", size)
		}
	}
	must(t, w.Close())
	if size := folderSize(t, dir); size < limit*2/3 {
		t.Errorf("only %d bytes were kept", size)
	}
	for _, name := range strangers {
		must(t, os.Remove(filepath.Join(dir, name)))
	}
	r := open(t, dir)
	run := r.Runs()[0]
	if wantNumbered(t, r, int(run.Missing), count); !run.MissingUntil.Equal(numbered(int(run.Missing) - 1).Start) {
		t.Errorf("the run is %+v", run)
	}

	stats := w.Stats()
	if deleted := int64(shipper.sealed - len(glob(t, dir, "*.seg"))); deleted < 2 || stats != (Stats{Written: count, Deleted: deleted, DeletedUnshipped: deleted - 1}) {
		t.Errorf("%d segments are gone; counted %+v", deleted, stats)
	}
	log.want(t, int(stats.Deleted), "deleted an old segment")
	log.want(t, int(stats.DeletedUnshipped), "not shipped")
}

func TestMaxAgeHoldsWithoutTraffic(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := create(t, dir, WriterOptions{MaxAge: time.Hour})
		for range 2 {
			w.Write(&Exchange{Start: time.Now()})
			time.Sleep(29 * time.Minute)
		}
		for _, want := range []int{2, 1, 0} { // after 58, 87 and 116 minutes
			synctest.Wait()
			if files := glob(t, dir, "*"); len(files) != want {
				t.Fatalf("the folder holds %v, want %d", files, want)
			}
			time.Sleep(29 * time.Minute)
		}
	})
}

func TestLimitsApplyAtTheStart(t *testing.T) {
	dir := t.TempDir()
	old := create(t, dir, WriterOptions{})
	old.Write(&Exchange{Start: time.Now().Add(-48 * time.Hour)})
	must(t, old.Close())
	create(t, dir, WriterOptions{MaxAge: 24 * time.Hour})
	if files := glob(t, dir, "*.seg"); len(files) > 0 {
		t.Errorf("kept %v", files)
	}
}

func TestRetentionDuringAReadIsNoDamage(t *testing.T) {
	const segments = heldSealed + 3
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := create(t, dir, WriterOptions{SealEvery: time.Second})
		for n := range segments - 1 {
			writeNumbered(t, w, n, n+1)
			time.Sleep(2 * time.Second)
		}
		must(t, w.Close())
	})
	r, files := open(t, dir), glob(t, dir, "*.seg")
	for _, file := range files[:heldSealed] {
		must(t, os.Remove(file))
	}
	wantNumbered(t, r, 0, segments-1)

	must(t, os.Remove(files[heldSealed]))
	if n, exchanges, err := r.Verify(t.Context()); n != segments-1 || exchanges != segments-2 || err != nil || len(r.Damage()) > 0 {
		t.Errorf("verified %d exchanges in %d segments: %v %v", exchanges, n, err, r.Damage())
	}
	if got := collect(t, r, Query{}); len(got) != segments-2 || len(r.Damage()) != 1 || !strings.Contains(r.Damage()[0].Cause, "deleted") {
		t.Errorf("read %d exchanges, and told of %v", len(got), r.Damage())
	}
}
