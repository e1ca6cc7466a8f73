package job

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/render"
)

// recordAnswers writes n exchanges that claim that size. Of every 20, the odd ones are
// of the model "b". One of those breaks its format, one is cut, one pinned and one failed.
func recordAnswers(t *testing.T, n int, size int64, settings map[string]string) []string {
	t.Helper()
	dir := t.TempDir()
	w, err := capture.Create(dir, capture.Run{ID: "run", Kind: capture.ProxyRun, Settings: settings}, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range n {
		start, text, finish := epoch.Add(time.Duration(i/2)*1234567), "{}", "stop"
		x := &capture.Exchange{Number: uint64(i), Due: start, Start: start, Dialect: "chat", Model: string(rune('a' + i%2)), Outcome: capture.OK}
		switch i % 20 {
		case 1:
			text = "!!!!"
		case 3:
			text, finish = "{", "length"
		case 5:
			text, x.Origin = "{", &capture.Origin{ID: "p", Pinned: capture.Count{Tokens: 1, Source: capture.FromEngine}}
		case 7:
			x.Outcome = capture.Truncated
		}
		x.Request = capture.Request{Method: "POST", Target: "/v1/chat/completions", Size: size, Body: []byte(`{"response_format":{"type":"json_object"}}`)}
		x.Reply = capture.Reply{Status: 200, FinishReason: finish, Body: fmt.Appendf(nil, `{"choices":[{"message":{"content":%q},"finish_reason":%q}]}`, text, finish)}
		w.Write(x)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return []string{dir}
}

// reportOf returns the JSON, and the table with single spaces.
func reportOf(t *testing.T, dirs []string, s Selection, by string) (gjson.Result, string) {
	t.Helper()
	var object, table strings.Builder
	err := Summarize(t.Context(), dirs, s, SummaryOptions{By: by}, func(r *Result) error {
		if err := render.Table(&table, r.Summary, render.Options{}); err != nil {
			return err
		}
		return render.JSON(&object, render.Summary(r.Summary, render.Options{}))
	})
	if err != nil {
		t.Fatal(err)
	}
	return gjson.Parse(object.String()), strings.Join(strings.Fields(table.String()), " ")
}

func TestAnswersInAReport(t *testing.T) {
	dirs := recordAnswers(t, 200, 100, nil)
	object, table := reportOf(t, dirs, Selection{}, "model")
	for path, want := range map[string]string{
		"finish_reasons":                             `{"stop":180,"length":10}`,
		"malformed.[response_format,loop]":           `[10,0]`,
		"answer_counts.[total,judged,malformed]":     `[190,170,10]`,
		"answer_counts.not_judged":                   `{"cut":10,"pinned":10,"shape_only":0,"unreadable":0,"not_sampled":0}`,
		"groups.#.[value,malformed.response_format]": `[["a",0],["b",10]]`,
		"groups.#.finish_reasons":                    `[{"stop":100},{"stop":80,"length":10}]`,
	} {
		if got := object.Get(path + "|@ugly").Raw; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	for _, want := range []string{"finish reason length: 10", "cut by their cap: 10 pinned: 10", "Malformed answers: 10 of 170 (5.88%) response_format: 10", "b stop 80, length 10 20 10 of 70 (14.29%) response_format 10"} {
		if !strings.Contains(table, want) || strings.Contains(table, "sample") {
			t.Errorf("no %q in %s", want, table)
		}
	}
	// Each exchange of "a" starts at the same instant as one of "b".
	if object, _ = reportOf(t, dirs, Selection{Where: where(t, "model=b")}, ""); object.Get("malformed_share").Num != 10.0/70 {
		t.Errorf("the share of b is %s", object.Get("malformed_share"))
	}
	object, _ = reportOf(t, recordAnswers(t, 20, 100, map[string]string{"record": "shape"}), Selection{}, "")
	if got := object.Get("[malformed_share,answer_counts.not_judged.shape_only]").Raw; got != "[null,18]" {
		t.Errorf("of a shape-only capture: %s", got)
	}
}

func TestAnswersOfALargeCaptureAreSampled(t *testing.T) {
	dirs := recordAnswers(t, 2000, 128<<10, nil)
	object, table := reportOf(t, dirs, Selection{}, "")
	again, _ := reportOf(t, dirs, Selection{}, "model")
	// 1,024 of 1,800 fit. The true share is 1 in 17.
	share := object.Get("malformed_share").Num
	if !strings.Contains(table, "on a sample, 1024 of 1800") || share < 0.04 || share > 0.08 || again.Get("answer_counts").Raw != object.Get("answer_counts").Raw ||
		object.Get("finish_reasons.length").Int() != 100 || object.Get("answer_counts.not_judged.unreadable").Int() != 0 {
		t.Errorf("%s\n%s\n%s", table, object.Get("answer_counts"), again.Get("answer_counts"))
	}
}
