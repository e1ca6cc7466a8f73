package main

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestSlowestScripts(t *testing.T) {
	const ms = time.Millisecond
	dir := t.TempDir()
	writeKnownCapture(t, filepath.Join(dir, "queued"), capture.Run{ID: "known"}, 60*ms, func(i int, x *capture.Exchange) {
		delay := func(by time.Duration, events []capture.Event) {
			for i := range events {
				events[i].At += by
			}
			x.Reply.Finish, x.Reply.End = x.Reply.Finish+by, x.Reply.End+by
		}
		switch i {
		case 7:
			delay(1654*ms, x.Reply.Events)
			x.Reply.EngineTimes = capture.EngineTimes{Prefill: 24 * ms, Decode: 40 * ms}
			x.Labels = []capture.Label{{Name: "tenant", Value: "ac\x1b[2Jme\n"}, {Name: "tier", Value: "9"}}
		case 11:
			delay(2000*ms, x.Reply.Events[2:])
			x.Labels = []capture.Label{{Name: "tier", Value: "10"}}
		case 20, 21:
			x.Outcome, x.Reply = capture.Timeout, capture.Reply{End: time.Duration(i) * time.Second}
		case 30:
			delay(time.Minute, x.Reply.Events)
			x.Dialect, x.Request.Target = "", "/health"
		}
	})
	runScripts(t, "testdata/slowest", []string{"KNOWN=" + dir, "TZ=UTC"})
}
