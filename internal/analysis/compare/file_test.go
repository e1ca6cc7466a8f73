package compare

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func resultFile(t *testing.T, text string) Source {
	t.Helper()
	results, err := readResultFile(t.Context(), strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return Source{name: "result.json", results: results, ctx: t.Context()}
}

// vllmResult has the keys of vllm bench serve --save-result, with Python's spelling.
const vllmResult = `{"date": "20260301-120000", "backend": "vllm", "label": null, "model_id": "m", "num_prompts": 100, ` +
	`"request_rate": "inf", "burstiness": Infinity, "max_concurrency": null, "duration": 10.0, "completed": 100, "failed": 0, ` +
	`"total_input_tokens": 1000, "total_output_tokens": 500, "request_throughput": 10.0, "request_goodput": null, ` +
	`"mean_ttft_ms": 80.0, "median_ttft_ms": 70.0, "p99_ttft_ms": 200.0, "mean_tpot_ms": 0.0, "p99_tpot_ms": 0.0}`

func changed(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(vllmResult) }

// detailed is a result of 40 requests with arrays, the first of them failed.
func detailed(ttft float64) string {
	r := map[string]any{"duration": 4, "completed": 39, "failed": 1, "request_throughput": 9.75}
	var ttfts []float64
	var itls [][]float64
	var lengths []int
	var errors []string
	for i := range 40 {
		ttfts, itls = append(ttfts, ttft*(1+float64(i%3-1)/100)), append(itls, []float64{0.02, 0.04})
		lengths, errors = append(lengths, 3), append(errors, "")
	}
	ttfts[0], itls[0], lengths[0], errors[0] = 0, nil, 0, "Bad Request"
	r["ttfts"], r["itls"], r["output_lens"], r["errors"] = ttfts, itls, lengths, errors
	text, _ := json.Marshal(r)
	return string(text)
}

func TestResultFiles(t *testing.T) {
	lines := func(p99s ...string) string {
		var results []string
		for _, p99 := range p99s {
			results = append(results, changed("200.0", p99))
		}
		return strings.Join(results, "\n")
	}
	for name, test := range map[string]struct {
		base, new string
		want      Verdict
		says      string
	}{
		"one run without arrays": {vllmResult, changed("200.0", "400"), Inconclusive, "no per-request data, so there is no interval"},
		"appended runs":          {lines("200", "202", "198"), lines("300", "305", "295"), Worse, "p99_ttft_ms (+50.0%)"},
		"with arrays":            {detailed(0.1), detailed(0.15), Worse, "noise between runs is unknown"},
		"ours against vLLM's":    {vllmResult, changed(`"date"`, `"tokentape_version"`), Invalid, "vLLM's client"},
		"appended other loads":   {vllmResult + changed(`"inf"`, "4.0"), vllmResult, Invalid, "2 different loads"},
		"another rate":           {changed(`"inf"`, "4.0"), changed("200.0", "400"), Invalid, "--request-rate"},
		"failures of an old vLLM": {
			changed(`"failed": 0, `, ""), changed(`"failed": 0, `, "", `"completed": 100`, `"completed": 90`), Worse, "10 of 100",
		},
	} {
		c := mustCompare(t, resultFile(t, test.base), resultFile(t, test.new), failIf(t, "p99_ttft_ms>+10%"))
		if said := c.Reason + strings.Join(c.Notes, " "); c.Verdict != test.want || !strings.Contains(said, test.says) {
			t.Errorf("%s: %s: %s\nwant %s with %q", name, c.Verdict, said, test.want, test.says)
		}
	}
}

func TestArraysAreSecondsAndLeaveFailuresOut(t *testing.T) {
	c := mustCompare(t, resultFile(t, detailed(0.1)), resultFile(t, detailed(0.15)), Options{})
	for key, want := range map[string]float64{"mean_ttft_ms": 100, "mean_itl_ms": 30, "mean_tpot_ms": 30, "mean_e2el_ms": 160} {
		if got := c.row(key).Base; !near(got, want) {
			t.Errorf("%s = %v, want %v", key, got, want)
		}
	}
	if c.Pairs.Count != 39 || c.row("request_throughput").Low.Known() {
		t.Errorf("%d pairs; with no start times, throughput is %+v", c.Pairs.Count, c.row("request_throughput"))
	}
}

func TestVLLMsZeroIsAbsent(t *testing.T) {
	row := mustCompare(t, resultFile(t, vllmResult), resultFile(t, vllmResult), failIf(t, "p99_tpot_ms>+1%")).row("p99_tpot_ms")
	if row.Base.Known() || row.Verdict != Inconclusive {
		t.Errorf("%+v", row)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(vllmResult + "\r\n" + vllmResult)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM and blank lines": "\ufeff\n" + vllmResult + "\r\n\r\n" + vllmResult + "\n\n",
		"UTF-16":              utf16,
		"an array":            "[\n" + vllmResult + ",\n" + vllmResult + "\n]\n",
		"indented":            strings.Repeat(changed(", ", ",\n  "), 2),
	} {
		if results := resultFile(t, text).results; len(results) != 2 || results[1].numbers["p99_ttft_ms"] != 200 {
			t.Errorf("%s: %+v", name, results)
		}
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "neither a capture nor a result file",
		"[]":                                    "neither a capture nor a result file",
		"ttft,itl\n1,2":                         "neither a capture nor a result file",
		`{"prompt": "hi"}`:                      `line 1: no "completed"`,
		vllmResult + "\n\n" + vllmResult[:50]:   "line 3: the JSON that starts here is broken",
		vllmResult + "}\n" + vllmResult:         "line 1: the JSON",
		changed(`"label": null`, `"ttfts": 3`):  `"ttfts" holds a JSON number`,
		changed(`"label": null`, shortArrays):   "differ in length",
		strings.Repeat(`{"completed":`, 20_000): "broken",
	} {
		if _, err := readResultFile(t.Context(), strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v, want %q", text, err, want)
		}
	}
}

const shortArrays = `"ttfts": [1, 2], "errors": [""]`

func FuzzResultFile(f *testing.F) {
	for _, seed := range []string{vllmResult, vllmResult + changed("200.0", "0"), detailed(0.1), `{"duration":null,"completed":0}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		results, err := readResultFile(t.Context(), strings.NewReader(text))
		if err != nil {
			return
		}
		source := Source{results: results, ctx: t.Context()}
		if c := mustCompare(t, source, source, Options{}); c.Verdict == Worse {
			t.Errorf("worse than itself: %s", c.Reason)
		}
		mustCompare(t, source, resultFile(t, detailed(0.1)), Options{})
	})
}

func TestAResultFilePastALimitIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"itls\":[" + strings.Repeat("[],", freeValues):            "line 2: too many JSON values: the limit is 2,097,152",
		strings.Repeat(`{"completed":1,"duration":1}`+"\n", maxRuns+1): "line 1001: a result file may have 1000 runs at most",
	} {
		if _, err := readResultFile(t.Context(), strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestComparingResultsHeedsTheContext(t *testing.T) {
	source := resultFile(t, `{"completed":1,"duration":1,"ttfts":[1]}`)
	ctx, cancel := context.WithCancel(t.Context())
	source.ctx = ctx
	cancel()
	if _, err := Compare(source, source, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
