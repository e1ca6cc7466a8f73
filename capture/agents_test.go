package capture

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestAgentsHistoriesAreStoredOnce(t *testing.T) {
	const agents, size, added, turns = 300, 400_000, 4000, 2
	text := prose(rand.New(rand.NewPCG(1, 2)), size+turns*added)
	turn := func(n int) *Exchange {
		x := numbered(n)
		x.Request.Body = bytes.Clone(text[:size+n/agents*added])
		for at := 0; at+1 < len(x.Request.Body); at += 50 {
			x.Request.Body[at], x.Request.Body[at+1] = 'A'+byte(n%agents/20), 'A'+byte(n%agents%20)
		}
		return x
	}
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	var first int64
	for n := range agents * turns {
		if w.Write(turn(n)); n%20 == 19 {
			must(t, w.Flush())
		}
		if n == agents-1 {
			first = folderSize(t, dir)
		}
	}
	must(t, w.Close())
	if stored := folderSize(t, dir); stored > first*104/100 || first > agents*size*7/10 {
		t.Errorf("the first turns take %d bytes, and all %d", first, stored)
	}
}

func TestASegmentGrowsOnlyWhileItsHistoryIsShared(t *testing.T) {
	for _, c := range []struct {
		name          string
		repeats, want int
		maxSize       int64
	}{{"shared", 2, 1, 0}, {"not shared", 1, 2, 0}, {"shared, in a small folder", 2, 2, 512 << 20}} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			w := create(t, dir, WriterOptions{MaxSize: c.maxSize})
			for n := range 18 {
				body := noise(byte(n), 4<<20)
				for range c.repeats {
					x := numbered(n)
					x.Request.Body = body
					w.Write(x)
				}
				must(t, w.Flush())
			}
			must(t, w.Close())
			if got := glob(t, dir, "*.seg"); len(got) != c.want {
				t.Errorf("the segments are %v", got)
			}
		})
	}
}
