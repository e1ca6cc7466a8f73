package render

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const bannerWidth = 50

var figureTitles = map[measure.Figure]string{
	measure.FigureTTFT: "Time to First Token",
	measure.FigureTPOT: "Time per Output Token (excl. 1st token)",
	measure.FigureITL:  "Inter-token Latency",
	measure.FigureE2EL: "End-to-end Latency",
	measure.FigureTTFC: "Time to First Chunk",
	measure.FigureTTFA: "Time to First Answer (after reasoning)",
	measure.FigureLag:  "Lag (from due to sent)",

	measure.FigureTTFS:     "Time to First Sound",
	measure.FigureUnderrun: "Longest Underrun of a Reply",

	measure.FigureSession:     "Session Time (first start to last end)",
	measure.FigureSessionWait: "Session Wait (with a request open)",

	measure.FigureQueue:      "Client-side Queueing",
	measure.FigureQueuedE2EL: "Queue-inclusive End-to-end Latency",
}

// rowNames has the figures whose rows do not call them by their name in capitals.
var rowNames = map[measure.Figure]string{
	measure.FigureLag:        "lag",
	measure.FigureUnderrun:   "underrun",
	measure.FigureQueue:      "Client Queue Time",
	measure.FigureQueuedE2EL: "E2EL incl. Client Queue",

	measure.FigureSession:     "session time",
	measure.FigureSessionWait: "session wait",
}

// Table writes a summary in the layout of vllm bench serve. Lines that vLLM
// lacks come after its table, except for the failures, which come first.
func Table(w io.Writer, s *measure.Summary, o Options) error {
	var p page
	p.banner(title(s), '=')
	p.outcomes(s)
	p.totals(s, o)
	p.speechOutput(s)
	for _, figure := range o.shown(s) {
		if o.Figures != nil || hasOwnBlock(s, figure) {
			p.figure(figure, s.Latency[figure], o)
		}
	}
	if o.Figures == nil {
		p.lagParts(s)
	}
	if o.Figures == nil && s.Sessions.Linked > 0 {
		p.sessions(&s.Sessions, o)
	}
	p.banner("", '=')
	p.replyDetails(s)
	p.engine(s.Engine)
	if o.Figures == nil {
		p.answerCounts(s)
	}
	p.section(Breakdown(s.Breakdown))
	p.section(Groups(s))
	p.section(AnswersByGroup(s))
	p.section(TailSection(o.Tail))
	p.section(slowestSection(o.Slowest))
	p.section(Section{Title: "Warnings", Notes: s.Warnings})
	return p.flush(w)
}

// title is vLLM's, which scripts look for, only where all the load was a test's.
func title(s *measure.Summary) string {
	if len(s.Runs) == 0 && s.Exchanges() == 0 || slices.ContainsFunc(s.Runs, func(run capture.Run) bool { return run.Kind == capture.ProxyRun }) {
		return " Recorded Traffic "
	}
	return " Serving Benchmark Result "
}

// hasOwnBlock is false for TTFC and TTFA where they equal TTFT, and for what speech lacks.
func hasOwnBlock(s *measure.Summary, figure measure.Figure) bool {
	if s.MostlySpeaks() && s.Latency[figure].Count() == 0 {
		return false
	}
	if figure != measure.FigureTTFC && figure != measure.FigureTTFA {
		return true
	}
	d, ttft := s.Latency[figure], s.Latency[measure.FigureTTFT]
	return d.Count() != ttft.Count() || d.Count() > 0 && d.Mean() != ttft.Mean()
}

func (p *page) banner(title string, fill rune) {
	left := (bannerWidth - len(title)) / 2
	p.printf("%s%s%s\n", strings.Repeat(string(fill), left), title, strings.Repeat(string(fill), bannerWidth-len(title)-left))
}

func (p *page) row(label, value string)               { p.printf("%-40s %-10s\n", label+":", value) }
func (p *page) count(label string, n int)             { p.row(label, strconv.Itoa(n)) }
func (p *page) number(label string, n measure.Number) { p.row(label, Decimal(n, 2)) }

