package series

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// These bound the size of a page: the rows of the even sample, and the chunks and
// stalls that are drawn in each row.
const (
	evenRows  = 700
	maxTicks  = 120
	maxStalls = 12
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
}

func (s *Series) newRow(x *capture.Exchange, start time.Duration) Row {
	events := x.Reply.Events
	row := Row{
		ID: x.ID(), Model: x.Model, Prompt: x.Usage.Input, Outcome: x.Outcome, HeldBack: x.HeldBack,
		Start: start, End: measure.End(x), Events: len(events), Stalls: slices.Clone(s.stalls(x)),
	}
	ticks := min(len(events), maxTicks)
	for i := range ticks {
		row.Ticks = append(row.Ticks, events[i*(len(events)-1)/max(ticks-1, 1)].At)
	}
	return row
}

// addNotableRows adds the notable exchanges to the even sample, which must hide no trouble.
func (s *Series) addNotableRows(axis *axis) {
	for _, x := range s.Notable {
		start, _ := axis.place(x.Start)
		if id := x.ID(); !slices.ContainsFunc(s.Rows, func(r Row) bool { return r.ID == id }) {
			s.Rows = append(s.Rows, s.newRow(x, start))
		}
	}
	slices.SortStableFunc(s.Rows, func(a, b Row) int { return cmp.Compare(a.Start, b.Start) })
}
