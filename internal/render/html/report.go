package html

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/analysis/why"
	"github.com/tokentape/tokentape/internal/render"
)

// A Report is the page of one set of exchanges.
type Report struct {
	Subject string
	// Selection has the flags that chose the exchanges, if any did.
	Selection string
	Side
	// ShowErrors includes the engine's error messages, which may quote prompts.
	ShowErrors bool
	Explain    Explainer
	Tail       *why.Tail
	// LongestSessions is called only if some session has several requests.
	LongestSessions func() ([]session.Timeline, error)
}

// Write writes the page.
func (r Report) Write(w io.Writer) error {
	s := r.Summary
	notable, err := r.requestTable(r.Explain)
	if err != nil {
		return err
	}
	sessions, err := r.sessions()
	if err != nil {
		return err
	}
	p := page{
		Kind: "report", Subject: r.Subject, Facts: []fact{{"Selection", r.Selection}, {"Traffic ran", r.ran().String()}},
		Warnings: s.Warnings, Tiles: tiles(s),
	}
	p.setVerdict(r.Side)
	p.add(failures(s, r.ShowErrors), tableSection(render.Groups(s)), notedSection(render.TailSection(r.Tail)), notable)
	p.add(sides{r.Side}.sections()...)
	p.add(latencies("Latencies in ms", slices.Concat(measure.SoundFigures, measure.Figures), func(f measure.Figure) *measure.Distribution { return s.Latency[f] }))
	p.add(sessions...)
	p.add(answerCounts(s), tableSection(render.AnswersByGroup(s)), tableSection(render.Breakdown(s.Breakdown)))
	return p.write(w)
}

// headline says whether the requests were served. It rates their latency only
// against --goodput limits.
func headline(side Side) (tone, string) {
	s := side.Summary
	total, gaveUp := s.Exchanges(), s.GaveUp.Count()
	share := func(n int, what string) string {
		return fmt.Sprintf("%s of %s %s", humanize.Comma(int64(n)), requests(total), what)
	}
	const givenUp = "had no output before the client gave up"
	switch {
	case total == 0:
		return doubtful, "There are no requests"
	case gaveUp > max(s.Completed, s.Failed):
		return bad, share(gaveUp, givenUp)
	case s.Failed > 0:
		return bad, share(s.Failed, "failed")
	case s.Completed == 0 && side.Series.Stalled > 0:
		return bad, share(side.Series.Stalled, "stalled, and none ran to its end")
	case s.Limits.Any() && s.Good < s.Completed:
		return doubtful, share(s.Completed-s.Good, "missed the limits")
	case gaveUp > 0:
		return doubtful, share(gaveUp, givenUp)
	case s.Completed == 0:
		return doubtful, "No request ran to its end"
	case s.Cancelled > 0:
		return good, fmt.Sprintf("None of %s failed", requests(total))
	case total == 1:
		return good, "1 request succeeded"
	}
	return good, fmt.Sprintf("All %s succeeded", requests(total))
}

func (p *page) setVerdict(side Side) {
	s := side.Summary
	p.Tone, p.Verdict = headline(side)
	because := func(holds bool, format string, args ...any) {
		if holds {
			p.Reasons = append(p.Reasons, fmt.Sprintf(format, args...))
		}
	}
	because(s.Limits.Any(), "%d met %s, a goodput of %s requests a second.", s.Good, s.Limits, significant(s.Goodput(), 2))
	because(s.Cancelled > 0, "%s left early, %d before any output.", english.Plural(s.Cancelled, "client", ""), s.GaveUp.Count())
	because(s.GaveUp.Count() > 0, "The longest wait in vain was %s ms.", render.Decimal(s.GaveUp.Max(), 0))
	malformed := s.Answers != nil && s.Answers.Malformed > 0
	if malformed {
		p.Reasons = append(p.Reasons, fmt.Sprintf("%d of %s %s malformed.",
			s.Answers.Malformed, english.Plural(s.Answers.Judged, "judged answer", ""), english.PluralWord(s.Answers.Malformed, "was", "were")))
	}
	stalled := side.Series.Stalled
	because(stalled > 0, "%d stalled in the middle of %s output.", stalled, english.PluralWord(stalled, "its", "their"))
	if p.Tone == good && (stalled > 0 || malformed) {
		p.Tone = doubtful
	}
}

