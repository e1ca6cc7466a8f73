package html

import (
	_ "embed"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

//go:embed testdata/tables_probe.js
var tablesProbe string

const scriptedRun = "20260101T120000Z-0123abcd"

// scripted has n requests a second apart, of ten tokens from 100 ms to 280 ms, as
// changed by edit.
func scripted(n int, edit func(i int, x *capture.Exchange)) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		for i := range n {
			start := noon.Add(time.Duration(i) * time.Second)
			x := &capture.Exchange{Run: scriptedRun, Number: uint64(i), Due: start, Start: start, Dialect: "chat", Outcome: capture.OK}
			x.Usage.Input = capture.Count{Tokens: 100, Source: capture.FromEngine}
			x.Usage.Output = capture.Count{Tokens: 10, Source: capture.FromEngine}
			x.Reply = capture.Reply{Status: 200, Streamed: true, FirstFrame: 50 * ms, Finish: 280 * ms, End: 280 * ms}
			for j := range time.Duration(10) {
				x.Reply.Events = append(x.Reply.Events, capture.Event{At: 100*ms + j*20*ms})
			}
			if edit(i, x); !yield(x, nil) {
				return
			}
		}
	}
}

// delay holds up the output from that event on.
func delay(x *capture.Exchange, event int, by time.Duration) {
	for i := event; i < len(x.Reply.Events); i++ {
		x.Reply.Events[i].At += by
	}
	x.Reply.Finish += by
	x.Reply.End += by
}

func giveUp(x *capture.Exchange) {
	x.Outcome, x.Reply = capture.Cancelled, capture.Reply{End: 900 * ms}
}

// amongHealthy hides three requests, of which only the first is among the slowest.
func amongHealthy(i int, x *capture.Exchange) {
	switch {
	case i == 1234:
		delay(x, 0, 1614*ms)
		x.Usage.Input.Tokens, x.Labels = 9000, []capture.Label{{Name: "tenant", Value: hostile}}
		x.Reply.EngineTimes = capture.EngineTimes{Prefill: 24 * ms, Decode: 180 * ms}
	case i == 777:
		delay(x, 5, 280*ms)
	case i == 1901:
		x.Outcome, x.Reply = capture.HTTPError, capture.Reply{Status: 503, End: 5 * ms}
	case i < 100:
		delay(x, 0, 500*ms)
	}
}

func transcribe(_ int, x *capture.Exchange) {
	x.Reply.Streamed, x.Reply.Events, x.Usage.Output.Source = false, nil, capture.Estimated
	x.Speech = &capture.Speech{Duration: 7 * time.Second, Edits: 1, Words: 20}
}

