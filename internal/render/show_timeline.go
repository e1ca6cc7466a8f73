package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A moment is a line of an exchange's timeline.
type moment struct {
	// at counts from the exchange's start.
	at time.Duration
	// event is its name in JSON.
	event, words string
}

// maxPauses is the most gaps in the output that a timeline points out.
const maxPauses = 3

func timelineOf(x *capture.Exchange) (all []moment) {
	if !x.Due.IsZero() {
		all = append(all, moment{min(x.Due.Sub(x.Start), 0), "due", joinPresent("; then ", "due", lagWords(x.Lag))})
	}
	if x.Outcome == capture.Unreachable {
		all = append(all, moment{0, "start", "tried the engine"})
	} else {
		all = append(all, moment{0, "start", "sent to the engine"})
	}
	add := func(at time.Duration, event, words string) {
		if at > 0 {
			all = append(all, moment{at, event, words})
		}
	}
	r := &x.Reply
	add(r.Head, "head", fmt.Sprintf("reply's head, status %d", r.Status))
	if events := r.Events; len(events) > 0 {
		if r.FirstFrame < events[0].At {
			add(r.FirstFrame, "first_frame", "first frame, without output")
		}
		add(events[0].At, "first_output", "first output")
		if i := slices.IndexFunc(events, func(e capture.Event) bool { return !e.Reasoning }); i > 0 {
			add(events[i].At, "first_answer", "first output after the reasoning")
		}
		longest := pauses(events)
		for _, i := range slices.Sorted(slices.Values(longest[:min(len(longest), maxPauses)])) {
			add(events[i-1].At, "pause", fmt.Sprintf("pause after output %d of %d", i, len(events)))
			add(events[i].At, "resume", "output goes on")
		}
		if len(events) > 1 {
			add(events[len(events)-1].At, "last_output", fmt.Sprintf("last of %d outputs", len(events)))
		}
	} else {
		add(r.FirstFrame, "first_frame", "first frame")
	}
	add(measure.End(x), "end", "end: "+PlainName(string(x.Outcome)))
	slices.SortStableFunc(all, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	return all
}

func lagWords(lag capture.Lag) string {
	part := func(d time.Duration, what string) string {
		if d < 50*time.Microsecond { // would be written as 0.0
			return ""
		}
		return milliseconds(d) + " ms " + what
	}
	return joinPresent(", ", part(lag.Upload, "of upload"), part(lag.Turn, "for its turn"), part(lag.Slot, "for a slot"), part(lag.Connect, "to connect"))
}

// pauses returns the events that end the gaps that stand out, the longest first.
func pauses(events []capture.Event) []int {
	const least, timesMedian = 50 * time.Millisecond, 5
	gap := func(i int) time.Duration { return events[i].At - events[i-1].At }
	var ends []int
	for i := 1; i < len(events); i++ {
		if gap(i) > 0 { // events of one read say nothing of the pace
			ends = append(ends, i)
		}
	}
	if len(ends) == 0 {
		return nil
	}
	slices.SortStableFunc(ends, func(a, b int) int { return cmp.Compare(gap(b), gap(a)) })
	limit := max(least, timesMedian*gap(ends[len(ends)/2]))
	return slices.DeleteFunc(ends, func(i int) bool { return gap(i) < limit })
}

func milliseconds(d time.Duration) string { return Decimal(measure.Milliseconds(d), 1) }

func timelineSection(x *capture.Exchange) Section {
	row := func(at, after, words string) []string { return []string{fmt.Sprintf("%10s %10s", at, after), words} }
	out, moments := Section{Title: "Timeline", Rows: [][]string{row("At (ms)", "After", "")}}, timelineOf(x)
	if n := len(pauses(x.Reply.Events)); n > maxPauses {
		out.Title = fmt.Sprintf("Timeline, with the %d longest of %d pauses", maxPauses, n)
	}
	for i, m := range moments {
		after := ""
		if i > 0 {
			after = "+" + milliseconds(m.at-moments[i-1].at)
		}
		out.Rows = append(out.Rows, row(milliseconds(m.at), after, m.words))
	}
	return out
}
