package query

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.Local)

func sequence(all []*capture.Exchange) Exchanges {
	return func(yield func(*capture.Exchange, error) bool) {
		for _, x := range all {
			if !yield(x, nil) {
				return
			}
		}
	}
}

// twelve are half an hour apart. The nth has 100n input tokens and an E2EL of 10(n+1) ms.
func twelve() (all []*capture.Exchange) {
	for i := range 12 {
		all = append(all, &capture.Exchange{
			Run: "abc", Number: uint64(i), Start: epoch.Add(time.Duration(i) * 30 * time.Minute), Model: "m", Outcome: capture.OK,
			Request: capture.Request{Target: "/v1/completions?v=1"},
			Reply:   capture.Reply{Status: 200, End: time.Duration(i+1) * 10 * time.Millisecond},
			Usage:   capture.Usage{Input: capture.Count{Tokens: 100 * i, Source: capture.FromEngine}},
		})
	}
	all[0].Labels = []capture.Label{{Name: "tenant", Value: "acme inc"}, {Name: "tier", Value: "9"}, {Name: "model", Value: "own"}}
	all[1].Labels = []capture.Label{{Name: "tenant", Value: "a=b"}, {Name: "tier", Value: "10"}}
	all[2].Outcome, all[2].Reply.Status, all[2].Upstream = capture.HTTPError, 503, "b:8000"
	all[3].IDs.Request, all[4].IDs.Request, all[5].IDs.Reply = "retried", "retried", "chatcmpl-5"
	// The first 16 digits of: printf abc | sha256sum
	const hash = "ba7816bf8f01cfea"
	all[6].Session, all[7].Session, all[8].Session = hash, "abc/7", "other"
	all[8].IDs.Client = []capture.ClientID{{Role: capture.SessionID, Hash: hash}}
	return all
}

func selected(all []*capture.Exchange, texts ...string) string {
	w, err := Parse(texts)
	if err == nil {
		w, err = w.Bind(sequence(all))
	}
	if err != nil {
		return err.Error()
	}
	var numbers []uint64
	for x := range Filter(sequence(all), w.Keeps) {
		numbers = append(numbers, x.Number)
	}
	return fmt.Sprint(numbers)
}

func TestWhere(t *testing.T) {
	for conditions, want := range map[string]string{
		"tenant=acme inc":                   "[0]",
		` tenant == "acme inc" `:            "[0]",
		"tenant=a=b":                        "[1]",
		"tenant=ACME INC":                   "[]",
		"tenant!=a=b; number<3":             "[0 2]",
		"tenant!=":                          "[0 1]",
		"tenant=; number<=3":                "[2 3]",
		"tier>9":                            "[1]",
		"labels.model=own":                  "[0]",
		"model=own":                         "[]",
		"input_tokens>=1e3":                 "[10 11]",
		"input_tokens=0":                    "[0]",
		"e2el_ms<=40":                       "[0 1 3]",
		"status>=500; upstream=b:8000":      "[2]",
		"outcome!=ok; path=/v1/completions": "[2]",
		"hour=13":                           "[2 3]",
		"hour>=2026-03-01 17:00":            "[10 11]",
		"start<2026-03-01 12:30":            "[0]",
		"id=abc/1":                          "[1]",
		"id=/1":                             "[1]",
		"id=11":                             "[11]",
		"id=retried":                        "[3 4]",
		"id=chatcmpl-5":                     "[5]",
		"id=nobody":                         "[]",
		"id!=/0; number<2":                  "[1]",
		"session=abc":                       "[6 8]",
		"session=ba7816bf8f01cfea":          "[6 8]",
		"session=abc/7":                     "[7]",

		"id=1":           `several ids end in "1", such as abc/1 and abc/11`,
		"tennant=acme":   `no exchange has the field "tennant"; there are labels.model, tenant, tier, id, run, number, session, start, hour, model, path, upstream, outcome, status, input_tokens, e2el_ms,`,
		"ttft_ms>1":      `no exchange has the field "ttft_ms"`,
		"e2el_ms>5s":     "want a number",
		"e2el_ms>nan":    "want a number",
		"e2el_ms=>5":     "want a field",
		"tenant":         "want a field",
		"status>":        "a value must follow",
		"outcome=failed": "the outcomes are",
		"held_back=yes":  "true or false",
		"session>a":      "only = and !=",
		"hour=noon":      "hour of the day",
	} {
		if got := selected(twelve(), strings.Split(conditions, ";")...); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", conditions, got, want)
		}
	}
	if got := selected(nil, "tenant=acme"); got != "[]" {
		t.Errorf("of no exchanges: %s", got)
	}
}

