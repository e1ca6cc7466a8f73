package measure

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func ended(id string) capture.Run {
	return capture.Run{ID: id, Kind: capture.ReplayRun, Began: epoch, Ended: epoch.Add(time.Hour)}
}

func summarize(runs []capture.Run, o Options, exchanges ...*capture.Exchange) *Summary {
	tally := NewTally(runs, o)
	for _, x := range exchanges {
		tally.Add(x)
	}
	return tally.Summary()
}

func inRun(id string) edit { return func(x *capture.Exchange) { x.Run = id } }
func model(m string) edit  { return func(x *capture.Exchange) { x.Model = m } }
func cached(n int) edit    { return func(x *capture.Exchange) { x.Usage.Cached = fromEngine(n) } }
func speech(s capture.Speech) edit {
	return func(x *capture.Exchange) { x.Speech = &s }
}

// The expected values are worked out by hand, by the rules of vLLM's client.
func TestThreeRequests(t *testing.T) {
	limits, err := ParseLimits([]string{"ttft:250", "tpot:20"})
	if err != nil {
		t.Fatal(err)
	}
	s := summarize([]capture.Run{ended("run")}, Options{Goodput: limits},
		stream(0, 100, 120, 150), with(stream(950, 200, 240), output(5)), stream(1000, 400))
	ttft, itl := s.Latency[FigureTTFT], s.Latency[FigureITL]
	near(t, "mean TTFT", ttft.Mean(), 233.33, 1e-4)
	near(t, "median TTFT", ttft.Median(), 200, 0)
	near(t, "std TTFT", ttft.Std(), 124.72, 1e-4)
	near(t, "p99 TTFT", ttft.Percentile(99), 396, 1e-9)
	near(t, "mean TPOT", s.Latency[FigureTPOT].Mean(), 17.5, 0)
	near(t, "mean ITL", itl.Mean(), 30, 0)
	near(t, "p99 ITL", itl.Percentile(99), 39.8, 1e-9)
	near(t, "peak output", s.PeakOutput, 5+1, 0) // vLLM would count the 3 frames of the first second
	near(t, "peak concurrency", s.PeakConcurrency, 2, 0)
	near(t, "duration", s.Seconds(), 1.4, 0)
	near(t, "goodput", s.Goodput(), 1/1.4, 1e-9)
	near(t, "output throughput", s.OutputThroughput(), 9/1.4, 1e-9)
	near(t, "total throughput", s.TotalThroughput(), 39/1.4, 1e-9)
}

func TestFailuresTakeTimeAndStayOutOfTheFigures(t *testing.T) {
	s := summarize(nil, Options{},
		stream(0, 100, 200),
		with(stream(0, 1, 2000), outcome(capture.StreamError)),
		with(stream(0, 300, 350), outcome(capture.Cancelled)),
		with(stream(0), outcome(capture.Cancelled), func(x *capture.Exchange) { x.Reply.End = 1500 * ms }))
	if s.Completed != 1 || s.Failed != 1 || s.Cancelled != 2 || s.GaveUp.Count() != 1 || s.Output.Sum != 2 {
		t.Errorf("totals: %+v", s.Totals)
	}
	near(t, "duration", s.Seconds(), 2, 0)
	near(t, "TTFT", s.Latency[FigureTTFT].Mean(), 200, 0)
	near(t, "ITL", s.Latency[FigureITL].Mean(), 75, 0)
	near(t, "E2EL", s.Latency[FigureE2EL].Mean(), 200, 0)
	near(t, "wait", s.GaveUp.Max(), 1500, 0)
}

func TestDurationIsTheUnionOfTheRuns(t *testing.T) {
	shard := func(id string, index int) capture.Run {
		run := ended(id)
		run.Shard = &capture.Shard{Group: "g", Index: index, Count: 2}
		return run
	}
	s := summarize([]capture.Run{ended("a"), ended("b"), ended("c"), shard("s0", 0), shard("s1", 1)}, Options{},
		with(stream(0, 1000), inRun("a")), with(stream(2000, 100), inRun("c")),
		with(stream(3000, 3000), inRun("b")), with(stream(4000, 1000), inRun("a")),
		with(stream(60_000, 1000), inRun("s0")), with(stream(63_000, 1000), inRun("s1")))
	near(t, "duration", s.Seconds(), 6+4, 0)
}

func TestPeakConcurrencyIsOfOneInstant(t *testing.T) {
	s := summarize(nil, Options{}, stream(0, 100), stream(100, 100), stream(200, 100), stream(3_600_000, 10, 20))
	near(t, "peak concurrency", s.PeakConcurrency, 1, 0)
	near(t, "peak output", s.PeakOutput, 3, 0)
}

