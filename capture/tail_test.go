package capture

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func newTail(t *testing.T, dir string, since int) *Tail {
	tail := NewTail(dir, Query{Since: numbered(since).Start, RequestBodies: true, ReplyBodies: true})
	t.Cleanup(func() { must(t, tail.Close()) })
	return tail
}

// readTail returns the numbers that are new and started before that of until.
func readTail(t *testing.T, tail *Tail, until int) (numbers []int) {
	t.Helper()
	for x, err := range tail.Read(t.Context(), numbered(until).Start) {
		must(t, err)
		wantEqual(t, x, numbered(int(x.Number)))
		numbers = append(numbers, int(x.Number))
	}
	return numbers
}

func span(first, end int) (numbers []int) {
	for n := first; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// settle reads until the Tail has given want numbers, since a folder's time can hide a change for a while.
func settle(t *testing.T, tail *Tail, until, want int, got []int) []int {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); len(got) < want && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		got = append(got, readTail(t, tail, until)...)
	}
	return append(got, readTail(t, tail, until)...)
}

func TestATailGivesEachExchangeOnceThroughSealsAndRestarts(t *testing.T) {
	for _, o := range []WriterOptions{{}, {SealEvery: time.Millisecond}} {
		const total, since = 1000, 20
		random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
		tail, dirs := newTail(t, dir, since), []string{dir, dir, filepath.Join(dir, "pod")}
		// Nothing but the positions may keep an exchange from coming twice.
		tail.given.Limit = 1
		got := readTail(t, tail, 0)
		writers := []*Writer{create(t, dirs[0], o), create(t, dirs[1], o), create(t, dirs[2], o)}
		// They end in another order than they started in.
		order := span(0, total)
		for part := range slices.Chunk(order, 100) {
			random.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
		}
		for step := range total / 10 {
			i := random.IntN(len(writers))
			for _, n := range order[step*10:][:10] {
				writers[i].Write(numbered(n))
			}
			if must(t, writers[i].Flush()); i > 0 && random.IntN(10) == 0 {
				must(t, writers[i].Close())
				writers[i] = create(t, dirs[i], o)
			}
			// For a stretch it falls behind.
			if until := max(step*10-30, 0); step < 40 || step > 80 {
				numbers := readTail(t, tail, until)
				if got = append(got, numbers...); len(numbers) > 0 && slices.Max(numbers) >= until {
					t.Fatalf("got %v before %d", numbers, until)
				}
			}
		}
		got = settle(t, tail, total, total-since, got)
		if slices.Sort(got); !slices.Equal(got, span(since, total)) {
			t.Fatalf("got %d exchanges: %v", len(got), got)
		}
		if deleted, damage := tail.Missing(), tail.Damage(); deleted != 0 || damage != nil {
			t.Errorf("lost %d, damage %v", deleted, damage)
		}
		for _, w := range writers {
			must(t, w.Close())
		}
		eventually(t, "every segment is let go", func() bool { return readTail(t, tail, total) == nil && len(tail.pending) == 0 })
	}
}

func TestATailCountsWhatWasDeletedUnread(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{SealEvery: time.Nanosecond})
	sealAndDelete := func(first, end int, meanwhile func()) {
		writeNumbered(t, w, first, end)
		eventually(t, "the segment is sealed", func() bool { return len(glob(t, dir, "*.open")) == 0 })
		meanwhile()
		for _, path := range glob(t, dir, "*.seg") {
			must(t, os.Remove(path))
		}
	}
	tail := newTail(t, dir, 100)
	sealAndDelete(0, 50, func() {})
	sealAndDelete(50, 100, func() { readTail(t, tail, 0) })
	// Seven are never seen, and five are seen before their time.
	sealAndDelete(100, 107, func() {})
	sealAndDelete(107, 112, func() {
		eventually(t, "the segment is seen", func() bool { return readTail(t, tail, 0) == nil && len(tail.pending) > 0 })
	})
	writeNumbered(t, w, 112, 115)
	got := settle(t, tail, 200, 3, nil)
	if deleted, damage := tail.Missing(), tail.Damage(); deleted != 12 || damage != nil || !slices.Equal(got, span(112, 115)) {
		t.Errorf("got %v, lost %d, damage %v", got, deleted, damage)
	}
}

func TestATailGoesOnPastADamagedSegment(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "junk.seg"), noise(1, 5000), 0o600))
	writeNumbered(t, create(t, dir, WriterOptions{}), 0, 3)
	tail := newTail(t, dir, 0)
	got := readTail(t, tail, 10)
	if damage := tail.Damage(); len(damage) != 1 || !slices.Equal(got, span(0, 3)) {
		t.Errorf("got %v, damage %v", got, damage)
	}
}

func TestAPollCostsNoMoreInALargeCapture(t *testing.T) {
	dir := t.TempDir()
	for n := range 20 {
		old := create(t, dir, WriterOptions{})
		writeNumbered(t, old, n, n+1)
		must(t, old.Close())
	}
	w, tail := create(t, dir, WriterOptions{}), newTail(t, dir, 0)
	for n := 20; n < 320; n++ {
		writeNumbered(t, w, n, n+1)
	}
	readTail(t, tail, 1000)
	// Listing the folder or the live segment again would allocate for each entry.
	until := numbered(1000).Start
	poll := func() {
		for range tail.Read(t.Context(), until) {
			t.Error("an exchange came twice")
		}
	}
	if idle := testing.AllocsPerRun(100, poll); idle > 20 {
		t.Errorf("an idle poll allocates %.0f times", idle)
	}
	live := tail.pending[0].held
	commit := testing.AllocsPerRun(5, func() { writeNumbered(t, w, 0, 1) })
	both := testing.AllocsPerRun(5, func() {
		writeNumbered(t, w, 0, 1)
		if changed, err := live.Refresh(); !changed || err != nil {
			t.Fatal(changed, err)
		}
	})
	if both-commit > 200 {
		t.Errorf("after 300 commits, reading one more allocates %.0f times", both-commit)
	}
}
