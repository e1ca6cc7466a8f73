package html

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/measure/series"
	"github.com/tokentape/tokentape/internal/analysis/why"
	"github.com/tokentape/tokentape/internal/render"
)

// An Explainer says where the time of each exchange went.
type Explainer func([]*capture.Exchange) ([]why.Split, error)

// requestTable lists the notable requests.
func (s Side) requestTable(explain Explainer) (section, error) {
	xs, ran := s.Series.Notable, s.ran()
	splits, err := explain(xs)
	if err != nil {
		return section{}, err
	}
	t := table{Sortable: true, Scrolls: true, Head: []string{
		"Request", "Outcome", "Start (UTC)", "Took (ms)", "TTFT (ms)", "Longest stall (ms)", "Prompt tokens", "Audio (s)", "Output tokens", "Model", "Labels", "Why",
	}}
	severalModels := slices.ContainsFunc(s.Summary.Breakdown, func(g *measure.BreakdownRow) bool { return g.Model != s.Summary.Breakdown[0].Model })
	for i, x := range xs {
		audio, model := "", ""
		if x.Speech != nil && x.Speech.Duration > 0 {
			audio = render.Decimal(measure.Number(x.Speech.Duration.Seconds()), 1)
		}
		if severalModels {
			model = render.PlainName(x.Model)
		}
		t.add()
		t.extend(
			cell{Text: x.ID(), Copy: true}, outcomeCell(x), cell{Text: ran.clock(x.Start)},
			timeCell(measure.End(x), true), timeCell(measure.TTFT(x)), timeCell(s.Series.LongestStall(x)),
			countCell(x.Usage.Input), cell{Text: audio}, countCell(x.Usage.Output),
			cell{Text: model, Wraps: true}, cell{Text: labelsOf(x), Wraps: true}, cell{Text: render.Why(splits[i]), Wraps: true},
		)
	}
	note := "A heading sorts by its column. For a request's prompt and answer, give its id to tokentape show."
	if len(xs) < s.Series.Exchanges {
		note = fmt.Sprintf("%d of %s: up to %d each of the slowest, the slowest to begin, the longest stalls, the first failures and the longest waits in vain. %s",
			len(xs), requests(s.Series.Exchanges), series.NotableEach, note)
	}
	note = strings.Join(append([]string{note}, render.WhyNotes(splits)...), " ")
	return section{Title: "Slowest, stalled and failed requests", Note: note, Table: t.withoutEmptyColumns()}, nil
}

func outcomeCell(x *capture.Exchange) cell {
	c := cell{Text: spaced(string(x.Outcome))}
	_, gaveUp := measure.GaveUp(x)
	switch {
	case x.Outcome == capture.HTTPError:
		c.Text, c.Tone = "HTTP "+strconv.Itoa(x.Reply.Status), bad
	case measure.Failed(x):
		c.Tone = bad
	case gaveUp:
		c.Text, c.Tone = "gave up", doubtful
	case x.HeldBack:
		c.Hint = "the client read slowly"
	}
	return c
}

func timeCell(d time.Duration, known bool) cell {
	if !known {
		return cell{}
	}
	return cell{Text: render.Decimal(measure.Milliseconds(d), 1)}
}

func countCell(c capture.Count) cell {
	switch c.Source {
	case "":
		return cell{}
	case capture.Estimated:
		return cell{Text: strconv.Itoa(c.Tokens), Hint: "estimated"}
	}
	return cell{Text: strconv.Itoa(c.Tokens)}
}

func labelsOf(x *capture.Exchange) string {
	var labels []string
	for _, label := range x.Labels {
		labels = append(labels, render.PlainName(label.Name)+"="+render.PlainName(label.Value))
	}
	return strings.Join(labels, ", ")
}