func (p *page) outcomes(s *measure.Summary) {
	p.count("Successful requests", s.Completed)
	p.count("Failed requests", s.Failed)
	for _, e := range s.Errors {
		p.count("  "+PlainName(errorName(e)), e.Count)
		if e.Message != "" {
			p.printf("    %s\n", Plain(e.Message, messageLength))
		}
	}
	if s.Cancelled > 0 {
		p.count("Cancelled requests", s.Cancelled)
	}
	if s.GaveUp.Count() > 0 {
		p.count("  before any output", s.GaveUp.Count())
		p.number("  their median wait (ms)", s.GaveUp.Median())
		p.number("  their longest wait (ms)", s.GaveUp.Max())
	}
	if s.Dropped > 0 {
		p.row("Dropped from the capture", strconv.FormatInt(s.Dropped, 10))
	}
}

func errorName(e measure.Error) string {
	name := string(e.Outcome)
	if e.Status != 0 {
		name += " " + strconv.Itoa(e.Status)
	}
	return strings.TrimSpace(name + " " + e.Type)
}

func (p *page) totals(s *measure.Summary, o Options) {
	if o.MaxConcurrency > 0 {
		p.count("Maximum request concurrency", o.MaxConcurrency)
	}
	if o.RequestRate > 0 && !math.IsInf(o.RequestRate, 1) {
		p.number("Request rate configured (RPS)", measure.Number(o.RequestRate))
	}
	p.number("Benchmark duration (s)", s.Seconds())
	p.row("Total input tokens", Decimal(s.Input.Total(), 0))
	if !o.Pooling {
		p.row("Total generated tokens", Decimal(s.Output.Total(), 0))
	}
	p.number("Request throughput (req/s)", s.RequestThroughput())
	if s.Limits.Any() {
		p.number("Request goodput (req/s)", s.Goodput())
	}
	if !o.Pooling {
		p.number("Output token throughput (tok/s)", s.OutputThroughput())
		p.number("Peak output token throughput (tok/s)", s.PeakOutput)
		p.number("Peak concurrent requests", s.PeakConcurrency)
	}
	if s.Speech.Requests > 0 {
		p.number("RTFx (Inverse Real-Time Factor)", s.RTFx())
	}
	p.number("Total token throughput (tok/s)", s.TotalThroughput())
	if s.Speech.Requests > 0 {
		p.number("Input token throughput (tok/s)", s.InputThroughput())
		p.number("Total audio duration (s)", s.Speech.Seconds())
		p.number("Word error rate (%)", 100*s.Speech.WER())
		p.wordErrorKinds(s.Speech)
	}
}

func (p *page) figure(figure measure.Figure, d *measure.Distribution, o Options) {
	p.banner(figureTitles[figure], '-')
	name := " " + cmp.Or(rowNames[figure], strings.ToUpper(string(figure))) + " (ms)"
	p.number("Mean"+name, d.Mean())
	p.number("Median"+name, d.Median())
	for _, percentile := range o.percentiles() {
		p.number("P"+percentileName(percentile)+name, d.Percentile(percentile))
	}
	if o.Figures == nil {
		p.number("Max"+name, d.Max())
	}
}

func (p *page) lagParts(s *measure.Summary) {
	for _, part := range []struct {
		name string
		sum  time.Duration
	}{
		{"client's upload", s.LagParts.Upload},
		{"wait for a slot", s.LagParts.Slot},
		{"wait for an earlier turn", s.LagParts.Turn},
		{"connecting", s.LagParts.Connect},
	} {
		if part.sum > 0 {
			p.number("  mean, "+part.name+" (ms)", s.MeanLag(part.sum))
		}
	}
	p.number("  mean, our own lateness (ms)", s.Lateness.Mean())
	p.number("  p99, our own lateness (ms)", s.Lateness.Percentile(99))
}

// replyDetails prints what vLLM's table has no row for.
func (p *page) replyDetails(s *measure.Summary) {
	p.number("Cached share of prompt tokens (%)", 100*s.Cache.Share())
	if perFrame := s.TokensPerFrame(); perFrame.Known() {
		p.number("Tokens per frame", perFrame)
	}
	if s.Other > 0 {
		p.count("Other requests, only in the breakdown", s.Other)
	}
	if s.OnePiece > 0 {
		p.count("Replies that came in one piece", s.OnePiece)
	}
	if s.Pinned.Asked > 0 {
		p.row("Pinned lengths obeyed", strconv.Itoa(s.Pinned.Obeyed)+" of "+strconv.Itoa(s.Pinned.Asked))
		p.count("Pinned lengths that were estimates", s.Pinned.Estimated)
	}
}
