package job

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/render"
)

var watchedAt = time.Date(2026, 3, 1, 14, 5, 30, 0, time.Local)

// watched is a request of a tenant that started so many seconds before watchedAt.
func watched(number uint64, secondsAgo, e2el time.Duration, tenant string) *capture.Exchange {
	start := watchedAt.Add(-secondsAgo * time.Second)
	return &capture.Exchange{
		Number: number, Due: start, Start: start, Dialect: "chat", Outcome: capture.OK, Labels: []capture.Label{{Name: "tenant", Value: tenant}},
		Reply: capture.Reply{Status: 200, End: e2el * time.Millisecond},
	}
}

func liveWriter(t *testing.T, dir string, run capture.Run) *capture.Writer {
	t.Helper()
	run.Kind, run.Began = capture.ProxyRun, watchedAt.Add(-time.Hour)
	w, err := capture.Create(dir, run, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func watchedCapture(t *testing.T) Watch {
	dir := t.TempDir()
	queue := func(secondsAgo time.Duration, waiting float64) capture.EngineSample {
		return capture.EngineSample{At: watchedAt.Add(-secondsAgo * time.Second), Waiting: &waiting}
	}
	w := liveWriter(t, dir, capture.Run{ID: "pod", Engine: []capture.EngineSample{queue(301, 99), queue(100, 4), queue(95, 2), queue(10, 12)}})
	failed := watched(5, 40, 1, "\x1b[2Jevil")
	failed.Outcome, failed.Reply.Status = capture.HTTPError, 503
	for _, x := range []*capture.Exchange{watched(1, 301, 9000, "acme"), watched(2, 300, 700, "acme"), watched(3, 140, 100, "acme"), watched(4, 91, 300, "bolt"), failed} {
		w.Write(x)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return Watch{Folders: []string{dir}, Window: 5 * time.Minute, SummaryOptions: SummaryOptions{Slowest: 2}}
}

// frameText has one space between words.
func frameText(t *testing.T, w Watch, now time.Time) string {
	t.Helper()
	frame, err := w.frame(t.Context(), now)
	if err != nil {
		t.Fatal(err)
	}
	lines := frame.Lines(render.Screen{})
	for i, line := range lines {
		lines[i] = strings.Join(strings.Fields(line), " ")
	}
	return strings.Join(lines, "\n")
}

func wantIn(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want\n%s\nin\n%s", want, text)
		}
	}
}

func TestFrameHasEachMinuteOfItsWindow(t *testing.T) {
	w := watchedCapture(t)
	wantIn(t, frameText(t, w, watchedAt), `Started OK Failed Cancelled TTFT TPOT E2EL Waiting
all 3 1 0 n/a n/a 300/692 12
14:05:00 0 0 0 n/a n/a n/a 12
14:04:00 0 1 0 n/a n/a n/a n/a
14:03:00 2 0 0 n/a n/a 200/298 4
14:02:00 0 0 0 n/a n/a n/a n/a
14:01:00 0 0 0 n/a n/a n/a n/a
14:00:30 1 0 0 n/a n/a 700/700 n/a

1 failed with http_error 503

Slowest e2el_ms outcome
pod/2 700.0 ok
pod/4 300.0 ok
`)
	// The queue of an engine that ends no request is still shown.
	quiet := frameText(t, w, watchedAt.Add(280*time.Second))
	if wantIn(t, quiet, "No selected request has started and ended", "12 waiting"); strings.Contains(quiet, "\n- ") {
		t.Errorf("a quiet window has a warning:\n%s", quiet)
	}
}

func TestFrameSelectsAndGroups(t *testing.T) {
	w := watchedCapture(t)
	w.By = "tenant"
	w.Where, _ = query.Parse([]string{"tenant!=bolt"})
	text := frameText(t, w, watchedAt)
	if wantIn(t, text, "all 2 1 0", "acme 2 0 0 n/a n/a 400/694", "evil 0 1 0"); strings.Contains(text, "\x1b") {
		t.Errorf("a label reached the terminal as it was: %q", text)
	}
	w.By = "session"
	wantIn(t, frameText(t, w, watchedAt), "pod/3 1 0 0")
	w.By = "team"
	wantIn(t, frameText(t, w, watchedAt), `no exchange has the field "team"; there are tenant`)
}

func TestFrameFitsAScreenAndCutsNoNumber(t *testing.T) {
	w := watchedCapture(t)
	frame, err := w.frame(t.Context(), watchedAt)
	if err != nil {
		t.Fatal(err)
	}
	frame.Folders = []string{"capture"}
	words := strings.Fields(strings.Join(frame.Lines(render.Screen{}), " "))
	for columns := 20; columns <= 80; columns++ {
		lines := frame.Lines(render.Screen{Columns: columns, Rows: 16})
		if len(lines) != 15 || !strings.HasSuffix(lines[14], "more lines)") {
			t.Fatalf("%d columns: %q", columns, lines)
		}
		for _, line := range lines[:14] {
			if utf8.RuneCountInString(line) > columns || slices.ContainsFunc(strings.Fields(line), func(word string) bool { return !slices.Contains(words, word) }) {
				t.Errorf("%d columns: %q", columns, line)
			}
		}
	}
}

func TestWatchOpensNoSegmentBeforeItsWindow(t *testing.T) {
	w := watchedCapture(t)
	old := liveWriter(t, w.Folders[0], capture.Run{ID: "old"})
	old.Write(watched(1, 400, 1, "acme"))
	if err := old.Close(); err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(w.Folders[0], "old*"))
	if err := os.WriteFile(paths[0], []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantIn(t, frameText(t, w, watchedAt), "Damaged segment")
	if err := os.Chtimes(paths[0], time.Time{}, watchedAt.Add(-399*time.Second)); err != nil {
		t.Fatal(err)
	}
	if text := frameText(t, w, watchedAt); strings.Contains(text, "Damaged") {
		t.Error(text)
	}
}

func TestWatchMissesNothingWhileSegmentsAreSealed(t *testing.T) {
	dir := t.TempDir()
	writer, err := capture.Create(dir, capture.Run{Kind: capture.ProxyRun}, capture.WriterOptions{SealEvery: time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	written := 0
	err = Watch{Folders: []string{dir}, Window: time.Hour, SummaryOptions: SummaryOptions{Slowest: 1}}.Run(ctx, func(frame *render.Frame) error {
		if frame.Summary.Completed != written {
			t.Errorf("%d of %d requests; %q", frame.Summary.Completed, written, frame.Summary.Warnings)
		}
		if written++; written == 15 {
			stop()
		}
		x := watched(uint64(written), 0, 1, "acme")
		x.Start = time.Now()
		writer.Write(x)
		return writer.Flush()
	})
	if err != nil || written != 15 {
		t.Errorf("after %d frames: %v", written, err)
	}
}
