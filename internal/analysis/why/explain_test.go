package why

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// nth starts n times 10 ms after the epoch.
func nth(n int, lasted time.Duration) *capture.Exchange {
	return &capture.Exchange{
		Run: "r", Number: uint64(n), Start: epoch.Add(time.Duration(n) * 10 * time.Millisecond), Dialect: "chat", Outcome: capture.OK,
		Reply: capture.Reply{Streamed: true, Events: []capture.Event{{At: lasted / 2}, {At: lasted}}, Finish: lasted, End: lasted},
	}
}

func TestOnlyTheNeighboursAreRead(t *testing.T) {
	decoded := 0
	c := Capture{Read: func(q capture.Query) query.Exchanges {
		return func(yield func(*capture.Exchange, error) bool) {
			for n := range 100_000 {
				if q.Selects(&capture.Exchange{Run: "r", Start: epoch.Add(time.Duration(n) * 10 * time.Millisecond)}) {
					decoded++
					yield(nth(n, time.Second), nil)
				}
			}
		}
	}}
	// The second lies in the window of the first, during which 100 others start.
	if _, err := c.Explain([]*capture.Exchange{nth(50_000, time.Second), nth(50_300, time.Second)}); err != nil {
		t.Fatal(err)
	}
	if want := 600 + 1 + 100 + 600; decoded != want {
		t.Errorf("%d exchanges were decoded, want %d", decoded, want)
	}
}

func TestNothingIsInferredFromAPartOfTheTraffic(t *testing.T) {
	for want, run := range map[string]capture.Run{
		"a sample": {Settings: map[string]string{"sample": "0.1"}},
		"dropped":  {Dropped: 1},
		"shard":    {Shard: &capture.Shard{Group: "g", Count: 2}},
	} {
		run.ID = "r"
		x := nth(0, time.Second)
		x.Reply.EngineTimes = capture.EngineTimes{Prefill: 100 * time.Millisecond, Decode: 500 * time.Millisecond}
		splits, err := Capture{Runs: []capture.Run{run}}.Explain([]*capture.Exchange{x})
		if s := splits[0]; err != nil || !strings.Contains(s.Reason, want) || s.Stalled.Known() || s.Decode != 500 {
			t.Errorf("got %+v and %v, want the engine's times and %q", s, err, want)
		}
	}
}

func TestStallsThatTheEngineContradictsAreNotGiven(t *testing.T) {
	reported := Unknown()
	reported.Source, reported.Decode = FromEngine, 100
	if s := combine(reported, steps.Split{Stalled: time.Second, StalledBy: []string{"r/1"}}); s.Stalled.Known() || s.StalledBy != nil || s.Decode != 100 || s.Reason == "" {
		t.Errorf("got %+v", s)
	}
}

func TestTheTailIsFoundInBoundedMemory(t *testing.T) {
	const n = 50_000
	var f TailFinder
	for i := range n {
		// Every length from 1 to n ms comes once, and a quarter of each is queue.
		lasted := time.Duration(i*7919%n+1) * time.Millisecond
		x := nth(i, lasted)
		x.Reply.Streamed, x.Reply.Events, x.Reply.EngineTimes.Queue = false, nil, lasted/4
		if f.Add(x); len(f.slowest) > 2*longestTail {
			t.Fatalf("%d requests are held", len(f.slowest))
		}
	}
	tail, err := f.Tail(Capture{})
	if err != nil {
		t.Fatal(err)
	}
	if tail.Requests != 500 || tail.From != 49_501*time.Millisecond || math.Abs(float64(tail.E2EL-49_750.5)) > 1 || tail.Mean.Queue != tail.E2EL/4 || tail.Mean.Decode.Known() {
		t.Errorf("got %+v", tail)
	}
}

func TestTheMeanOfTheTail(t *testing.T) {
	of := func(source string, stalled measure.Number, by ...string) *subject {
		return &subject{lasted: time.Second, split: Split{Source: source, Decode: 100, Stalled: stalled, StalledBy: by}}
	}
	unknown := &subject{split: Unknown()}
	for want, sample := range map[string][]*subject{
		"2 inferred 100 30 [b a]": {of(FromEngine, 20, "a"), of(Inferred, 40, "b", "a"), unknown},
		"2 engine 110 NaN []":     {of(FromEngine, 20, "a"), of(FromEngine, measure.Absent)},
		"0  NaN NaN []":           {of(Inferred, 20, "a"), unknown, unknown},
	} {
		var tail Tail
		tail.average(sample)
		if m := tail.Mean; fmt.Sprintf("%d %s %v %v %v", tail.Explained, m.Source, m.Decode, m.Stalled, m.StalledBy) != want {
			t.Errorf("got %+v, want %s", tail, want)
		}
	}
}
