package series

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const (
	evenRows = 700
	// Sampling must hide no trouble, so the longest stalls, the first failures and
	// the slowest by TTFT and by E2EL get rows of their own.
	stalledRows = 60
	failedRows  = 40
	slowRows    = 20
	maxTicks    = 120
	maxStalls   = 12
)

// A Row is one request of the waterfall. Its other times count from Start.
type Row struct {
	ID      string
	Model   string
	Prompt  capture.Count
	Outcome capture.Outcome
	// HeldBack says that the gaps are the client's, so none counts as a stall.
	HeldBack bool

	Start, End time.Duration
	// Events counts the output events, of which Ticks has an even sample.
	Events int
	Ticks  []time.Duration
	// Stalls are the longest gaps that count as stalls, the longest first.
	Stalls []Gap

	// order is the row's place among all exchanges.
	order int
}

// A Gap is a time without output.
type Gap struct {
	From, Length time.Duration
	// After is the number of output events before it.
	After int
}

// finalSilence returns the time from the last output of a reply that did not end
// well to its end, or the zero Gap.
func finalSilence(x *capture.Exchange) Gap {
	events := x.Reply.Events
	if x.Outcome == capture.OK || x.HeldBack || x.Lost.Times || len(events) == 0 {
		return Gap{}
	}
	last := events[len(events)-1].At
	return Gap{last, measure.End(x) - last, len(events)}
}

func stallThreshold(summary *measure.Summary) time.Duration {
	const floor, factor = 100 * time.Millisecond, 10
	if median := summary.Latency[measure.FigureITL].Median(); median.Known() {
		return max(floor, time.Duration(factor*median*measure.Number(time.Millisecond)))
	}
	return floor
}

type waterfall struct {
	every, seen         int
	stall               time.Duration
	even, failed        []Row
	stalled, ttft, e2el ranking
}

func newWaterfall(exchanges int, stall time.Duration) *waterfall {
	return &waterfall{
		every: max(1, (exchanges+evenRows-1)/evenRows), stall: stall,
		stalled: ranking{size: stalledRows}, ttft: ranking{size: slowRows}, e2el: ranking{size: slowRows},
	}
}

// add reports whether the exchange stalled.
func (w *waterfall) add(x *capture.Exchange, start time.Duration) bool {
	stalls := w.stalls(x)
	row := func() Row { return newRow(x, w.seen, start, stalls) }
	if w.seen%w.every == 0 {
		w.even = append(w.even, row())
	}
	if measure.Failed(x) && len(w.failed) < failedRows {
		w.failed = append(w.failed, row())
	}
	if len(stalls) > 0 {
		w.stalled.add(stalls[0].Length, row)
	}
	if d, ok := measure.TTFT(x); ok {
		w.ttft.add(d, row)
	}
	if d, ok := measure.E2EL(x); ok {
		w.e2el.add(d, row)
	}
	w.seen++
	return len(stalls) > 0
}

// A ranking keeps the rows with the highest times; of equals, the first.
type ranking struct {
	size  int
	times []time.Duration
	rows  []Row
}

func (r *ranking) add(d time.Duration, row func() Row) {
	i := sort.Search(len(r.times), func(i int) bool { return r.times[i] < d })
	if i < r.size {
		kept := min(len(r.times), r.size-1)
		r.times, r.rows = slices.Insert(r.times[:kept], i, d), slices.Insert(r.rows[:kept], i, row())
	}
}

func (w *waterfall) stalls(x *capture.Exchange) []Gap {
	events := x.Reply.Events
	if x.HeldBack || len(events) == 0 {
		return nil
	}
	var stalls []Gap
	for i := 1; i < len(events); i++ {
		if from := events[i-1].At; events[i].At-from >= w.stall {
			stalls = append(stalls, Gap{from, events[i].At - from, i})
		}
	}
	if gap := finalSilence(x); gap.Length >= w.stall {
		stalls = append(stalls, gap)
	}
	slices.SortStableFunc(stalls, func(a, b Gap) int { return cmp.Compare(b.Length, a.Length) })
	return stalls[:min(len(stalls), maxStalls)]
}

func newRow(x *capture.Exchange, order int, start time.Duration, stalls []Gap) Row {
	events := x.Reply.Events
	row := Row{
		ID: x.ID(), Model: x.Model, Prompt: x.Usage.Input, Outcome: x.Outcome, HeldBack: x.HeldBack,
		Start: start, End: measure.End(x), Events: len(events), Stalls: slices.Clone(stalls), order: order,
	}
	ticks := min(len(events), maxTicks)
	for i := range ticks {
		row.Ticks = append(row.Ticks, events[i*(len(events)-1)/max(ticks-1, 1)].At)
	}
	return row
}

func (w *waterfall) rows() []Row {
	rows := slices.Concat(w.even, w.failed, w.stalled.rows, w.ttft.rows, w.e2el.rows)
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.order, b.order) })
	return slices.CompactFunc(rows, func(a, b Row) bool { return a.order == b.order })
}
