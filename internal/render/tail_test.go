package render

import (
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/why"
)

func TestTheTailsSharesAddUp(t *testing.T) {
	mean := why.Unknown()
	mean.Source, mean.Queue, mean.Prefill, mean.Reason = why.FromEngine, 500, 100, "the reply was not streamed"
	tail := &why.Tail{Requests: 30, Of: 3000, From: 900 * time.Millisecond, Explained: 20, E2EL: 1000, Mean: mean}
	var p page
	p.section(TailSection(tail))
	const want = "Where the tail's time went: part mean_ms share queue 500.0 50% prefill 100.0 10% not known 400.0 40% " +
		"- The tail is the 30 slowest of 3,000 requests, which took 900 ms or more. The means are of 20 of them. Source: engine. " +
		"- Stalls are not told from decode: the reply was not streamed."
	if got := strings.Join(strings.Fields(p.String()), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAWhyNamesTwoPrompts(t *testing.T) {
	s := why.Unknown()
	s.Source, s.Stalled, s.StalledBy = why.FromEngine, 800, []string{"r/\x1b[2J", "r/2", "r/3"}
	if got := Why(s); !strings.HasPrefix(got, "stalled 800 ms by r/") || !strings.HasSuffix(got, ", r/2 and others") || strings.Contains(got, "\x1b") {
		t.Errorf("got %q", got)
	}
	if got := whySource(s); got != "engine, with inferred stalls" {
		t.Errorf("the source is %q", got)
	}
}
