package filter

import (
	"bytes"
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/store/segment"
)

// victimVariable names the folder from which the test binary, as a child, removes acme.
const victimVariable = "TOKENTAPE_TEST_FILTER"

func TestMain(m *testing.M) {
	dir := os.Getenv(victimVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	var o Options
	o.Where, _ = query.Parse([]string{"tenant!=acme"})
	plan, err := NewPlan(context.Background(), dir, o)
	if err == nil {
		_, err = plan.Apply(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func wantRemains(t *testing.T, done *Applied, words ...string) {
	t.Helper()
	if !slices.EqualFunc(done.Remains, words, strings.Contains) {
		t.Fatalf("remains: %q, want %q", done.Remains, words)
	}
}

func TestInPlaceLeavesNoByte(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 4)
	first := filepath.Join(dir, names(t, dir)[0])
	// A second copy, which readers pass over, and what killed processes leave.
	copyFile(t, first, filepath.Join(dir, "backup", "old.seg"))
	copyFile(t, first, filepath.Join(dir, "run_000001.new"))
	copyFile(t, first, filepath.Join(dir, ".draft-X.open"))
	for _, text := range []string{"acme asks", "for acme", "acme-0"} {
		if len(filesWith(t, dir, text)) == 0 {
			t.Fatalf("the search does not find %q to begin with", text)
		}
	}
	_, before := read(t, dir)

	done := apply(t, dir, where(t, "tenant!=acme"))
	if wantRemains(t, done); done.Removed != 8 {
		t.Errorf("removed %d, want 8", done.Removed)
	}
	wantGone(t, dir, secret)
	wantHeld(t, dir, numbers(24, notAcme))
	_, after := read(t, dir)
	if before[0].Filtered, before[0].Warnings = true, after[0].Warnings; len(after[0].Warnings) != 1 || !reflect.DeepEqual(before, after) {
		t.Errorf("the run was %+v, and is %+v", before, after)
	}

	files := names(t, dir)
	if again := apply(t, dir, where(t, "tenant!=acme")); again.Files != 0 || !slices.Equal(files, names(t, dir)) {
		t.Errorf("a second pass changed %d files", again.Files)
	}
}

func TestAPlanChangesNothing(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 2)
	copyFile(t, filepath.Join(dir, names(t, dir)[0]), filepath.Join(dir, "twice.seg"))
	plan, err := NewPlan(t.Context(), dir, where(t, "tenant!=acme"))
	must(t, err)
	defer plan.Close()
	want := Tally{4, epoch, epoch.Add(9 * time.Second), map[string]int{"tenant=acme": 4}}
	if !reflect.DeepEqual(plan.Goes, want) || plan.Stays.Exchanges != 8 {
		t.Errorf("goes %+v and stays %+v", plan.Goes, plan.Stays)
	}
	if _, err := NewPlan(t.Context(), dir, where(t, "tenant=acmee")); err == nil || !strings.Contains(err.Error(), "nothing would stay") {
		t.Errorf("a selection of nothing: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := plan.Apply(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("after Ctrl-C: %v", err)
	}
	wantHeld(t, dir, numbers(12, all))
	if slices.ContainsFunc(names(t, dir), func(name string) bool { return !segment.Named(name) }) {
		t.Errorf("a draft was left: %v", names(t, dir))
	}
}

func TestAKillLosesNothing(t *testing.T) {
	const segments, kills = 4, 12
	original := t.TempDir()
	record(t, original, segments)
	random, halfDone := rand.New(rand.NewPCG(16, 0)), 0
	for range kills {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(original)))
		child := exec.Command(os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), victimVariable+"="+dir), os.Stderr
		seen := names(t, dir)
		must(t, child.Start())
		ended := make(chan struct{})
		go func() { _ = child.Wait(); close(ended) }()
		// Each segment changes the folder five times. Counting those spreads the kills
		// over the work on a machine of any speed.
		for changes := 1 + random.IntN(4*segments); changes > 0; {
			select {
			case <-ended:
				changes = 0
			default:
				if now := names(t, dir); !slices.Equal(now, seen) {
					seen, changes = now, changes-1
				}
			}
		}
		_ = child.Process.Kill() // it may have ended
		<-ended

		left := held(t, dir)
		if kept := slices.DeleteFunc(slices.Clone(left), func(n int) bool { return !notAcme(n) }); !slices.Equal(kept, numbers(segments*perSegment, notAcme)) {
			t.Fatalf("after a kill that left %v, the capture holds %v", names(t, dir), left)
		} else if len(left) > len(kept) {
			halfDone++
		}
		wantRemains(t, apply(t, dir, where(t, "tenant!=acme")))
		wantHeld(t, dir, numbers(segments*perSegment, notAcme))
		wantGone(t, dir, secret)
	}
	t.Logf("%d of %d kills came before the end", halfDone, kills)
}

