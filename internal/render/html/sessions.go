package html

import (
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/render"
)

// maxIndent keeps a long chain of side calls within its column.
const maxIndent = 6

var linkWords = map[session.LinkKind]string{
	session.First: "first", session.Turn: "next turn", session.Retry: "retry", session.Spawn: "sub-agent", session.Join: "after sub-agents",
}

// A bar is a stretch of a timeline, in percent of its width.
type bar struct {
	// Kind is a class of table.css.
	Kind         string
	From, Length float64
}

// sessions has the figures of the sessions and the timelines of the longest, if
// any session has several requests.
func (r Report) sessions() ([]section, error) {
	s := &r.Summary.Sessions
	if s.Linked == 0 {
		return nil, nil
	}
	figures := latencies("Sessions", measure.SessionFigures, s.Latency)
	figures.Note = fmt.Sprintf("%s: %d completed, %d with a failed request, %d cut short. Times are of the completed ones, in ms.",
		english.Plural(s.Count(), "session", ""), s.Completed, s.Failed, s.Cut)
	if s.Completed == 0 {
		figures.Note, figures.Table = "", newTable([][]string{{"Sessions", "With a failed request", "Cut short"}, {strconv.Itoa(s.Count()), strconv.Itoa(s.Failed), strconv.Itoa(s.Cut)}})
	}
	timelines, err := r.LongestSessions()
	all := []section{figures}
	for i, t := range timelines {
		all = append(all, timelineSection(i, t))
	}
	return all, err
}

func timelineSection(rank int, t session.Timeline) section {
	out := section{
		Title: "Longest session: " + render.PlainName(t.Name),
		Note:  fmt.Sprintf("%s in %s s. ", requests(t.Requests), render.Seconds(t.Lasted)),
		Table: table{Head: []string{"Request", "Link", "Gap (s)", "Start (s)", "Took (s)", "Outcome", "Timeline"}, Scrolls: true},
	}
	if len(t.Tree) < t.Requests {
		out.Note += fmt.Sprintf("The first %d are drawn. ", len(t.Tree))
	}
	if rank > 0 {
		out.Title = "Next longest session: " + render.PlainName(t.Name)
	} else {
		out.Note += "Links are inferred from ids, texts and times. A sub-agent is indented below the reply that started it. A thin line is the gap before a request, in which a tool ran or a person thought; grey is the wait for output, and blue the output."
	}
	var whole period
	for _, n := range t.Tree {
		whole.include(n.Start, n.Start.Add(measure.End(n.Exchange)))
	}
	for _, n := range t.Tree {
		gap := ""
		if n.Kind != session.First {
			gap = render.Seconds(n.Wait)
		}
		cells := out.Table.add(n.ID(), linkWords[n.Kind], gap, render.Seconds(n.Start.Sub(whole.from)), render.Seconds(measure.End(n.Exchange))).Cells
		cells[0].Copy, cells[0].Indent = true, min(n.Depth, maxIndent)
		out.Table.extend(outcomeCell(n.Exchange), cell{Bars: barsOf(n, whole)})
	}
	return out
}

func barsOf(n session.Node, whole period) []bar {
	percent := func(d time.Duration) float64 {
		return float64(int(1e4*d.Seconds()/max(whole.to.Sub(whole.from), 1).Seconds())) / 100
	}
	between := func(kind string, from, to time.Time) bar {
		return bar{kind, percent(from.Sub(whole.from)), percent(to.Sub(from))}
	}
	var bars []bar
	if n.Wait > 0 {
		bars = append(bars, between("pause", n.Due.Add(-n.Wait), n.Due))
	}
	end := n.Start.Add(measure.End(n.Exchange))
	if measure.Failed(n.Exchange) {
		return append(bars, between("failed", n.Start, end))
	}
	bars = append(bars, between("waiting", n.Start, end))
	if ttft, ok := measure.TTFT(n.Exchange); ok {
		bars = append(bars, between("output", n.Start.Add(ttft), end))
	}
	return bars
}
