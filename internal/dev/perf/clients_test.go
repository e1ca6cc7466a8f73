//go:build linux

package main

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestErrorsAreJudgedByTheEnginesClock(t *testing.T) {
	at := func(ms int64) int64 { return 1_767_225_600_000_000_000 + ms*1e6 }
	// The engine got the request at 3 ms and wrote at 53, 103 and 153.
	seen := observation{
		Due: at(0), Sent: at(2), Chunks: []int64{at(54), at(111), at(154)},
		Text: fmt.Sprintf(`"created":1767225600 %d %d %d %d`, at(3), at(53), at(103), at(153)),
	}
	l := load{streams: 1, chunks: 3}
	v, err := measureErrors(l, cost{cpu: 30 * time.Microsecond}, []observation{seen})
	if err != nil || v.cpuPerChunk < 9.99 || v.cpuPerChunk > 10.01 || v.ttft[0] != 4 || v.late[0] != 2 || !slices.Equal(v.itl, []float64{7, 7}) {
		t.Errorf("got %+v, %v", v, err)
	}
	seen.Chunks = seen.Chunks[:2]
	if _, err := measureErrors(l, cost{}, []observation{seen}); err == nil {
		t.Error("a lost chunk passed")
	}
}

func TestAResultFileBecomesChunkTimes(t *testing.T) {
	seen, err := observationsOfResult([]byte(`{"ttfts":[0.25],"itls":[[0.5,0.125]],"generated_texts":["a b c"]}`))
	if err != nil || len(seen) != 1 || seen[0].Text != "a b c" || !slices.Equal(seen[0].Chunks, []int64{250e6, 750e6, 875e6}) {
		t.Errorf("got %+v, %v", seen, err)
	}
}
