package html

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/why"
	"github.com/tokentape/tokentape/internal/render"
)

// notableEach is how many requests the table has of each kind of trouble.
const notableEach = 50

// An Explainer says where the time of each exchange went.
type Explainer func([]*capture.Exchange) ([]why.Split, error)

// notable reads the exchanges once more. It returns when they ran, and those that
// were slowest, stalled longest or failed first, the longest first.
func (s Side) notable() (xs []*capture.Exchange, ran period, err error) {
	// Each ranking leaves out the exchanges for which it returns false.
	rankings := []func(*capture.Exchange) (time.Duration, bool){
		measure.E2EL, measure.TTFT, s.Series.LongestStall, measure.GaveUp,
		func(x *capture.Exchange) (time.Duration, bool) { return 0, measure.Failed(x) },
		func(x *capture.Exchange) (time.Duration, bool) { return measure.End(x), true },
	}
	tops := make([]*query.Top, len(rankings))
	for i := range tops {
		tops[i] = query.NewTop(notableEach)
	}
	for x, err := range s.Exchanges {
		if err != nil {
			return nil, ran, err
		}
		if x.Dialect == "" && s.Summary.Other > 0 {
			continue // it is in none of the figures
		}
		ran.include(x.Start, x.Start.Add(measure.End(x)))
		for i, rank := range rankings {
			if d, ok := rank(x); ok {
				tops[i].Add(x, float64(d))
			}
		}
	}
	for _, top := range tops {
		xs = append(xs, top.Exchanges()...)
	}
	slices.SortFunc(xs, func(a, b *capture.Exchange) int {
		return cmp.Or(cmp.Compare(measure.End(b), measure.End(a)), a.Start.Compare(b.Start), cmp.Compare(a.ID(), b.ID()))
	})
	return slices.Compact(xs), ran, nil
}

// requestTable lists the notable requests, and says when the side's traffic ran.
func (s Side) requestTable(explain Explainer) (section, period, error) {
	xs, ran, err := s.notable()
	if err != nil {
		return section{}, ran, err
	}
	splits, err := explain(xs)
	if err != nil {
		return section{}, ran, err
	}
	t := table{Sortable: true, Scrolls: true, Head: []string{
		"Request", "Outcome", "Start (UTC)", "Took (ms)", "TTFT (ms)", "Longest stall (ms)", "Prompt tokens", "Audio (s)", "Output tokens", "Model", "Labels", "Why",
	}}
	severalModels := slices.ContainsFunc(s.Summary.Groups, func(g *measure.Group) bool { return g.Model != s.Summary.Groups[0].Model })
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
			len(xs), requests(s.Series.Exchanges), notableEach, note)
	}
	return section{Title: "Slowest, stalled and failed requests", Note: note, Table: t.withoutEmptyColumns()}, ran, nil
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
