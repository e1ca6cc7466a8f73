package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// writeKnownCapture writes a run of 40 replies, ten a second from 12:00 UTC, of
// two models in turn. Each has five tokens 10 ms apart, the first after ttft.
func writeKnownCapture(t *testing.T, dir string, run capture.Run, ttft time.Duration, edit func(int, *capture.Exchange)) {
	t.Helper()
	run.Kind, run.Trace, run.Began = capture.ReplayRun, "known", time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	w, err := capture.Create(dir, run, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 40 {
		at := run.Began.Add(time.Duration(i) * 100 * time.Millisecond)
		x := &capture.Exchange{
			Number: uint64(i), Due: at, Start: at, Dialect: "chat", Model: fmt.Sprint("model-", i%2), Outcome: capture.OK, KernelTimes: true,
			Origin:  &capture.Origin{ID: fmt.Sprint("request-", i)},
			Request: capture.Request{Method: "POST", Target: "/v1/chat/completions"},
			Reply:   capture.Reply{Status: 200, Streamed: true, FirstFrame: 10 * time.Millisecond},
		}
		x.Usage.Input = capture.Count{Tokens: 10 + i, Source: capture.FromEngine}
		x.Usage.Output = capture.Count{Tokens: 5, Source: capture.FromEngine}
		for token := range time.Duration(5) {
			x.Reply.Finish = ttft + token*10*time.Millisecond
			x.Reply.Events = append(x.Reply.Events, capture.Event{At: x.Reply.Finish})
		}
		x.Reply.End = x.Reply.Finish
		if edit != nil {
			edit(i, x)
		}
		w.Write(x)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestFigureScripts(t *testing.T) {
	const ms = time.Millisecond
	dir := t.TempDir()
	write := func(name string, run capture.Run, ttft time.Duration, edit func(int, *capture.Exchange)) {
		writeKnownCapture(t, filepath.Join(dir, name), run, ttft, edit)
	}
	write("base", capture.Run{}, 60*ms, nil)
	write("slow", capture.Run{}, 90*ms, nil)
	write("failing", capture.Run{Dropped: 3}, 30*ms, func(i int, x *capture.Exchange) {
		if i < 2 {
			x.Outcome, x.Reply.Status, x.ErrorType, x.ErrorMessage = capture.HTTPError, 400, "too_long", "cannot fit: my secret"
		}
	})
	write("warm", capture.Run{}, 20*ms, func(_ int, x *capture.Exchange) { x.Usage.Cached = x.Usage.Input })
	write("cold", capture.Run{}, 60*ms, func(_ int, x *capture.Exchange) { x.Usage.Cached.Source = capture.FromEngine })
	write("shards", capture.Run{Shard: &capture.Shard{Group: "job", Index: 0, Count: 3}}, 60*ms, nil)
	write("shards", capture.Run{Shard: &capture.Shard{Group: "job", Index: 2, Count: 3}}, 80*ms, nil)

	write("damaged", capture.Run{}, 60*ms, nil)
	segments, err := filepath.Glob(filepath.Join(dir, "damaged", "*"))
	if err != nil || len(segments) == 0 {
		t.Fatalf("no segment: %v", err)
	}
	write("damaged", capture.Run{}, 90*ms, nil)
	if err := os.Truncate(segments[0], 100); err != nil {
		t.Fatal(err)
	}
	runScripts(t, "testdata/figures", []string{"KNOWN=" + dir})
}