func TestCachedShare(t *testing.T) {
	if s := summarize(nil, Options{}, stream(0, 1)); s.Cache.Share().Known() || s.Cache.Total().Known() {
		t.Errorf("with no count: %+v", s.Cache)
	}
	near(t, "all cold", summarize(nil, Options{}, with(stream(0, 1), cached(0))).Cache.Share(), 0, 0)
	near(t, "zeros left out", summarize(nil, Options{}, stream(0, 1), with(stream(0, 1), cached(8))).Cache.Share(), 0.4, 0)
	near(t, "beside a silent engine",
		summarize(nil, Options{}, with(stream(0, 1), model("silent")), with(stream(0, 1), cached(8))).Cache.Share(), 0.8, 0)
}

func TestSpeech(t *testing.T) {
	s := summarize(nil, Options{},
		with(stream(0, 2000), unstreamed, speech(capture.Speech{Duration: 30 * time.Second, Edits: 1, Words: 2})),
		with(stream(0, 1000), unstreamed, speech(capture.Speech{Duration: 10 * time.Second, Edits: 4, Words: 98})),
		with(stream(0, 1000), unstreamed, speech(capture.Speech{})),
		with(stream(0, 1000), outcome(capture.HTTPError), speech(capture.Speech{Duration: time.Hour, Edits: 9, Words: 9})))
	near(t, "RTFx", s.RTFx(), 20, 0)
	near(t, "WER", s.Speech.WER(), 0.05, 0)
	if s.OnePiece != 3 || s.Latency[FigureTPOT].Count() != 0 {
		t.Errorf("%d in one piece, %d with a TPOT", s.OnePiece, s.Latency[FigureTPOT].Count())
	}
}

func TestGroupsAndErrorsAreCapped(t *testing.T) {
	var exchanges []*capture.Exchange
	for i := range 1000 {
		exchanges = append(exchanges, with(stream(i, 1), model(fmt.Sprint(i)), outcome(capture.HTTPError),
			func(x *capture.Exchange) { x.ErrorType = fmt.Sprint(i) }))
	}
	s := summarize(nil, Options{}, exchanges...)
	if len(s.Breakdown) != maxRows+1 || !s.Breakdown[0].Other || s.Breakdown[0].Failed != 1000-maxRows {
		t.Errorf("%d rows, the first %+v", len(s.Breakdown), s.Breakdown[0])
	}
	if len(s.Errors) != maxErrors+1 || s.Errors[0].Count != 1000-maxErrors {
		t.Errorf("errors: %+v", s.Errors)
	}
}

