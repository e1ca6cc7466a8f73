package html

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
)

// Report writes the page of one set of exchanges. The engine's error messages,
// which may quote prompts, are left out unless showErrors is set.
func Report(w io.Writer, subject string, side Side, showErrors bool) error {
	s := side.Summary
	p := page{Kind: "report", Subject: subject, Warnings: s.Warnings, Tiles: tiles(s)}
	p.setVerdict(side)
	p.add(failures(s, showErrors), answerCounts(s))
	p.add(sides{side}.sections()...)
	p.add(latencies(s), section{Title: "By model and endpoint", Note: "Latencies are median / p99, in ms.", Table: render.Breakdown(s.Groups).Rows})
	return p.write(w)
}

// setVerdict says whether the requests succeeded. It rates their latency only
// against --goodput limits.
func (p *page) setVerdict(side Side) {
	s := side.Summary
	total := s.Exchanges()
	switch {
	case total == 0:
		p.Tone, p.Verdict = doubtful, "There are no requests"
	case s.Failed > 0:
		p.Tone, p.Verdict = bad, fmt.Sprintf("%d of %d requests failed", s.Failed, total)
	case s.Limits.Any() && s.Good < s.Completed:
		p.Tone, p.Verdict = doubtful, fmt.Sprintf("%d of %d requests missed the limits", s.Completed-s.Good, total)
	case s.Cancelled > 0:
		p.Tone, p.Verdict = good, fmt.Sprintf("None of %d requests failed", total)
	default:
		p.Tone, p.Verdict = good, fmt.Sprintf("All %d requests succeeded", total)
	}
	if s.Limits.Any() {
		p.Reasons = append(p.Reasons, fmt.Sprintf("%d met %s, a goodput of %s requests a second.", s.Good, s.Limits, render.Decimal(s.Goodput(), 2)))
	}
	if s.Cancelled > 0 {
		p.Reasons = append(p.Reasons, fmt.Sprintf("Clients left %d early, %d of them before any output.", s.Cancelled, s.GaveUp.Count()))
	}
	malformed := s.Answers != nil && s.Answers.Malformed > 0
	if malformed {
		p.Reasons = append(p.Reasons, fmt.Sprintf("%d of %d judged answers were malformed.", s.Answers.Malformed, s.Answers.Judged))
	}
	if side.Series.Stalled > 0 {
		p.Reasons = append(p.Reasons, fmt.Sprintf("%d stalled in the middle of their output.", side.Series.Stalled))
	}
	if p.Tone == good && (s.GaveUp.Count() > 0 || side.Series.Stalled > 0 || malformed) {
		p.Tone = doubtful
	}
}

func tiles(s *measure.Summary) []tile {
	var tiles []tile
	add := func(label string, n measure.Number, places int, unit string) {
		if n.Known() {
			tiles = append(tiles, tile{label, render.Decimal(n, places), unit})
		}
	}
	add("Requests", s.RequestThroughput(), 1, "/s")
	add("Output tokens", s.OutputThroughput(), 0, "/s")
	add("Median TTFT", s.Latency[measure.FigureTTFT].Median(), 1, "ms")
	add("p99 TTFT", s.Latency[measure.FigureTTFT].Percentile(99), 1, "ms")
	add("Median TPOT", s.Latency[measure.FigureTPOT].Median(), 1, "ms")
	if s.Latency[measure.FigureTTFT].Count() == 0 {
		add("Median end to end", s.Latency[measure.FigureE2EL].Median(), 0, "ms")
	}
	add("p99 end to end", s.Latency[measure.FigureE2EL].Percentile(99), 0, "ms")
	add("RTFx", s.RTFx(), 1, "")
	add("Word error rate", 100*s.Speech.WER(), 2, "%")
	add("Cached prompt", 100*s.Cache.Share(), 1, "%")
	return tiles
}

func failures(s *measure.Summary, showErrors bool) section {
	out := section{Title: "Failures", Note: "Failed requests are in none of the latencies.", Table: [][]string{{"Outcome", "Status", "Type", "Requests"}}}
	if showErrors {
		out.Table[0] = append(out.Table[0], "First message")
	}
	for _, e := range s.Errors {
		row := []string{string(e.Outcome), "none", render.PlainName(e.Type), strconv.Itoa(e.Count), e.Message}
		if e.Status != 0 {
			row[1] = strconv.Itoa(e.Status)
		}
		out.Table = append(out.Table, row[:len(out.Table[0])])
	}
	return out
}

func answerCounts(s *measure.Summary) section {
	counts := render.AnswerCounts(s)
	return section{Title: "Answers", Note: strings.Join(counts.Notes, " "), Table: append([][]string{{"", "Count"}}, counts.Rows...)}
}

func latencies(s *measure.Summary) section {
	out := section{Title: "Latencies in ms", Table: [][]string{{"Figure", "Values", "Mean", "Median", "p90", "p99", "Max"}}}
	for _, figure := range measure.Figures {
		d := s.Latency[figure]
		if d.Count() == 0 {
			continue
		}
		row := []string{strings.ToUpper(string(figure)), strconv.Itoa(d.Count())}
		for _, n := range []measure.Number{d.Mean(), d.Median(), d.Percentile(90), d.Percentile(99), d.Max()} {
			row = append(row, render.Decimal(n, 2))
		}
		out.Table = append(out.Table, row)
	}
	return out
}