// IsSpeech reports whether most of the requests carried audio.
func IsSpeech(s *measure.Summary) bool { return 2*s.Speech.Requests > s.Exchanges() }

func tiles(s *measure.Summary) []tile {
	var tiles []tile
	add := func(label string, n measure.Number, places int, unit string) {
		if n.Known() {
			tiles = append(tiles, tile{label, significant(n, places), unit})
		}
	}
	ttft, e2el := s.Latency[measure.FigureTTFT], s.Latency[measure.FigureE2EL]
	addSpeech := func() {
		add("RTFx", s.RTFx(), 1, "s of audio/s")
		add("Word error rate", 100*s.Speech.WER(), 2, "%")
	}
	add("Median first sound", s.Latency[measure.FigureTTFS].Median(), 0, "ms")
	add("p99 underrun", s.Latency[measure.FigureUnderrun].Percentile(99), 0, "ms")
	if IsSpeech(s) {
		add("Median end to end", e2el.Median(), 0, "ms")
		add("p99 end to end", e2el.Percentile(99), 0, "ms")
		addSpeech()
		add("Median TTFT", ttft.Median(), 1, "ms")
		add("Requests", s.RequestThroughput(), 1, "/s")
		return tiles
	}
	add("Requests", s.RequestThroughput(), 1, "/s")
	add("Output tokens", s.OutputThroughput(), 0, "/s")
	add("Median TTFT", ttft.Median(), 1, "ms")
	add("p99 TTFT", ttft.Percentile(99), 1, "ms")
	add("Median TPOT", s.Latency[measure.FigureTPOT].Median(), 1, "ms")
	if ttft.Count() == 0 {
		add("Median end to end", e2el.Median(), 0, "ms")
	}
	add("p99 end to end", e2el.Percentile(99), 0, "ms")
	addSpeech()
	add("Cached prompt", 100*s.Cache.Share(), 1, "%")
	return tiles
}

func failures(s *measure.Summary, showErrors bool) section {
	t := table{Head: []string{"Outcome", "Status", "Type", "Requests"}}
	if showErrors {
		t.Head = append(t.Head, "First message")
	}
	for _, e := range s.Errors {
		row := []string{string(e.Outcome), "none", render.PlainName(e.Type), strconv.Itoa(e.Count), e.Message}
		if e.Status != 0 {
			row[1] = strconv.Itoa(e.Status)
		}
		t.add(row[:len(t.Head)]...)
	}
	return section{Title: "Failures", Note: "Failed requests are in none of the latencies.", Table: t.withoutEmptyColumns()}
}

func answerCounts(s *measure.Summary) section {
	counts := render.AnswerCounts(s)
	return section{Title: "Answers", Note: strings.Join(counts.Notes, " "), Table: newTable(append([][]string{{"", "Count"}}, counts.Rows...))}
}

func latencies(title string, figures []measure.Figure, of func(measure.Figure) *measure.Distribution) section {
	t := table{Head: []string{"Figure", "Values", "Mean", "Median", "p90", "p99", "Max"}}
	for _, figure := range figures {
		d := of(figure)
		if d.Count() == 0 {
			continue
		}
		row := []string{latencyWords[figure].name, strconv.Itoa(d.Count())}
		for _, n := range []measure.Number{d.Mean(), d.Median(), d.Percentile(90), d.Percentile(99), d.Max()} {
			row = append(row, render.Decimal(n, 2))
		}
		t.add(row...).Cells[0].Hint = latencyWords[figure].meaning
	}
	return section{Title: title, Table: t}
}