func TestWarnings(t *testing.T) {
	pinned := func(tokens int, source capture.CountSource) edit {
		return func(x *capture.Exchange) {
			x.Origin = &capture.Origin{Pinned: capture.Count{Tokens: tokens, Source: source}}
		}
	}
	lagged := func(lag capture.Lag) edit {
		return func(x *capture.Exchange) { x.Due, x.Lag = x.Start.Add(-50*ms), lag }
	}
	setting := func(name, value string) func(*capture.Run) {
		return func(r *capture.Run) { r.Settings = map[string]string{name: value} }
	}
	for name, test := range map[string]struct {
		x     edit
		run   func(*capture.Run)
		query capture.Query
		want  string
	}{
		"nothing amiss":  {},
		"late":           {x: lagged(capture.Lag{}), want: "late by tokentape's own doing, 50 ms"},
		"slow to upload": {x: lagged(capture.Lag{Upload: 50 * ms})},
		"queued":         {x: lagged(capture.Lag{Slot: 50 * ms}), want: "waited for a place"},
		"coalesced":      {x: func(x *capture.Exchange) { x.Reply.Events[1].Coalesced = true }, want: "25.0% of the output events were coalesced"},
		"buffered":       {x: func(x *capture.Exchange) { x.Reply.Events = x.Reply.Events[2:] }, want: "1 of 2 streamed replies came in one piece"},
		"empty":          {x: func(x *capture.Exchange) { x.Reply.Events, x.Usage.Output.Tokens = nil, 0 }, want: "1 of 2 replies ended well but held no output"},
		"unreadable":     {x: func(x *capture.Exchange) { x.Reply.Header = []capture.Header{{Name: "Content-Encoding", Value: "lz4"}} }, want: "1 of 2 exchanges has a body in a Content-Encoding"},
		"held back":      {x: heldBack, want: "held back"},
		"times lost":     {x: func(x *capture.Exchange) { x.Lost.Times = true }, want: "1 reply lost its later chunk times"},
		"own clock":      {x: func(x *capture.Exchange) { x.KernelTimes = false }, want: "Kernel receive times were not used for 1 of 2"},
		"estimated":      {x: func(x *capture.Exchange) { x.Usage.Output.Source = capture.Estimated }, want: "estimated for 1 of 2"},
		"uncounted":      {x: func(x *capture.Exchange) { x.Usage.Input = capture.Count{} }, want: "1 of 2 requests has no count of input"},
		"an embedding":   {x: func(x *capture.Exchange) { unstreamed(x); x.Dialect, x.Usage.Output = "embeddings", capture.Count{} }},
		"warm":           {x: cached(10), want: "held 50% of the prompt tokens"},
		"a warm replay":  {x: cached(10), run: func(r *capture.Run) { r.Kind = capture.ReplayRun }, want: "--cache salt"},
		"a warm bench":   {x: cached(10), run: func(r *capture.Run) { r.Kind = capture.ReplayRun; setting("dataset-name", "random")(r) }, want: "--seed"},
		"salted":         {x: cached(10), run: setting("cache", "salt")},
		"obeyed":         {x: pinned(3, capture.FromEngine)},
		"disobeyed":      {x: pinned(4, capture.FromEngine), want: "did not obey the pinned length in 1 of 1 reply,"},
		"pinned guess":   {x: pinned(3, capture.Estimated), want: "1 of 1 pinned length was only an estimate"},
		"untimed clip":   {x: speech(capture.Speech{}), want: "length of 1 of 1 clip is unknown"},
		"failed":         {x: outcome(capture.Timeout), want: "1 of 2 requests failed"},
		"sampled":        {run: setting("sample", "0.1"), want: "a sample of 10%"},
		"dropped":        {run: func(r *capture.Run) { r.Dropped = 7 }, want: "7 exchanges were served but dropped"},
		"the writer's":   {run: func(r *capture.Run) { r.Warnings = []string{"Twice.", "Twice."} }, want: "Twice."},
		"died":           {run: func(r *capture.Run) { r.Ended = time.Time{} }, want: "Not every run has ended (run)"},
		"missing shards": {
			run:  func(r *capture.Run) { r.Shard = &capture.Shard{Group: "g", Index: 1, Count: 3} },
			want: "Missing from run g: shard 0/3, 2/3.",
		},
		"dead shard": {
			run: func(r *capture.Run) {
				r.Shard, r.Ended, r.Continues = &capture.Shard{Group: "g", Count: 1}, time.Time{}, true
			},
			want: "Died or still running in run g: shard 0/1.",
		},
		"shard that ends after the window": {
			run: func(r *capture.Run) {
				r.Shard, r.Ended, r.Continues = &capture.Shard{Group: "g", Count: 1}, time.Time{}, true
			},
			query: capture.Query{Until: epoch.Add(time.Minute)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			run, x := ended("run"), stream(1000, 100, 120, 140)
			if test.run != nil {
				test.run(&run)
			}
			if test.x != nil {
				test.x(x)
			}
			got := summarize([]capture.Run{run}, Options{Query: test.query}, stream(0, 100, 120, 140), x).Warnings
			// These replies give no cached count; TestCachedShareFromCounters covers that.
			got = slices.DeleteFunc(got, func(w string) bool { return strings.HasPrefix(w, "The cached share is unknown") })
			if test.want == "" && len(got) > 0 || test.want != "" && (len(got) != 1 || !strings.Contains(got[0], test.want)) {
				t.Errorf("warnings %q, want %q", got, test.want)
			}
		})
	}
}

func TestRunsOutsideTheWindowAreLeftOut(t *testing.T) {
	old, current := ended("old"), ended("run")
	old.Dropped, old.Ended, current.Dropped = 100, epoch.Add(-time.Hour), 1
	s := summarize([]capture.Run{old, current}, Options{Query: capture.Query{Since: epoch}}, stream(0, 100))
	if s.Dropped != 1 || !slices.EqualFunc(s.Runs, []string{"run"}, func(r capture.Run, id string) bool { return r.ID == id }) {
		t.Errorf("dropped %d in %v", s.Dropped, s.Runs)
	}
}

// BenchmarkMillion summarizes a million replies of 100 events from 40 models.
func BenchmarkMillion(b *testing.B) {
	var replies []*capture.Exchange
	for i := range 1000 {
		events := make([]int, 100)
		for j := range events {
			events[j] = 50 + i + 20*j + i*j%7
		}
		replies = append(replies, with(stream(0, events...), model(fmt.Sprint(i%40))))
	}
	b.ReportAllocs()
	for b.Loop() {
		tally := NewTally(nil, Options{})
		for i := range 1_000_000 {
			x := replies[i%len(replies)]
			x.Start = epoch.Add(time.Duration(i) * ms)
			x.Due = x.Start
			tally.Add(x)
		}
		for _, d := range tally.Summary().Latency {
			d.Median()
		}
	}
}
