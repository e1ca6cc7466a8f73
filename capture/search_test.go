package capture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// searchable writes two runs of the same 3,000 numbers, a second apart. Number 7 starts
// last of all, as one that waited for its turn does.
func searchable(t *testing.T) (dir string, all []*Exchange) {
	dir = t.TempDir()
	for _, run := range []string{"one", "two"} {
		w, err := Create(dir, Run{ID: run, Kind: ProxyRun}, WriterOptions{})
		must(t, err)
		for n := range 3000 {
			x := numbered(n)
			x.Run, x.IDs.Request = run, fmt.Sprint("req-", n/2)
			if x.Start = epoch.Add(time.Duration(n) * time.Second); n == 7 {
				x.Start = epoch.Add(time.Hour)
			}
			all = append(all, x)
			w.Write(x)
		}
		must(t, w.Close())
	}
	return dir, all
}

func TestSearchFindsWhatDecodingAllDoes(t *testing.T) {
	dir, all := searchable(t)
	r, random := open(t, dir), rand.New(rand.NewPCG(1, 2))
	texts := []string{"/0", "07", "wo/7", "x/7", "req-", "req-1", "2999", "/"}
	for range 10 {
		x := all[random.IntN(len(all))]
		texts = append(texts, x.IDs.Request, x.ID()[random.IntN(len(x.ID())):])
	}
	for _, text := range texts {
		var got, want []string
		for _, x := range all {
			if x.IDs.Request == text || strings.HasSuffix(x.ID(), text) {
				want = append(want, x.ID())
			}
		}
		for x, err := range r.Search(t.Context(), text)(Query{}) {
			must(t, err)
			got = append(got, x.ID())
		}
		for _, id := range want {
			if !slices.Contains(got, id) {
				t.Fatalf("%q: %s was not found", text, id)
			}
		}
		if len(got) > len(want)+len(all)/50 {
			t.Errorf("%q: %d exchanges were decoded to find %d", text, len(got), len(want))
		}
	}
}

func TestExchangeByID(t *testing.T) {
	dir, all := searchable(t)
	r := open(t, dir)
	for _, i := range []int{0, 7, 1234, 2999, 3000, 5999} {
		x, err := r.Exchange(t.Context(), all[i].ID())
		if must(t, err); x == nil {
			t.Fatalf("%s was not found", all[i].ID())
		}
		if x.ID() != all[i].ID() || string(x.Request.Body) != string(all[i].Request.Body) || string(x.Reply.Body) != string(all[i].Reply.Body) {
			t.Errorf("asked for %s, and got %s or other bodies", all[i].ID(), x.ID())
		}
	}
	for _, id := range []string{"", "one", "one/", "one/3000", "one/07", "ne/7", "one/-1", "three/1"} {
		if x, err := r.Exchange(t.Context(), id); x != nil || err != nil {
			t.Errorf("%q gave %v, %v", id, x, err)
		}
	}
	since, until, err := r.likelyStart(t.Context(), "one", 1234)
	if at := all[1234].Start; err != nil || at.Before(since) || at.After(until) || until.Sub(since) > 30*time.Second {
		t.Errorf("looked for a start of %v from %v to %v: %v", at, since, until, err)
	}
}

func TestSearchTellsOfWhatItCouldNotRead(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	for n := range 3000 {
		x := numbered(n)
		x.Request.Body, x.Reply.Body = nil, nil
		w.Write(x)
	}
	must(t, w.Close())
	r, file := open(t, dir), glob(t, dir, "*.seg")[0]
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var last error
	for _, last = range r.Search(ended, "nowhere")(Query{}) {
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("an interrupted search ended with %v", last)
	}

	info, err := os.Stat(file)
	must(t, err)
	must(t, os.Truncate(file, info.Size()/4))
	for range r.Search(t.Context(), "nowhere")(Query{}) {
	}
	if len(r.Damage()) != 1 {
		t.Errorf("damage: %v", r.Damage())
	}
}
