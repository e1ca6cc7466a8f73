package session

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

// Whatever the threads and times, even with threads above each other, the links must
// replay the recording: each points back within its session, and the gap ends at the start.
func TestByTimesKeepsTheRecordedTimes(t *testing.T) {
	random, linked := rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		requests := make([]Timed, random.IntN(30))
		for i := range requests {
			start := time.Duration(random.IntN(40))
			requests[i] = Timed{strconv.Itoa(i), "t" + strconv.Itoa(random.IntN(4)), "t" + strconv.Itoa(random.IntN(8)), start, start + time.Duration(random.IntN(5))}
		}
		links := ByTimes(requests)
		for i, r := range requests {
			link, last := links[r.ID], time.Duration(-1)
			for _, id := range append([]string{link.Parent, link.SpawnedBy}, link.Joins...) {
				if id == "" {
					continue
				}
				j := slices.IndexFunc(requests[:i], func(o Timed) bool { return o.ID == id })
				if j < 0 || links[id].Session != link.Session || id == link.Parent && requests[j].Thread != r.Thread {
					t.Fatalf("%+v has %+v in %+v", r, link, requests)
				}
				last, linked = max(last, requests[j].End), linked+1
			}
			mustFollow := slices.ContainsFunc(requests[:i], func(o Timed) bool { return o.Thread == r.Thread && o.End <= r.Start })
			if last >= 0 && last+link.Think != r.Start || link.Think < 0 || mustFollow != (link.Parent != "") {
				t.Fatalf("%+v has %+v in %+v", r, link, requests)
			}
		}
	}
	if linked == 0 {
		t.Fatal("nothing was linked")
	}
}
