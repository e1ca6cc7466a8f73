package compare

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A figure is one number of a summary, known by its JSON key.
type figure struct {
	key string
	// A latency has these three. statistic is mean, std, max, or p with percentile.
	latency    measure.Figure
	statistic  string
	percentile float64
	// A rate has this.
	rate *rate
}

// A rate is an amount per second, so more is better.
type rate struct {
	of func(*measure.Summary) measure.Number
	// amount is what one ok request adds.
	amount func(completion) float64
}

const (
	werKey     = "wer"
	goodputKey = "request_goodput"

	malformedKey = "malformed_share"
	driftKey     = "answer_drift"
)

var rates = map[string]*rate{
	"request_throughput":     {(*measure.Summary).RequestThroughput, func(completion) float64 { return 1 }},
	"output_throughput":      {(*measure.Summary).OutputThroughput, func(c completion) float64 { return float64(c.output) }},
	"input_throughput":       {(*measure.Summary).InputThroughput, func(c completion) float64 { return float64(c.input) }},
	"total_token_throughput": {(*measure.Summary).TotalThroughput, func(c completion) float64 { return float64(c.input + c.output) }},
	goodputKey:               {(*measure.Summary).Goodput, func(c completion) float64 { return float64(c.good) }},
	"rtfx":                   {(*measure.Summary).RTFx, func(c completion) float64 { return float64(c.audio) }},
}

var latencyKey = regexp.MustCompile(`^(mean|median|std|max|p\d+(?:\.\d+)?)_([a-z2]+(?:_wait)?)(?:_ms)?$`)

func parseFigure(key string) (figure, error) {
	if key == werKey || key == malformedKey || key == driftKey || rates[key] != nil {
		return figure{key: key, rate: rates[key]}, nil
	}
	parts := latencyKey.FindStringSubmatch(key)
	if parts == nil || !slices.Contains(slices.Concat(measure.Figures, measure.SessionFigures, measure.SoundFigures), measure.Figure(parts[2])) {
		return figure{}, fmt.Errorf("there is no figure %q; name a latency such as p99_ttft_ms, mean_e2el_ms or median_session_ms, "+
			"a rate such as output_throughput or rtfx, or wer, malformed_share or answer_drift", key)
	}
	f := figure{key: parts[1] + "_" + parts[2] + "_ms", latency: measure.Figure(parts[2]), statistic: parts[1]}
	if f.statistic == "median" {
		f.statistic, f.percentile = "p", 50
	} else if digits, ok := strings.CutPrefix(f.statistic, "p"); ok {
		f.statistic = "p"
		if f.percentile, _ = strconv.ParseFloat(digits, 64); f.percentile > 100 {
			return figure{}, fmt.Errorf("%s: a percentile is at most 100, and the 99.9th is written p99.9", key)
		}
		if f.percentile == 50 {
			f.key = "median_" + parts[2] + "_ms"
		}
	}
	return f, nil
}

// usualKeys are the figures that a comparison shows where both sides have them.
var usualKeys = []string{
	"mean_ttft_ms", "median_ttft_ms", "p99_ttft_ms",
	"mean_tpot_ms", "median_tpot_ms", "p99_tpot_ms",
	"mean_itl_ms", "median_itl_ms", "p99_itl_ms",
	"mean_e2el_ms", "median_e2el_ms", "p99_e2el_ms",
	"mean_ttfs_ms", "median_ttfs_ms", "p99_ttfs_ms", "mean_underrun_ms", "p99_underrun_ms",
	"mean_session_ms", "median_session_ms", "p99_session_ms",
	"mean_session_wait_ms", "median_session_wait_ms", "p99_session_wait_ms",
	"request_throughput", goodputKey, "output_throughput", "rtfx", werKey,
}

func (f figure) of(s *measure.Summary) measure.Number {
	switch {
	case f.rate != nil:
		return f.rate.of(s)
	case f.key == werKey:
		return s.Speech.WER()
	case f.ofSessions():
		return f.ofValues(s.Sessions.Latency(f.latency))
	}
	return f.ofValues(s.Latency[f.latency])
}

func (f figure) ofValues(d *measure.Distribution) measure.Number {
	switch f.statistic {
	case "mean":
		return d.Mean()
	case "std":
		return d.Std()
	case "max":
		return d.Max()
	default:
		return d.Percentile(f.percentile)
	}
}

// worse is 1 if a rise is for the worse, and -1 if a fall is.
func (f figure) worse() float64 {
	if f.rate != nil {
		return -1
	}
	return 1
}

func (f figure) ofSessions() bool { return slices.Contains(measure.SessionFigures, f.latency) }

// ofAnswers tells the figures that come from Answers, and not from a summary.
func (f figure) ofAnswers() bool { return f.key == malformedKey || f.key == driftKey }

func (f figure) tail() bool { return f.percentile > 50 || f.statistic == "max" }

// firstOutput reports whether the figure is TTFT or one of its variants.
func (f figure) firstOutput() bool {
	return f.latency == measure.FigureTTFT || f.latency == measure.FigureTTFC || f.latency == measure.FigureTTFA || f.latency == measure.FigureTTFS
}
