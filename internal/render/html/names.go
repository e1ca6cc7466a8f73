package html

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
)

// latencyWords names each latency, and says what it measures.
var latencyWords = map[measure.Figure]struct{ name, meaning string }{
	measure.FigureTTFT: {"TTFT", "Time to first token"},
	measure.FigureTPOT: {"TPOT", "Time per output token, after the first"},
	measure.FigureITL:  {"ITL", "Inter-token latency: from one piece of output to the next"},
	measure.FigureE2EL: {"E2EL", "End-to-end latency"},
	measure.FigureTTFC: {"TTFC", "Time to first chunk, even one without output. vLLM's client calls this TTFT"},
	measure.FigureTTFA: {"TTFA", "Time to first answer: the first output that is not reasoning"},
	measure.FigureLag:  {"lag", "From when a request was due until it was sent. TTFT and E2EL leave it out"},

	measure.FigureTTFS:     {"TTFS", "Time to first sound, not counting a bare header"},
	measure.FigureUnderrun: {"underrun", "The furthest that a reply's audio fell behind a player"},

	measure.FigureSession:     {"session time", "From a session's first start to its last end"},
	measure.FigureSessionWait: {"session wait", "The part of a session in which a request was open"},
}

var figureNames = map[string]string{
	"request_throughput":     "Requests a second",
	"request_goodput":        "Requests a second within the limits",
	"output_throughput":      "Output tokens a second",
	"input_throughput":       "Input tokens a second",
	"total_token_throughput": "All tokens a second",
	"rtfx":                   "RTFx",
	"wer":                    "Word error rate",
	"malformed_share":        "Malformed answers",
	"answer_drift":           "Answer drift",
}

var figureMeanings = map[string]string{"rtfx": "Seconds of audio a second", "wer": "As a fraction"}

// describeFigure puts a key of a summary's JSON, such as p99_ttft_ms, in plain words.
func describeFigure(key string) (name, meaning string) {
	statistic, figure, _ := strings.Cut(strings.TrimSuffix(key, "_ms"), "_")
	words, isLatency := latencyWords[measure.Figure(figure)]
	if !isLatency {
		return cmp.Or(figureNames[key], key), figureMeanings[key]
	}
	statistic = cmp.Or(map[string]string{"mean": "Mean", "median": "Median", "max": "Max", "std": "Deviation of"}[statistic], statistic)
	return statistic + " " + words.name, words.meaning + ", in ms"
}

// significant is render.Decimal, with more places where those would leave a small
// number fewer than two digits: 0.04 must not read as 0.0.
func significant(n measure.Number, places int) string {
	if !(n > 0 && n < 1) {
		return render.Decimal(n, places)
	}
	text := render.Decimal(n, max(places, 1-int(math.Floor(math.Log10(float64(n))))))
	for len(text) > len("0.")+max(places, 1) && strings.HasSuffix(text, "0") {
		text = text[:len(text)-1]
	}
	return text
}

func requests(n int) string { return english.Plural(n, "request", "") }

// A period is when some traffic ran.
type period struct{ from, to time.Time }

func (p *period) include(from, to time.Time) {
	if p.from.IsZero() {
		p.from, p.to = from, to
	}
	p.from = slices.MinFunc([]time.Time{p.from, from}, time.Time.Compare)
	p.to = slices.MaxFunc([]time.Time{p.to, to}, time.Time.Compare)
}

func (p period) oneDay() bool {
	return p.from.UTC().Format(time.DateOnly) == p.to.UTC().Format(time.DateOnly)
}

// clock writes a time within the period, with its date if that could be in doubt.
func (p period) clock(t time.Time) string {
	if p.oneDay() {
		return t.UTC().Format("15:04:05.000")
	}
	return t.UTC().Format("2006-01-02 15:04:05.000")
}

// String is empty for the zero period.
func (p period) String() string {
	if p.from.IsZero() {
		return ""
	}
	end := time.DateTime
	if p.oneDay() {
		end = time.TimeOnly
	}
	return fmt.Sprintf("%s to %s UTC", p.from.UTC().Format(time.DateTime), p.to.UTC().Format(end))
}
