package html

import (
	"bytes"
	"iter"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

const (
	ms      = time.Millisecond
	hostile = `</script><img src=x onerror="document.title='run'">`
	secret  = "my private prompt"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// traffic has a request every 100 ms, each with its first token after ttft and
// the next ones 20 ms apart. The tenth stalls for 2 s and the twentieth fails.
func traffic(n int, ttft time.Duration, events func(i int) int) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		for i := range n {
			start := noon.Add(time.Duration(i) * 100 * ms)
			x := &capture.Exchange{Run: "r", Number: uint64(i), Due: start, Start: start, Model: hostile, Outcome: capture.OK}
			x.Request.Target = []string{"/a", "/b"}[i%2]
			x.Usage.Input = capture.Count{Tokens: 100 + i%900, Source: capture.FromEngine}
			x.Usage.Output = capture.Count{Tokens: events(i), Source: capture.FromEngine}
			buffer := make([]capture.Event, 0, events(i))
			for j := range events(i) {
				at := ttft + time.Duration(j)*20*ms
				if i == 9 && j >= 2 {
					at += 1980 * ms
				}
				buffer = append(buffer, capture.Event{At: at})
			}
			last := buffer[len(buffer)-1].At
			x.Reply = capture.Reply{Status: 200, Streamed: true, Events: buffer, Finish: last, End: last}
			if i == 19 {
				x.Outcome, x.ErrorType, x.ErrorMessage = capture.StreamError, hostile, secret+hostile
			}
			if !yield(x, nil) {
				return
			}
		}
	}
}

func fifty(int) int { return 50 }

func sideOf(t *testing.T, exchanges iter.Seq2[*capture.Exchange, error]) Side {
	t.Helper()
	queue := 4.0
	runs := []capture.Run{{ID: "r", Ended: noon.Add(time.Hour), Warnings: []string{hostile}, Engine: []capture.EngineSample{{At: noon.Add(time.Second), Waiting: &queue}}}}
	summary, err := measure.Summarize(runs, exchanges, measure.Options{})
	if err != nil {
		t.Fatal(err)
	}
	side, err := NewSide(summary, exchanges)
	if err != nil {
		t.Fatal(err)
	}
	return side
}

func reported(xs []*capture.Exchange) (splits []why.Split, err error) {
	for _, x := range xs {
		splits = append(splits, why.Reported(x))
	}
	return splits, nil
}

func reportOf(t *testing.T, side Side, showErrors bool) string {
	t.Helper()
	var page strings.Builder
	if err := (Report{Subject: hostile, Side: side, ShowErrors: showErrors, Explain: reported}).Write(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func comparisonOf(t *testing.T, base, slower iter.Seq2[*capture.Exchange, error]) string {
	t.Helper()
	runs := []capture.Run{{ID: "r", Ended: noon.Add(time.Hour)}}
	c, err := compare.Compare(compare.FromCapture("a", runs, base), compare.FromCapture("b", runs, slower), compare.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var page bytes.Buffer
	if err := Comparison(&page, c); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestReportOpensWithItsVerdictAndNeedsNothingElse(t *testing.T) {
	page := reportOf(t, sideOf(t, traffic(40, 200*ms, fifty)), false)
	rest := page
	for _, want := range []string{
		"1 of 40 requests failed", "1 stalled", "Warnings", "Latency distributions", "Load and latency over time",
		"own metrics", "against prompt length", "Requests and their chunks",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order", want)
		}
	}
	if outside := regexp.MustCompile(`https?://|<link|<img|@import|url\(`).FindString(page); outside != "" {
		t.Errorf("the page holds %s", outside)
	}
}

func TestUnstreamedSpeechHasChartsOfItsOwn(t *testing.T) {
	page := reportOf(t, sideOf(t, func(yield func(*capture.Exchange, error) bool) {
		for x := range traffic(9, 200*ms, fifty) {
			x.Reply.Streamed, x.Reply.Events, x.Speech = false, nil, &capture.Speech{Duration: 3 * time.Second}
			if !yield(x, nil) {
				return
			}
		}
	}), false)
	for text, want := range map[string]bool{
		"End-to-end latency against audio length": true, "Median end to end": true, "RTFx": true,
		"requests stalled": false, "<span>TTFT": false, "Cached prompt": false,
	} {
		if strings.Contains(page, text) != want {
			t.Errorf("%q is on the page: %v", text, !want)
		}
	}
}

func TestAStepThatEndedEarlyHasNoThroughput(t *testing.T) {
	summary := sideOf(t, traffic(9, 200*ms, fifty)).Summary
	s := Sweep{Steps: []Step{{Description: "whole", Summary: summary}, {Description: "cut", Summary: summary, EndedEarly: true}}}
	if l := s.latencyCurve("p99", firstColour, measure.FigureTTFT, 99); len(l.Notes) != 1 || l.Notes[0] != "whole" {
		t.Errorf("the curve has the steps %q", l.Notes)
	}
}

func TestErrorMessagesAreShownOnlyOnRequest(t *testing.T) {
	side := sideOf(t, traffic(40, 200*ms, fifty))
	if strings.Contains(reportOf(t, side, false), secret) || !strings.Contains(reportOf(t, side, true), secret) {
		t.Error("the message must be there with showErrors, and only then")
	}
}

func TestAMillionExchangesMakeASmallPage(t *testing.T) {
	// Every request that the waterfall can pick is long; the rest are short to save time.
	every := (1_000_000 + 699) / 700
	side := sideOf(t, traffic(1_000_000, 200*ms, func(i int) int {
		if i%every == 0 {
			return 2000 + rand.New(rand.NewPCG(uint64(i), 0)).IntN(100)
		}
		return 1
	}))
	// A comparison has two such sides.
	if size := len(reportOf(t, side, true)); size > 2_500_000 {
		t.Errorf("the page has %d bytes", size)
	}
}

func TestAPageReadsTheExchangesOnlyForItsSeries(t *testing.T) {
	passes := 0
	side := sideOf(t, func(yield func(*capture.Exchange, error) bool) {
		passes++
		traffic(2000, 200*ms, fifty)(yield)
	})
	page := reportOf(t, side, false)
	if passes != 3 {
		t.Errorf("%d passes, want one for the summary and two for the series", passes)
	}
	for _, x := range side.Series.Notable {
		if !strings.Contains(page, `{"id":"`+x.ID()+`"`) {
			t.Errorf("%s is in the table, but not in the waterfall", x.ID())
		}
	}
}

func TestNoExchangesMakeAPageToo(t *testing.T) {
	if page := reportOf(t, sideOf(t, traffic(0, 0, fifty)), false); !strings.Contains(page, "There are no requests") {
		t.Error(page)
	}
}
