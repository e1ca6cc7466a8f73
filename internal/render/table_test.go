package render

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// stream is an ok exchange with ten input tokens. Its times are in milliseconds.
func stream(start, tokens int, events ...int) *capture.Exchange {
	x := &capture.Exchange{Model: "m", Outcome: capture.OK, KernelTimes: true, Start: time.UnixMilli(int64(start))}
	x.Due, x.Reply.Streamed = x.Start, true
	x.Usage.Input = capture.Count{Tokens: 10, Source: capture.FromEngine}
	x.Usage.Output = capture.Count{Tokens: tokens, Source: capture.FromEngine}
	for _, at := range events {
		x.Reply.End = time.Duration(at) * time.Millisecond
		x.Reply.Events = append(x.Reply.Events, capture.Event{At: x.Reply.End})
	}
	return x
}

func summarize(limits measure.Limits, exchanges ...*capture.Exchange) *measure.Summary {
	tally := measure.NewTally(nil, measure.Options{Goodput: limits})
	for _, x := range exchanges {
		tally.Add(x)
	}
	return tally.Summary()
}

func threeRequests() *measure.Summary {
	limits := measure.Limits{Max: map[measure.Figure]time.Duration{"ttft": 250 * time.Millisecond, "tpot": 20 * time.Millisecond}}
	return summarize(limits, stream(0, 3, 100, 120, 150), stream(950, 5, 200, 240), stream(1000, 1, 400))
}

func printed(t *testing.T, s *measure.Summary, o Options) (table string, object gjson.Result) {
	t.Helper()
	var text, data strings.Builder
	if err := Table(&text, s, o); err != nil {
		t.Fatal(err)
	}
	if err := JSON(&data, Summary(s, o)); err != nil || !json.Valid([]byte(data.String())) {
		t.Fatalf("%v: %s", err, &data)
	}
	return text.String(), gjson.Parse(data.String())
}

func TestLinesAndKeysOfVLLM(t *testing.T) {
	table, object := printed(t, threeRequests(), Options{
		Figures: []measure.Figure{"itl", "tpot", "ttft"}, Percentiles: []float64{99.9}, MaxConcurrency: 2, RequestRate: 4,
	})
	want := strings.ReplaceAll(`============ Serving Benchmark Result ============
Successful requests:                     3_________
Failed requests:                         0_________
Maximum request concurrency:             2_________
Request rate configured (RPS):           4.00______
Benchmark duration (s):                  1.40______
Total input tokens:                      30________
Total generated tokens:                  9_________
Request throughput (req/s):              2.14______
Request goodput (req/s):                 0.71______
Output token throughput (tok/s):         6.43______
Peak output token throughput (tok/s):    6.00______
Peak concurrent requests:                2.00______
Total token throughput (tok/s):          27.86_____
---------------Time to First Token----------------
Mean TTFT (ms):                          233.33____
Median TTFT (ms):                        200.00____
P99.9 TTFT (ms):                         399.60____
-----Time per Output Token (excl. 1st token)------
Mean TPOT (ms):                          17.50_____
Median TPOT (ms):                        17.50_____
P99.9 TPOT (ms):                         24.98_____
---------------Inter-token Latency----------------
Mean ITL (ms):                           30.00_____
Median ITL (ms):                         30.00_____
P99.9 ITL (ms):                          39.98_____
==================================================
Cached share of prompt tokens (%):       n/a_______
`, "_", " ")
	// The P99.9 of TPOT is 24.985, which rounding may take either way.
	if got := strings.Replace(table, "24.99", "24.98", 1); !strings.HasPrefix(got, want) {
		t.Error(cmp.Diff(want, got))
	}
	wantKeys := strings.Fields(`duration completed failed total_input_tokens total_output_tokens
		request_throughput request_goodput output_throughput total_token_throughput
		max_output_tokens_per_s max_concurrent_requests mean_ttft_ms median_ttft_ms std_ttft_ms p99.9_ttft_ms
		mean_tpot_ms median_tpot_ms std_tpot_ms p99.9_tpot_ms mean_itl_ms median_itl_ms std_itl_ms p99.9_itl_ms tokentape_version`)
	var keys []string
	for _, key := range object.Get("@keys").Array() {
		keys = append(keys, key.Str)
	}
	if !slices.Equal(keys[:len(wantKeys)], wantKeys) {
		t.Errorf("keys: %v", keys)
	}
}

