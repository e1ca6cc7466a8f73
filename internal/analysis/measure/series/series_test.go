package series

import (
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const ms = time.Millisecond

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func stream(run string, start time.Duration, events ...time.Duration) *capture.Exchange {
	x := &capture.Exchange{Run: run, Start: noon.Add(start), Outcome: capture.OK}
	x.Usage.Input = capture.Count{Tokens: 7, Source: capture.FromEngine}
	x.Reply.Streamed = true
	for _, at := range events {
		x.Reply.Events = append(x.Reply.Events, capture.Event{At: at})
		x.Reply.Finish, x.Reply.End = at, at
	}
	return x
}

func seriesOf(t *testing.T, runs []capture.Run, exchanges ...*capture.Exchange) *Series {
	t.Helper()
	var all iter.Seq2[*capture.Exchange, error] = func(yield func(*capture.Exchange, error) bool) {
		for _, x := range exchanges {
			if !yield(x, nil) {
				return
			}
		}
	}
	summary, err := measure.Summarize(runs, all, measure.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s, err := New(summary, all)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRunsAreLaidEndToEnd(t *testing.T) {
	const day = 24 * time.Hour
	queue := 3.0
	runs := []capture.Run{{ID: "a"}, {ID: "b", Engine: []capture.EngineSample{
		{At: noon.Add(day - time.Second), Waiting: &queue}, {At: noon.Add(day + 500*ms), Waiting: &queue},
	}}}
	s := seriesOf(t, runs, stream("a", 0, 130*ms, 1000*ms), stream("b", day, 240*ms, 1000*ms), stream("b", day+50*ms, 440*ms))

	if !slices.Equal(s.Breaks, []time.Duration{time.Second}) || s.Rows[2].Start != 1050*ms {
		t.Errorf("breaks at %v, third request at %v", s.Breaks, s.Rows[2].Start)
	}
	if len(s.Engine) != 1 || s.Engine[0].At != 1500*ms {
		t.Errorf("engine samples: %+v", s.Engine)
	}
	var busy time.Duration
	for _, b := range s.Buckets {
		busy += b.Busy
	}
	if busy != 2440*ms {
		t.Errorf("requests were open for %v in all, want 2.44s", busy)
	}
	// Twenty buckets of 100 ms.
	if b := s.Buckets[0]; b.Started != 1 || b.MedianTTFT != 130 || b.Events != 0 || s.Buckets[1].Events != 1 || s.Buckets[1].MedianTTFT.Known() {
		t.Errorf("the first buckets: %+v", s.Buckets[:2])
	}
	if got := s.Buckets[9].LongestGap.Time; got != 870*ms {
		t.Errorf("longest gap %v, want 870ms", got)
	}
}

func TestGapsAreWithinAChoice(t *testing.T) {
	x := stream("a", 0, 10*ms, 11*ms, 30*ms, 31*ms, 50*ms)
	x.Reply.Events[1].Choice, x.Reply.Events[3].Choice = 1, 1
	gaps := 0
	for _, b := range seriesOf(t, nil, x).Buckets {
		if gaps += b.Gaps; b.GapSum != time.Duration(b.Gaps)*20*ms {
			t.Errorf("%d gaps of %v in all, want 20ms each", b.Gaps, b.GapSum)
		}
	}
	if gaps != 3 {
		t.Errorf("%d gaps, want 3", gaps)
	}
}

func TestSamplingHidesNoTrouble(t *testing.T) {
	var exchanges []*capture.Exchange
	for i := range 20_000 {
		exchanges = append(exchanges, stream("a", time.Duration(i)*ms, 50*ms, 60*ms, 70*ms))
		exchanges[i].Number = uint64(i)
	}
	exchanges[101].Reply.Events[2].At = 900 * ms
	exchanges[202].Outcome, exchanges[202].Reply.End = capture.Timeout, 5*time.Second
	exchanges[303].Reply.Events[2].At, exchanges[303].HeldBack = 900*ms, true
	exchanges[404].Reply.Events = []capture.Event{{At: 65 * ms}}
	exchanges[505].Reply.Finish = time.Second

	s := seriesOf(t, nil, exchanges...)
	rows := map[string]Row{}
	for _, row := range s.Rows {
		rows[row.ID] = row
	}
	for id, want := range map[string][]Gap{"a/101": {{60 * ms, 840 * ms, 2}}, "a/202": {{70 * ms, 4930 * ms, 3}}, "a/404": nil, "a/505": nil} {
		if row, drawn := rows[id]; !drawn || !slices.Equal(row.Stalls, want) {
			t.Errorf("%s: drawn %v, with the stalls %v; want %v", id, drawn, row.Stalls, want)
		}
	}
	if s.Stalled != 2 || len(rows) != len(s.Rows) || len(rows) > evenRows+3*NotableEach+2 || len(s.Scatter.Points) != maxPoints {
		t.Errorf("%d stalled, %d rows of %d requests, and %d points", s.Stalled, len(s.Rows), len(rows), len(s.Scatter.Points))
	}
}

func TestAStallThatNoOutputEndsIsAGap(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*capture.Exchange)
		gaps int
		want time.Duration
	}{
		"timed out":      {func(x *capture.Exchange) { x.Outcome = capture.Timeout }, 2, 3000 * ms},
		"client gave up": {func(x *capture.Exchange) { x.Outcome = capture.Cancelled }, 2, 3000 * ms},
		"left at once":   {func(x *capture.Exchange) { x.Outcome, x.Reply.End = capture.Cancelled, 35*ms }, 1, 23 * ms},
		"closed late":    {func(*capture.Exchange) {}, 1, 23 * ms},
		"times lost":     {func(x *capture.Exchange) { x.Outcome, x.Lost.Times = capture.Timeout, true }, 1, 23 * ms},
		"held back":      {func(x *capture.Exchange) { x.Outcome, x.HeldBack = capture.Timeout, true }, 0, 0},
	} {
		x := stream("a", 0, 10*ms, 33*ms)
		x.Reply.End = 3033 * ms
		c.edit(x)
		gaps, longest := 0, time.Duration(0)
		for _, b := range seriesOf(t, nil, x).Buckets {
			gaps, longest = gaps+b.Gaps, max(longest, b.LongestGap.Time)
		}
		if gaps != c.gaps || longest != c.want {
			t.Errorf("%s: %d gaps of up to %v, want %d and %v", name, gaps, longest, c.gaps, c.want)
		}
	}
}
