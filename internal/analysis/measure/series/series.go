// Package series reduces any number of exchanges to what a chart can draw.
package series

import (
	"iter"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

const (
	maxBuckets = 400
	// perBucket is about the fewest exchanges in a bucket, for its percentiles.
	perBucket = 8
)

// A Series describes exchanges over time. Its times count from the first start,
// and leave out the pauses between runs.
type Series struct {
	Exchanges int
	// From and To are the first start and the last end.
	From, To time.Time
	// Breaks are the times at which a pause was left out.
	Breaks []time.Duration

	// Buckets follow each other from time 0, each Width long.
	Buckets []Bucket
	Width   time.Duration
	// Engine holds the engine's own metrics, one sample in each of maxBuckets at most.
	Engine  []EngineSample
	Scatter Scatter
	// Notable are the exchanges that were slowest, stalled longest, failed first or
	// waited longest in vain, the longest first.
	Notable []*capture.Exchange
	// Rows are an even sample and the notable exchanges, in order of start.
	Rows []Row
	// Stall is the shortest gap in the output that counts as a stall, and Stalled
	// the number of exchanges that have one.
	Stall   time.Duration
	Stalled int
}

// A Bucket is a slice of time. Latencies belong to the bucket in which their
// exchange started; events and gaps to the one in which they ended.
type Bucket struct {
	Started, Failed, Events int
	// Busy sums the time that each exchange was open within the bucket.
	Busy time.Duration

	MedianTTFT, P99TTFT measure.Number
	MedianE2EL, P99E2EL measure.Number

	Gaps   int
	GapSum time.Duration

	SlowestTTFT, SlowestE2EL, LongestGap Worst
}

// Worst is the highest of some times, and the exchange that had it.
type Worst struct {
	ID   string
	Time time.Duration
	// At is its place on the time axis.
	At time.Duration
}

func (w *Worst) add(x *capture.Exchange, d, at time.Duration) {
	if d > w.Time {
		*w = Worst{x.ID(), d, at}
	}
}

// An EngineSample is a capture.EngineSample on the series' time axis.
type EngineSample struct {
	At time.Duration
	capture.EngineSample
}

// New goes over the exchanges twice. They must come in order of start and be
// those of the summary.
func New(summary *measure.Summary, exchanges iter.Seq2[*capture.Exchange, error]) (*Series, error) {
	if summary.Other > 0 {
		exchanges = query.Filter(exchanges, func(x *capture.Exchange) bool { return x.Dialect != "" })
	}
	axis, err := newAxis(exchanges)
	if err != nil {
		return nil, err
	}
	count := min(max(axis.exchanges/perBucket, 20), maxBuckets)
	s := &Series{
		Exchanges: axis.exchanges,
		Buckets:   make([]Bucket, count),
		Width:     axis.length/time.Duration(count) + 1,
		Scatter:   newScatter(summary),
		Stall:     stallThreshold(summary),
	}
	for _, stretch := range axis.stretches[min(1, len(axis.stretches)):] {
		s.Breaks = append(s.Breaks, stretch.offset)
	}
	if n := len(axis.stretches); n > 0 {
		s.From, s.To = axis.stretches[0].from, axis.stretches[n-1].to
	}
	s.sampleEngine(summary.Runs, axis)

	var (
		ranked      = s.newRankings()
		seen, every = 0, max(1, (axis.exchanges+evenRows-1)/evenRows)
		ttft, e2el  measure.Distribution
		open        int // the bucket that ttft and e2el belong to
	)
	closeBuckets := func(upTo int) {
		for ; open < upTo; open++ {
			b := &s.Buckets[open]
			b.MedianTTFT, b.P99TTFT, b.MedianE2EL, b.P99E2EL = ttft.Median(), ttft.Percentile(99), e2el.Median(), e2el.Percentile(99)
			ttft, e2el = measure.Distribution{}, measure.Distribution{}
		}
	}
	for x, err := range exchanges {
		if err != nil {
			return nil, err
		}
		start, _ := axis.place(x.Start)
		closeBuckets(s.index(start))
		s.addLoad(x, start)
		ranked.add(x)
		if seen%every == 0 {
			s.Rows = append(s.Rows, s.newRow(x, start))
		}
		seen++
		if _, ok := s.LongestStall(x); ok {
			s.Stalled++
		}
		if d, ok := measure.E2EL(x); ok {
			e2el.Add(d)
			s.Buckets[open].SlowestE2EL.add(x, d, start)
		}
		if d, ok := measure.TTFT(x); ok {
			ttft.Add(d)
			s.Buckets[open].SlowestTTFT.add(x, d, start)
		}
		s.Scatter.add(x)
	}
	closeBuckets(count)
	s.Notable = ranked.exchanges()
	s.addNotableRows(axis)
	return s, nil
}

func (s *Series) index(t time.Duration) int { return min(int(t/s.Width), len(s.Buckets)-1) }

func (s *Series) addLoad(x *capture.Exchange, start time.Duration) {
	first, stop := s.index(start), start+measure.End(x)
	s.Buckets[first].Started++
	if measure.Failed(x) {
		s.Buckets[first].Failed++
	}
	for i := first; i <= s.index(stop); i++ {
		from := time.Duration(i) * s.Width
		s.Buckets[i].Busy += min(stop, from+s.Width) - max(start, from)
	}
	s.addOutput(x, start)
}

// addOutput takes gaps within a choice, as ITL does. Unlike ITL it also takes a
// stall that no output ended.
func (s *Series) addOutput(x *capture.Exchange, start time.Duration) {
	events, paced := x.Reply.Events, !x.HeldBack && !measure.OnePiece(x)
	// others holds the latest time of each choice that another has followed.
	others := map[int32]time.Duration{}
	for i, event := range events {
		s.Buckets[s.index(start+event.At)].Events++
		if i == 0 || !paced {
			continue
		}
		before, found := events[i-1].At, true
		if choice := events[i-1].Choice; choice != event.Choice {
			others[choice] = before
			before, found = others[event.Choice]
		}
		if found {
			s.addGap(x, event.At-before, start+event.At)
		}
	}
	if gap := finalSilence(x); gap.Length >= s.Stall {
		s.addGap(x, gap.Length, start+gap.From+gap.Length)
	}
}

func (s *Series) addGap(x *capture.Exchange, length, end time.Duration) {
	b := &s.Buckets[s.index(end)]
	b.Gaps++
	b.GapSum += length
	b.LongestGap.add(x, length, end)
}

func (s *Series) sampleEngine(runs []capture.Run, axis *axis) {
	var kept [maxBuckets + 1]*EngineSample
	for _, run := range runs {
		for _, sample := range run.Engine {
			if at, ok := axis.place(sample.At); ok {
				// Of several, the one with the longest queue says most.
				slot := &kept[at/(axis.length/maxBuckets+1)]
				if *slot == nil || sample.Waiting != nil && (*slot).Waiting != nil && *sample.Waiting > *(*slot).Waiting {
					*slot = &EngineSample{at, sample}
				}
			}
		}
	}
	for _, sample := range kept {
		if sample != nil {
			s.Engine = append(s.Engine, *sample)
		}
	}
}