func TestALiveSegmentIsLeftAndReported(t *testing.T) {
	dir := t.TempDir()
	w, err := capture.Create(dir, capture.Run{ID: "run"}, capture.WriterOptions{})
	must(t, err)
	defer w.Close()
	write := func(from, to int) {
		for n := from; n < to; n++ {
			w.Write(exchange(n))
		}
		must(t, w.Flush())
	}
	write(0, 6)
	plan, err := NewPlan(t.Context(), dir, where(t, "tenant!=acme"))
	must(t, err)
	defer plan.Close()
	write(6, 9)
	done, err := plan.Apply(t.Context())
	must(t, err)
	wantRemains(t, done, "run_000001.open still holds 3 exchanges")
	write(9, 12)

	// A copy has no lock, like the segment of a writer that was killed.
	dead := t.TempDir()
	must(t, os.CopyFS(dead, os.DirFS(dir)))
	wantRemains(t, apply(t, dead, where(t, "tenant!=acme")))
	wantHeld(t, dead, numbers(12, notAcme))
	wantGone(t, dead, secret)

	out := filepath.Join(t.TempDir(), "out")
	_, err = Copy(t.Context(), []string{dir}, out, where(t, "tenant!=acme"))
	must(t, err)
	wantHeld(t, out, numbers(12, notAcme))

	must(t, w.Close())
	wantHeld(t, dir, numbers(12, all))
	done, err = plan.Apply(t.Context())
	must(t, err)
	wantRemains(t, done, "came meanwhile, and still holds 4 exchanges")
}

// A commit that failed is stored again in the next segment, and may leave bodies in the first.
func TestBytesOfAFailedCommitGoToo(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 1)
	a, err := segment.Create(dir, segment.Stem("died", 1), segment.NewPacker())
	must(t, err)
	a.AddRun([]byte(`{"id":"died","segment":1}`))
	a.AddRequest(nil, exchange(0).Request.Body)
	must(t, a.Commit())
	_, err = a.Seal()
	must(t, err)
	wantRemains(t, apply(t, dir, where(t, "tenant!=acme")))
	wantGone(t, dir, secret)
}

func TestARunOfWhichNothingStaysLosesItsRecords(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 1)
	w, err := capture.Create(dir, capture.Run{Settings: map[string]string{"model": "acme-7b"}}, capture.WriterOptions{})
	must(t, err)
	w.Write(exchange(0))
	must(t, w.Close())
	wantRemains(t, apply(t, dir, where(t, "tenant!=acme")))
	wantGone(t, dir, secret)
	wantHeld(t, dir, numbers(6, notAcme))
}

func TestADamagedSegmentIsLeftAndReported(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 3)
	path := filepath.Join(dir, names(t, dir)[0])
	data, err := os.ReadFile(path)
	must(t, err)
	// Records are stored before bodies, so the last zstd frame is one of bodies.
	data[bytes.LastIndex(data, []byte{0x28, 0xb5, 0x2f, 0xfd})+20] ^= 1
	must(t, os.WriteFile(path, data, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "junk.seg"), []byte("acme"), 0o600))

	wantRemains(t, apply(t, dir, where(t, "tenant!=acme")), "junk.seg", "Damaged, and left as it is: "+path)
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, data) {
		t.Fatalf("the damaged file was changed: %v", err)
	}

	// The remedy that the message gives.
	copied, err := Copy(t.Context(), []string{path}, filepath.Join(dir, "saved"), where(t, "tenant!=acme"))
	if must(t, err); len(copied.Damage) != 1 {
		t.Errorf("damage: %q", copied.Damage)
	}
	must(t, errors.Join(os.Remove(path), os.Remove(filepath.Join(dir, "junk.seg"))))
	wantGone(t, dir, secret)
	if exchanges, _ := read(t, dir); len(exchanges) != 12 {
		t.Errorf("%d exchanges, want 12", len(exchanges))
	}
}

func TestALinkIsNotTakenForItsFile(t *testing.T) {
	dir, links := t.TempDir(), t.TempDir()
	record(t, dir, 1)
	if err := os.Symlink(filepath.Join(dir, names(t, dir)[0]), filepath.Join(links, "link.seg")); err != nil {
		t.Skip(err)
	}
	wantRemains(t, apply(t, links, where(t, "tenant!=acme")), "link.seg is a link")
}