func written(t *testing.T, write func(*strings.Builder) error) string {
	t.Helper()
	var page strings.Builder
	if err := write(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

// agentPage has a session of 10 s: a turn, its sub-agent, and a turn that fails.
func agentPage(t *testing.T) string {
	t.Helper()
	exchanges := scripted(3, func(i int, x *capture.Exchange) {
		x.Session, x.Start = hostile, noon.Add([]time.Duration{0, 3, 9}[i]*time.Second)
		x.Due = x.Start
		if delay(x, 0, 900*ms); i == 2 {
			x.Outcome, x.Reply = capture.Timeout, capture.Reply{End: time.Second}
		}
		delay(x, 9, []time.Duration{820 * ms, 820 * ms, 0}[i])
	})
	var xs []*capture.Exchange
	for x := range exchanges {
		xs = append(xs, x)
	}
	tree := session.Tree(xs, []session.Link{{}, {SpawnedBy: xs[0].ID(), Think: time.Second}, {Parent: xs[0].ID(), Joins: []string{xs[1].ID()}, Think: 4 * time.Second}})
	side := sideOf(t, exchanges)
	side.Summary.Sessions = measure.Sessions{Failed: 1, Linked: 1}
	side.Summary.By, side.Summary.Groups = "tenant", []measure.Group{{Value: "acme", Summary: sideOf(t, exchanges).Summary}}
	side.Summary.Groups = append(side.Summary.Groups, measure.Group{Value: strings.Repeat("W", 60), Summary: side.Summary.Groups[0].Summary})
	side.Summary.Answers = &measure.Answers{Total: 2, Judged: 2, Malformed: 1, Failed: map[string]int{"loop": 1}}
	return written(t, func(w *strings.Builder) error {
		return Report{Side: side, Selection: "--only-model " + hostile, Explain: reported, LongestSessions: func() ([]session.Timeline, error) {
			return []session.Timeline{{Name: hostile, Requests: 3, Lasted: 10 * time.Second, Tree: tree}}, nil
		}}.Write(w)
	})
}

// sweepPage has a step that passed, and one that broke the second of three limits.
func sweepPage(t *testing.T, edit func(int, *capture.Exchange)) string {
	t.Helper()
	side := sideOf(t, scripted(10, edit))
	side.Summary.Runs[0].Began = noon
	side.Summary.Limits, _ = measure.ParseLimits([]string{"ttft:500 tpot:15 e2el:900"})
	misses := func(ttft, tpot int) []Miss {
		return []Miss{{measure.FigureTTFT, ttft, false}, {measure.FigureTPOT, tpot, tpot > 0}, {measure.FigureE2EL, 0, false}, {}}
	}
	return written(t, func(w *strings.Builder) error {
		return Sweep{
			Found: true, Attainment: 0.9, Detail: side, Explain: reported,
			Table: [][]string{
				strings.Split("Load,Requests,Failed,Served/s,Tokens/s,TTFT p50,TTFT p99,TPOT p99,E2EL p99,Within limits,Verdict", ","),
				strings.Split("concurrency 1,10,0,1.00,1000.0,1000.0,1000.0,10.0,10000.0,100.0%,met", ","),
				strings.Split("concurrency 2,20,0,2.00,2000.0,1000.0,1000.0,20.0,10000.0,50.0%,missed (tpot)", ","),
			},
			Steps: []Step{
				{Rate: 1, Attainment: 1, Summary: side.Summary, Passed: true, Judged: 10, Misses: misses(0, 0)},
				{Rate: 2, Attainment: 0.5, Summary: side.Summary, Judged: 20, Misses: misses(1, 9)},
			},
		}.Write(w)
	})
}

func TestTablesInABrowser(t *testing.T) {
	b := newTab(t)
	open := func(t *testing.T, page string, width int) {
		b.open(t, page, width)
		valueIn[any](b, tablesProbe)
	}
	report := func(exchanges iter.Seq2[*capture.Exchange, error]) string {
		return reportOf(t, sideOf(t, exchanges), false)
	}
	click := func(element string) {
		at := valueIn[spot](b, "middleOf("+element+")")
		b.drag(at, at)
	}
	wantText := func(script, want string) {
		b.t.Helper()
		if got := valueIn[string](b, script); got != strings.ReplaceAll(want, "RUN", scriptedRun) {
			b.t.Errorf("%s is %q, want %q", script, got, want)
		}
	}
	unchanged := func(int, *capture.Exchange) {}
	many, agent, sweep := report(scripted(2000, amongHealthy)), agentPage(t), sweepPage(t, unchanged)
	later := func(by time.Duration) iter.Seq2[*capture.Exchange, error] {
		return scripted(60, func(_ int, x *capture.Exchange) { x.Run = "r"; delay(x, 0, by) })
	}
	comparison := comparisonOf(t, later(0), later(20*ms))

	t.Run("the slowest of 2000", func(t *testing.T) {
		open(t, many, 1280)
		wantText("valuesOf(document.querySelector('.sortable tbody tr'))",
			"RUN/1234|ok|12:20:34.000|1894.0|1714.0||9000|10|tenant="+hostile+"|queue 1690 ms, prefill 24.0 ms, decode 180 ms")
		click("headingOf('Longest stall (ms)')")
		wantText("valuesOf(document.querySelector('.sortable tbody tr'))", "RUN/777|ok|12:12:57.000|560.0|100.0|300.0|100|10||")
		click("headingOf('TTFT (ms)')")
		wantText("firstIDs(1)", "RUN/1234")
		click("headingOf('TTFT (ms)')")
		wantText("firstIDs(1)", "RUN/777")
		wantText("texts('.sortable .id').at(-1)", "RUN/1901")
		b.want("redCells('Slowest')", `["Outcome: HTTP 503"]`)
		click("document.querySelector('.copy')")
		wantText("getSelection().toString()", "RUN/777")
	})
	t.Run("a hung engine", func(t *testing.T) {
		open(t, report(scripted(10, func(_ int, x *capture.Exchange) { giveUp(x) })), 1280)
		wantText("texts('h1')[0]", "10 of 10 requests had no output before the client gave up")
		b.want("isRed(document.querySelector('h1'))", "true")
	})
	t.Run("one slow request", func(t *testing.T) {
		open(t, report(scripted(1, func(_ int, x *capture.Exchange) { delay(x, 0, 24720*ms) })), 1280)
		b.want("[texts('h1')[0], texts('.tiles dd')[0], /1 requests/.test(document.body.innerText)]", `["1 request succeeded","0.04 /s",false]`)
	})
	t.Run("speech", func(t *testing.T) {
		for _, page := range []string{report(scripted(10, transcribe)), sweepPage(t, transcribe)} {
			open(t, page, 1280)
			wantText("texts('.tiles div').join('|')", "Median end to end280 ms|p99 end to end280 ms|RTFx7.5 s of audio/s|Word error rate5.00 %|Requests1.1 /s")
		}
		b.want("texts('h3', sectionOf('Speech against load'))", `["RTFx","Word error rate"]`)
	})
	t.Run("comparison", func(t *testing.T) {
		open(t, comparison, 1280)
		wantText("texts('.facts > *').slice(0, 3).join('|')", "Base|a, which ran 2026-01-01 12:00:00 to 12:00:59 UTC|New")
		wantText("valuesOf(rowOf('Figures', 'Median TTFT')).split('|', 5).join('|')", "Median TTFT|worse|100.00|120.00|+20.0%")
		b.want("['Median TTFT', 'Median TPOT'].map(name => isRed(rowOf('Figures', name).cells[1]))", "[true,false]")
		b.want("/_ms|not_worse|_throughput/.test(document.body.innerText)", "false")
	})
	t.Run("the limit that broke", func(t *testing.T) {
		open(t, sweep, 1280)
		b.want("redCells('Steps')", `["Verdict: missed (tpot)","TPOT over 15: 9of 20 judged"]`)
		b.want("[...sectionOf('Latency against').querySelectorAll('figure')].map(f => dataOf(f).limit.at)", "[500,15,900,90]")
		b.want("dataOf([...sectionOf('Latency against').querySelectorAll('figure')].at(-1)).lines.map(l => l.name + ' ' + l.y[1])",
			`["within all 50","within TTFT 95","within TPOT 55","within E2EL 100"]`)
	})
	t.Run("selection, groups, sessions and answers", func(t *testing.T) {
		open(t, agent, 1280)
		wantText("texts('.facts dd').join('|')", "--only-model "+hostile+"|2026-01-01 12:00:00 to 12:00:10 UTC")
		wantText("valuesOf(rowOf('By tenant', 'acme')).split('|', 3).join('|')", "acme|2|1")
		wantText("valuesOf(rowOf('Answers', 'loop'))", "loop|1")
		valueIn[any](b, "rows = [...sectionOf('Longest session').querySelectorAll('tbody tr')], null")
		wantText("valuesOf(rows[1])", "RUN/1|sub-agent|1.000|3.000|2.000|ok")
		wantText("rows.map(barsOf).join('; ')", "waiting 0 20, output 10 20; pause 20 30, waiting 30 50, output 40 50; pause 50 90, failed 90 100")
		b.want("rows.map(row => row.querySelector('.id').getClientRects()[0].left).map((x, _, all) => x > all[0])", "[false,true,false]")
	})
	t.Run("TTFC, TTFA and lag", func(t *testing.T) {
		open(t, many, 1280)
		b.want("['TTFC', 'TTFA', 'lag'].map(name => texts('small', rowOf('Latencies', name))[0].split(' ', 4).join(' '))", `["Time to first chunk,","Time to first answer:","From when a request"]`)
	})
	t.Run("no column is cut off", func(t *testing.T) {
		for _, page := range []string{many, agent, sweep, comparison} {
			open(t, page, 1280)
			for _, view := range []struct {
				media string
				width int
			}{{"screen", 1280}, {"print", 680}, {"screen", 390}} { // 680 px is A4 within its margins
				b.call("Emulation.setEmulatedMedia", params{"media": view.media}, nil)
				b.call("Emulation.setDeviceMetricsOverride", params{"width": view.width, "height": 900, "deviceScaleFactor": 1, "mobile": false}, nil)
				if cut := valueIn[[]string](b, "tooWide()"); len(cut) > 0 {
					t.Errorf("%v cuts off %q", view, cut)
				}
			}
		}
		b.want("new Set([...rowOf('Figures', 'Median TTFT').cells].slice(0, 2).map(td => td.getBoundingClientRect().top)).size", "1")
	})
}

func TestHeadlines(t *testing.T) {
	for _, test := range []struct {
		edit func(int, *capture.Exchange)
		tone tone
		want string
	}{
		{func(int, *capture.Exchange) {}, good, "All 10 requests succeeded"},
		{func(i int, x *capture.Exchange) {
			if i < 1 {
				giveUp(x)
			}
		}, doubtful, "1 of 10 requests had no output before the client gave up"},
		{func(i int, x *capture.Exchange) {
			if i < 6 {
				giveUp(x)
			}
		}, bad, "6 of 10 requests had no output before the client gave up"},
		{func(_ int, x *capture.Exchange) { x.Outcome = capture.Cancelled }, doubtful, "No request ran to its end"},
		{func(_ int, x *capture.Exchange) { x.Outcome, x.Reply.End = capture.Cancelled, time.Minute }, bad, "10 of 10 requests stalled, and none ran to its end"},
	} {
		if tone, got := headline(sideOf(t, scripted(10, test.edit))); tone != test.tone || got != test.want {
			t.Errorf("got %s %q, want %s %q", tone, got, test.tone, test.want)
		}
	}
}

func TestEveryLatencyIsExplained(t *testing.T) {
	for _, figure := range slices.Concat(measure.Figures, measure.SessionFigures) {
		if name, meaning := describeFigure("p99.9_" + string(figure) + "_ms"); !strings.HasPrefix(name, "p99.9 ") || meaning == "" {
			t.Errorf("%s is %q, which means %q", figure, name, meaning)
		}
	}
}

func TestSmallNumbersKeepTheirDigits(t *testing.T) {
	for n, want := range map[measure.Number]string{0: "0.0", 0.04: "0.04", 0.00123: "0.0012", 0.5: "0.5", 0.26: "0.26", 0.999: "1.0", 12.34: "12.3"} {
		if got := significant(n, 1); got != want {
			t.Errorf("%v is %s, want %s", n, got, want)
		}
	}
}