func FuzzWhere(f *testing.F) {
	for _, seed := range []string{"tenant=acme", "e2el_ms >= 1e2", "hour<13", "id='1'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		w, err := Parse([]string{text})
		if err != nil || w[0].operator != "=" {
			return
		}
		not := w[0]
		not.operator = "!="
		for _, x := range twelve() {
			if w.Keeps(x) == not.holds(x) {
				t.Fatalf("= and != agree on %s", x.ID())
			}
		}
	})
}

// grouped lists the groups that are not empty, with their sizes.
func grouped(t *testing.T, field string, all []*capture.Exchange) (list []string) {
	t.Helper()
	g, err := By(FieldNamed(field), sequence(all))
	if err != nil || len(g.Groups) > measure.MaxGroups {
		t.Fatal(err, len(g.Groups))
	}
	counts := make([]int, len(g.Groups))
	for _, x := range all {
		counts[g.Of(x)]++
	}
	for i, group := range g.Groups {
		if counts[i] > 0 {
			list = append(list, fmt.Sprintf("%s: %d", group.Value, counts[i]))
		}
	}
	return list
}

func TestBy(t *testing.T) {
	all, zone := twelve(), epoch.Format("Z07:00")
	for _, test := range []struct {
		field string
		of    []*capture.Exchange
		want  string
	}{
		{"tenant", all, "a=b: 1, acme inc: 1, : 10"},
		{"status", all, "200: 11, 503: 1"},
		{"input_tokens", all[:3], "0: 1, 100: 1, 200: 1"},
		{"input_tokens", all, "0 to 1: 1, 100 to 200: 1, 200 to 500: 3, 500 to 1000: 5, 1000 to 2000: 2"},
		{"e2el_ms", all[2:], "40 to 50: 1, 50 to 60: 1, 60 to 70: 1, 70 to 80: 1, 80 to 90: 1, 90 to 100: 1, 100 to 110: 1, 110 to 120: 1, 120 to 130: 1, : 1"},
		{"hour", all[1:4], "2026-03-01T12:00" + zone + ": 1, 2026-03-01T13:00" + zone + ": 2"},
		{"ttft_ms", all, ": 12"},
		{"hour", nil, ""},
	} {
		if got := strings.Join(grouped(t, test.field, test.of), ", "); got != test.want {
			t.Errorf("by %s:\n got %s\nwant %s", test.field, got, test.want)
		}
	}
}

func TestGroupsAreFewAndTheCommonestHaveTheirOwn(t *testing.T) {
	var all []*capture.Exchange
	for i := range 1000 {
		all = append(all, &capture.Exchange{Model: fmt.Sprint("m", min(i, 900)), Start: epoch.Add(time.Duration(i) * time.Hour)})
	}
	if list := grouped(t, "model", all); len(list) != 33 || list[0] != "m900: 100" || list[32] != "(other): 869" {
		t.Error(list)
	}
	if list := grouped(t, "hour", all); len(list) != 48 || !strings.Contains(list[0], " to 2026-03-02T09:00") || !strings.HasSuffix(list[0], ": 21") {
		t.Error(list)
	}
}

func TestEveryNumberLiesInItsRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var all []*capture.Exchange
		least, spread := int64(1)<<random.IntN(62)-2, int64(1)<<random.IntN(62)
		for range 20 {
			all = append(all, &capture.Exchange{Usage: capture.Usage{Input: capture.Count{Tokens: int(least + random.Int64N(spread)), Source: capture.FromEngine}}})
		}
		g, _ := By(FieldNamed("input_tokens"), sequence(all))
		if len(g.Groups) > measure.MaxGroups || !slices.IsSortedFunc(g.Groups[:len(g.Groups)-1], func(a, b measure.Group) int { return int(math.Copysign(1, a.From-b.From)) }) {
			t.Fatal(g.Groups)
		}
		for _, x := range all {
			n, group := float64(x.Usage.Input.Tokens), g.Groups[g.Of(x)]
			if !(group.From <= n && n < group.To) && group.Value != formatNumber(n) {
				t.Fatalf("%v is in %q", n, group.Value)
			}
		}
	}
}