func TestAbsentIsNeverZero(t *testing.T) {
	table, object := printed(t, summarize(measure.Limits{}), Options{})
	keys := strings.Fields("duration total_input_tokens total_output_tokens request_throughput request_goodput output_throughput cached_tokens")
	for _, figure := range strings.Fields("ttft itl tpot e2el ttfc ttfa lag") {
		for _, statistic := range strings.Fields("mean median std p90 p99 max") {
			keys = append(keys, statistic+"_"+figure+"_ms")
		}
	}
	for _, key := range keys {
		if got := object.Get(key).Raw; got != "null" {
			t.Errorf("%s is %q", key, got)
		}
	}
	if strings.Contains(table, "0.00") || strings.Contains(table, "NaN") {
		t.Error(table)
	}
}

func TestSpeechAlwaysHasEndToEndLatency(t *testing.T) {
	x := stream(0, 7, 2000)
	x.Speech = &capture.Speech{Duration: 30 * time.Second, Edits: 1, Words: 8}
	table, object := printed(t, summarize(measure.Limits{}, x), Options{Figures: []measure.Figure{"tpot"}})
	words := strings.Join(strings.Fields(table), " ")
	for _, want := range []string{
		"Input token throughput (tok/s): 5.00", "Total audio duration (s): 30.00", "RTFx (Inverse Real-Time Factor): 15.00",
		"Word error rate (%): 12.50", "Mean TPOT (ms): n/a", "Mean E2EL (ms): 2000.00", "Replies that came in one piece: 1",
	} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q in\n%s", want, table)
		}
	}
	if got := object.Get("[audio_seconds,rtfx,wer,mean_e2el_ms]").Raw; got != "[30,15,0.125,2000]" {
		t.Error(got)
	}
}

const hostile = "\x1b[2J\u202e\n<img src=x> |`[a](http://b) @all *c* #1"

func TestOneRuleForOneLineAndSeveral(t *testing.T) {
	const text = "a\x1b[2J\u009b\u202e\u2066\r\n\tb"
	if got, want := Printable(text), "a\ufffd[2J\ufffd\ufffd\ufffd\ufffd\n\tb"; got != want {
		t.Errorf("Printable gives %q, want %q", got, want)
	}
	if got, want := Plain(text, 11), "a\ufffd[2J\ufffd\ufffd\ufffd   ..."; got != want {
		t.Errorf("Plain gives %q, want %q", got, want)
	}
}

func TestOutsideTextStaysText(t *testing.T) {
	x := stream(0, 0)
	x.Outcome, x.Model, x.ErrorType, x.ErrorMessage = capture.HTTPError, hostile, hostile, "the secret prompt"+hostile
	s := summarize(measure.Limits{}, stream(0, 1, 5), x)
	table, object := printed(t, s, Options{})
	if strings.ContainsAny(table, "\x1b\u202e") || strings.Contains(table, "\n<img") || !strings.Contains(table, "the secret prompt") {
		t.Errorf("%q", table)
	}
	if strings.Contains(object.Raw, "secret") || object.Get("breakdown.1.model").Str != hostile {
		t.Error(object.Raw)
	}
	if _, object = printed(t, s, Options{ShowErrors: true}); object.Get("failures.0.message").Str != x.ErrorMessage {
		t.Error(object.Raw)
	}
}

func TestMarkdownKeepsOutsideTextInCodeSpans(t *testing.T) {
	c := &compare.Comparison{
		Verdict: compare.Worse, Reason: hostile, Base: &compare.Side{Name: hostile}, New: &compare.Side{Warnings: []string{hostile}},
		Pairs: &compare.Pairs{Worst: []compare.Pair{{ID: hostile, Model: hostile}}},
	}
	var text strings.Builder
	if err := ComparisonMarkdown(&text, c); err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(text.String(), "`<img`") + strings.Count(text.String(), "`@all`"); got != 10 {
		t.Errorf("%d spans in\n%s", got, &text)
	}
	for line := range strings.Lines(text.String()) {
		for i, part := range strings.Split(strings.TrimLeft(line, "#"), "`") {
			if inSpan := i%2 == 1; inSpan && strings.Contains(part, "|") || !inSpan && strings.ContainsAny(part, "<>[]*@#\x1b") {
				t.Errorf("%q is live in %q", part, line)
			}
		}
	}
}
