package capture

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestReaderIsASnapshot(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	var readers []*Reader
	for n := 0; n < 360; n += 30 {
		writeNumbered(t, w, n, n+30)
		readers = append(readers, open(t, dir))
	}
	must(t, w.Close())
	for i, r := range readers {
		wantNumbered(t, r, 0, 30*(i+1))
	}
}

func TestReadingWhileSegmentsAreWrittenAndSealed(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{SealEvery: 30 * time.Millisecond})
	const count = 600
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		for n := range count {
			if w.Write(numbered(n)); n%3 == 2 {
				_ = w.Flush()
			}
		}
	})
	for written := 0; written < count; {
		written = int(w.Stats().Written)
		r := open(t, dir)
		wantNumbered(t, r, 0, max(written, len(collect(t, r, Query{}))))
		must(t, r.Close())
	}
}

func TestCommitsWithinHalfASecondAndThenRests(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := create(t, dir, WriterOptions{SealEvery: time.Minute})
		time.Sleep(time.Hour)
		for n := range 5 {
			w.Write(numbered(n))
			time.Sleep(500 * time.Millisecond)
			synctest.Wait()
			wantNumbered(t, open(t, dir), 0, n+1)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		sealed := glob(t, dir, "*")
		if len(sealed) != 1 || !strings.HasSuffix(sealed[0], ".seg") {
			t.Fatalf("a minute later the folder holds %v", sealed)
		}
		for range 100 {
			w.Update(func(r *Run) { r.Dropped += 0 })
			time.Sleep(time.Hour)
		}
		if files := glob(t, dir, "*"); !slices.Equal(files, sealed) {
			t.Errorf("an idle writer made %v", files)
		}
	})
}

func TestRunSurvivesAcrossSegments(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now().UTC()
		want := Run{
			ID: "run-1", Kind: ReplayRun, Version: "9.9", Began: began, Trace: "abc",
			Settings: map[string]string{"speed": "2"}, Shard: &Shard{"job", 1, 3},
		}
		w, err := Create(dir, want, WriterOptions{SealEvery: time.Second})
		must(t, err)
		for n := range 3 {
			sample := EngineSample{At: time.Now().UTC(), Waiting: new(float64(n))}
			want.Engine = append(want.Engine, sample)
			sample.KVUse = new(math.NaN())
			w.Write(numbered(n))
			w.Update(func(r *Run) {
				r.Dropped += 2
				r.Warnings, r.Engine = append(r.Warnings, "late"), append(r.Engine, sample)
			})
			time.Sleep(2 * time.Second)
		}
		must(t, w.Close())
		want.Dropped, want.Warnings, want.Ended = 6, []string{"late", "late", "late"}, began.Add(6*time.Second)
		check := func(want Run, paths ...string) {
			t.Helper()
			if diff := cmp.Diff([]Run{want}, open(t, paths...).Runs()); diff != "" {
				t.Error(diff)
			}
		}
		files := glob(t, dir, "*.seg")
		check(want, files[3], files[1], files[0], files[2])

		late := want
		late.Engine, late.Missing, late.MissingUntil = want.Engine[2:], 2, numbered(1).Start
		check(late, files[2:]...)

		gap := want
		gap.Engine, gap.Missing, gap.MissingUntil = []EngineSample{want.Engine[0], want.Engine[2]}, 1, numbered(1).Start
		check(gap, files[0], files[2], files[3])

		early := want
		early.Ended, early.Continues, early.Dropped, early.Warnings, early.Engine = time.Time{}, true, 2, want.Warnings[:1], want.Engine[:1]
		check(early, files[0])
	})
}

func TestOnlyTheOwnerMayRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such modes")
	}
	dir := filepath.Join(t.TempDir(), "a", "b")
	create(t, dir, WriterOptions{})
	for path, want := range map[string]os.FileMode{filepath.Dir(dir): 0o700, dir: 0o700, glob(t, dir, "*.open")[0]: 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestCreateRefuses(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	if _, err := Create(file, Run{}, WriterOptions{}); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("a file for a folder: %v", err)
	}
	if _, err := Create(t.TempDir(), Run{ID: "../up"}, WriterOptions{}); err == nil || !strings.Contains(err.Error(), "file name") {
		t.Errorf("a path for an ID: %v", err)
	}
}

func TestWriteAfterCloseIsADrop(t *testing.T) {
	w := create(t, t.TempDir(), WriterOptions{})
	must(t, w.Close())
	w.Write(numbered(0))
	if stats := w.Stats(); stats != (Stats{Dropped: 1}) || w.Flush() == nil {
		t.Errorf("got %+v", stats)
	}
}

func TestTwoWritersShareAFolder(t *testing.T) {
	dir := t.TempDir()
	quiet := create(t, dir, WriterOptions{})
	writeNumbered(t, quiet, 0, 10)
	live := glob(t, dir, "*.open")[0]

	// The other finds that segment at its start and after each seal, and it is the
	// oldest in a folder that is over its size.
	busy := create(t, dir, WriterOptions{MaxSize: 100 << 10})
	writeNumbered(t, busy, 1000, 3000)
	must(t, busy.Close())
	if busy.Stats().Deleted == 0 {
		t.Fatal("the limit was never reached")
	}
	writeNumbered(t, quiet, 10, 20)
	wantNumbered(t, open(t, live), 0, 20)
}

func TestQueueShedsRepliesThenRequestsThenExchanges(t *testing.T) {
	const body = 20_000
	big := func() *Exchange {
		return &Exchange{Request: Request{Body: make([]byte, body)}, Reply: Reply{Body: make([]byte, body)}}
	}
	q := queue{limit: 11*body - 1}
	bodiesAfter := func(pushes int) (kept [2]int) {
		for range pushes {
			if !q.push(big()) {
				t.Fatal("an exchange was refused while bodies were kept")
			}
		}
		for _, x := range q.exchanges {
			kept[0], kept[1] = kept[0]+len(x.Request.Body)/body, kept[1]+len(x.Reply.Body)/body
			if x.Lost != (Lost{RequestBody: x.Request.Body == nil, ReplyBody: x.Reply.Body == nil}) {
				t.Fatalf("marked %+v", x.Lost)
			}
		}
		return kept
	}
	got := [][2]int{bodiesAfter(5), bodiesAfter(2), bodiesAfter(3), bodiesAfter(5)}
	if want := [][2]int{{5, 5}, {7, 3}, {10, 0}, {10, 0}}; !slices.Equal(got, want) || q.shed != 15 {
		t.Errorf("requests and replies kept: %v, want %v; shed %d", got, want, q.shed)
	}
	for q.push(big()) {
	}
	if bodiesAfter(0) != [2]int{} || q.size > q.limit || q.size+footprint(&Exchange{}) <= q.limit {
		t.Errorf("refused at %d exchanges of %d bytes", len(q.exchanges), q.size)
	}
}

func TestAHugeBodyCostsOthersNothing(t *testing.T) {
	q := queue{limit: 1 << 20}
	q.push(numbered(0))
	q.push(&Exchange{Request: Request{Body: make([]byte, 1<<20-100)}})
	if first, second := q.exchanges[0], q.exchanges[1]; first.Lost != (Lost{}) || !second.Lost.RequestBody {
		t.Errorf("lost %+v and %+v", first.Lost, second.Lost)
	}
}
