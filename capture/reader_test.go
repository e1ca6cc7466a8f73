package capture

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

func wantOrdered(t testing.TB, all []*Exchange) {
	t.Helper()
	if !slices.IsSortedFunc(all, func(a, b *Exchange) int { return a.Start.Compare(b.Start) }) {
		t.Fatal("the exchanges are not in order of start")
	}
}

func TestPodsReadAsOneInOrder(t *testing.T) {
	const pods, count = 8, 1200
	dir := t.TempDir()
	writers := make([]*Writer, pods)
	for i := range writers {
		writers[i] = create(t, filepath.Join(dir, "zone", string(rune('a'+i))), WriterOptions{SealEvery: time.Duration(i%2) * time.Nanosecond})
	}
	random := rand.New(rand.NewPCG(3, 4))
	for i, n := range random.Perm(count) {
		w := writers[i%pods]
		if w.Write(numbered(n)); random.IntN(50) == 0 {
			must(t, w.Flush())
		}
	}
	for _, w := range writers {
		must(t, w.Close())
	}
	r := open(t, dir)
	wantNumbered(t, r, 0, count)
	if len(r.Runs()) != pods {
		t.Errorf("found %d runs", len(r.Runs()))
	}
}

// Each commit here has one exchange that began before all the short ones. A
// reader that had to hold whole commits for their sake would hold everything.
func TestLongExchangesDoNotHoldTheCaptureInMemory(t *testing.T) {
	const commits, perCommit = 20, 100
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	for c := range commits {
		w.Write(&Exchange{Start: epoch.Add(time.Duration(c) - time.Hour)})
		writeNumbered(t, w, c*perCommit, (c+1)*perCommit)
	}
	must(t, w.Close())
	r := open(t, dir)
	p, most := newMerger(r, Query{}), 0
	for range p.merge(t.Context(), r.sources) {
		held := 0
		for _, c := range p.cursors {
			if c.loaded {
				held += c.left
			}
		}
		most = max(most, held)
	}
	if most == 0 || most > perCommit {
		t.Errorf("held %d exchanges at once", most)
	}
}

func TestQuery(t *testing.T) {
	dir := t.TempDir()
	targets := []string{"/v1/completions", "/v1/chat/completions?api-version=1", "/v1/audio/transcriptions", "/v1/audiobooks"}
	var runs []string
	for run := range 2 {
		w := create(t, dir, WriterOptions{})
		for n := 4 * run; n < 4*run+4; n++ {
			x := numbered(n)
			x.Request.Target, x.Model = targets[n%4], []string{"small", "large"}[n%2]
			w.Write(x)
		}
		must(t, w.Close())
		runs = append(runs, w.Run().ID)
	}
	r := open(t, dir)
	for _, c := range []struct {
		q    Query
		want []uint64
	}{
		{Query{Since: numbered(3).Start, Until: numbered(5).Start}, []uint64{3, 4}},
		{Query{Since: numbered(7).Start.Add(1)}, nil},
		{Query{Until: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), Model: "large"}, []uint64{1, 3, 5, 7}},
		{Query{Path: "/v1/chat/completions"}, []uint64{1, 5}},
		{Query{Path: "/v1/audio/"}, []uint64{2, 6}},
		{Query{Runs: runs[1:]}, []uint64{4, 5, 6, 7}},
	} {
		var got []uint64
		for _, x := range collect(t, r, c.q) {
			got = append(got, x.Number)
			if x.Request.Body != nil || x.Reply.Body != nil || x.Run != runs[x.Number/4] {
				t.Errorf("exchange %d has a body that was not asked for, or the run %q", x.Number, x.Run)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v selects %v, want %v", c.q, got, c.want)
		}
	}
}

func TestACopyCountsOnce(t *testing.T) {
	dir, early := t.TempDir(), t.TempDir()
	w := create(t, dir, WriterOptions{})
	writeNumbered(t, w, 0, 5)
	must(t, os.CopyFS(early, os.DirFS(dir)))
	writeNumbered(t, w, 5, 10)
	must(t, w.Close())
	wantNumbered(t, open(t, early), 0, 5)
	wantNumbered(t, open(t, early, dir, glob(t, dir, "*.seg")[0]), 0, 10)
}

func TestSealedNameEnclosesTheStarts(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	w.Write(&Exchange{Start: epoch.Add(1500 * time.Microsecond)})
	w.Write(&Exchange{Start: epoch.Add(time.Second + 1)})
	must(t, w.Close())
	name, ok := segment.ParseName(filepath.Base(glob(t, dir, "*")[0]))
	if !ok || !name.First.Equal(epoch.Add(time.Millisecond)) || !name.Last.Equal(epoch.Add(1001*time.Millisecond)) {
		t.Errorf("named %v", name)
	}
}

func TestWhatIsNoCapture(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "pod")
	must(t, os.Mkdir(dir, 0o700))
	prompts := filepath.Join(dir, "prompts.jsonl")
	must(t, os.WriteFile(prompts, []byte(`{"prompt":"hello"}`), 0o600))
	for path, want := range map[string]string{top: "holds no capture", prompts: "does not begin as a segment", top + "/missing": "missing"} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || Is(path) {
			t.Errorf("%s: Is says %t, and Open %v", path, Is(path), err)
		}
	}
	create(t, dir, WriterOptions{})
	if !Is(top) || !Is(dir) || !Is(glob(t, dir, "*.open")[0]) {
		t.Error("a capture is not recognised")
	}
}
