package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/replay"
)

func TestProgressIsAPlainLineNowAndThen(t *testing.T) {
	var out strings.Builder
	p := &progress{out: &out}
	for second := 1; second <= 15; second++ {
		p.show(replay.Progress{Run: 1, Runs: 2, Elapsed: time.Duration(second) * time.Second, Share: float64(second) / 20, Sent: 20, Ended: second, Failed: 1, Over: second == 15})
	}
	want := "run 1/2:  50%  10s  10 done, 1 failed, 10 in flight\nrun 1/2:  75%  15s  15 done, 1 failed, 5 in flight\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestProgressBarFitsTheTerminal(t *testing.T) {
	var out strings.Builder
	p := &progress{out: &out, columns: func() int { return 28 }}
	p.show(replay.Progress{Share: 0.25})
	p.show(replay.Progress{Share: 1, Over: true})
	if want := "\r[=====               ]  25%\r[====================] 100%\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