func TestAReaderGoesOnInTheNewSegments(t *testing.T) {
	const segments = 11 // more than a reader holds open
	dir := t.TempDir()
	record(t, dir, segments)
	r, err := capture.Open(dir)
	must(t, err)
	defer r.Close()
	apply(t, dir, where(t, "tenant!=acme"))
	var got []int
	for x, err := range r.Exchanges(capture.Query{RequestBodies: true}) {
		if must(t, err); notAcme(int(x.Number)) {
			got = append(got, int(x.Number))
		}
	}
	if !slices.Equal(got, numbers(segments*perSegment, notAcme)) || len(r.Damage()) > 0 {
		t.Errorf("read %v, with damage %v", got, r.Damage())
	}
}

func TestASessionFoundByContentGoes(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 3)
	wantRemains(t, apply(t, dir, where(t, "session!=run/0")))
	wantHeld(t, dir, numbers(18, notAcme))
}

func TestASessionWithoutAnIDGoesAtOnceOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 1)
	w, err := capture.Create(dir, capture.Run{ID: "second", Kind: capture.ProxyRun}, capture.WriterOptions{})
	must(t, err)
	defer w.Close()
	for n := 6; n < 12; n++ {
		x := exchange(n)
		x.Run = "second"
		w.Write(x)
	}
	must(t, w.Flush())
	if _, err := NewPlan(t.Context(), dir, where(t, "session!=run/0")); err == nil || !strings.Contains(err.Error(), ".open still holds 2 exchanges") {
		t.Fatalf("while the session goes on in a live segment: %v", err)
	}
	must(t, w.Close())
	wantRemains(t, apply(t, dir, where(t, "session!=run/0")))
	wantGone(t, dir, secret)
}

func TestASecondRunTakesNoOtherExchangeForAnID(t *testing.T) {
	dir := t.TempDir()
	w, err := capture.Create(dir, capture.Run{ID: "run"}, capture.WriterOptions{})
	must(t, err)
	numbered := exchange(0)
	numbered.IDs.Request = "2"
	for _, x := range []*capture.Exchange{numbered, exchange(1), exchange(2)} {
		w.Write(x)
	}
	must(t, w.Close())
	apply(t, dir, where(t, "id!=2"))
	wantHeld(t, dir, []int{1, 2})
	if _, err := NewPlan(t.Context(), dir, where(t, "id!=2")); err == nil || !strings.Contains(err.Error(), "only whole ids") {
		t.Errorf("the second run: %v", err)
	}
}

func TestAnEmptiedSegmentKeepsItsPlaceInTime(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 2)
	before, _ := segment.ParseName(names(t, dir)[0])
	var o Options
	o.Since = epoch.Add(8 * time.Second)
	apply(t, dir, o)
	wantHeld(t, dir, []int{8, 9, 10, 11})
	if after, _ := segment.ParseName(names(t, dir)[0]); after.Stem != before.Stem || !after.Last.Equal(before.Last) {
		t.Errorf("%s became %s", before, after)
	}
}

func TestCopy(t *testing.T) {
	dir, out := t.TempDir(), filepath.Join(t.TempDir(), "out")
	record(t, dir, 4)
	o := where(t, "tenant!=acme")
	o.Since = epoch.Add(7 * time.Second)
	copied, err := Copy(t.Context(), []string{dir}, out, o)
	must(t, err)
	want := numbers(24, func(n int) bool { return n >= 7 && notAcme(n) })
	wantHeld(t, out, want)
	wantGone(t, out, secret)
	wantHeld(t, dir, numbers(24, all))
	_, runs := read(t, out)
	if run := runs[0]; copied.Exchanges != len(want) || run.Missing != 0 || run.Ended.IsZero() || run.Dropped != 7 || len(run.Warnings) != 1 {
		t.Errorf("copied %+v of the run %+v", copied, run)
	}
	for to, words := range map[string]string{out: "holds a capture already", filepath.Join(dir, "below"): "would be read as a part of it"} {
		if _, err := Copy(t.Context(), []string{dir}, to, o); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("--out %s: %v", to, err)
		}
	}
}

func TestShapesInPlace(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, 2)
	if done := apply(t, dir, Options{ShapeKey: []byte("one key")}); done.Shaped != 12 || done.Removed != 0 {
		t.Errorf("%+v", done)
	}
	for _, text := range []string{secret, "globex", "nobody", "asks", "answer"} {
		wantGone(t, dir, text)
	}
	once, _ := read(t, dir)
	apply(t, dir, Options{ShapeKey: []byte("another")})
	if twice, _ := read(t, dir); len(once) != 12 || once[0].Request.Shape == nil || !reflect.DeepEqual(once, twice) {
		t.Errorf("a second pass changed the shapes, or there are none: %+v", twice)
	}
}
