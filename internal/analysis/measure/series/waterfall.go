package series

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const (
	evenRows = 700
	// Sampling must hide no trouble, so the longest stalls and the first failures
	// get rows of their own.
	stalledRows = 60
	failedRows  = 40
	maxTicks    = 120
	maxStalls   = 12
)

// A Row is one request of the waterfall. Its other times count from Start.
type Row struct {
	Number  uint64
	Model   string
	Outcome capture.Outcome
	// HeldBack says that the gaps are the client's, so none counts as a stall.
	HeldBack bool

	Start, End time.Duration
	// Events counts the output events, of which Ticks has an even sample.
	Events int
	Ticks  []time.Duration
	// Stalls are the longest gaps that count as stalls, the longest first.
	Stalls []Gap
}

// A Gap is a time without output.
type Gap struct{ From, Length time.Duration }

func stallThreshold(summary *measure.Summary) time.Duration {
	const floor, factor = 100 * time.Millisecond, 10
	if median := summary.Latency[measure.FigureITL].Median(); median.Known() {
		return max(floor, time.Duration(factor*median*measure.Number(time.Millisecond)))
	}
	return floor
}

type waterfall struct {
	every, seen           int
	stall                 time.Duration
	even, stalled, failed []Row
}

func newWaterfall(exchanges int, stall time.Duration) *waterfall {
	return &waterfall{every: max(1, (exchanges+evenRows-1)/evenRows), stall: stall}
}

// add reports whether the exchange stalled.
func (w *waterfall) add(x *capture.Exchange, start time.Duration) bool {
	stalls := w.stalls(x)
	switch {
	case w.seen%w.every == 0:
		w.even = append(w.even, newRow(x, start, stalls))
	case measure.Failed(x) && len(w.failed) < failedRows:
		w.failed = append(w.failed, newRow(x, start, stalls))
	case len(stalls) > 0:
		i, _ := slices.BinarySearchFunc(w.stalled, stalls[0], func(r Row, g Gap) int { return cmp.Or(longer(r.Stalls[0], g), -1) })
		if i < stalledRows {
			w.stalled = slices.Insert(w.stalled[:min(len(w.stalled), stalledRows-1)], i, newRow(x, start, stalls))
		}
	}
	w.seen++
	return len(stalls) > 0
}

func longer(a, b Gap) int { return cmp.Compare(b.Length, a.Length) }

func (w *waterfall) stalls(x *capture.Exchange) []Gap {
	events := x.Reply.Events
	if x.HeldBack || len(events) == 0 {
		return nil
	}
	var stalls []Gap
	last := events[0].At
	until := func(at time.Duration) {
		if at-last >= w.stall {
			stalls = append(stalls, Gap{last, at - last})
		}
		last = at
	}
	for _, event := range events {
		until(event.At)
	}
	// A reply that fell silent for good is the worst stall of all.
	if x.Outcome != capture.OK && !x.Lost.Times {
		until(measure.End(x))
	}
	slices.SortStableFunc(stalls, longer)
	return stalls[:min(len(stalls), maxStalls)]
}

func newRow(x *capture.Exchange, start time.Duration, stalls []Gap) Row {
	events := x.Reply.Events
	row := Row{
		Number: x.Number, Model: x.Model, Outcome: x.Outcome, HeldBack: x.HeldBack,
		Start: start, End: measure.End(x), Events: len(events), Stalls: slices.Clone(stalls),
	}
	ticks := min(len(events), maxTicks)
	for i := range ticks {
		row.Ticks = append(row.Ticks, events[i*(len(events)-1)/max(ticks-1, 1)].At)
	}
	return row
}

func (w *waterfall) rows() []Row {
	rows := slices.Concat(w.even, w.failed, w.stalled)
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Start, b.Start) })
	return rows
}
