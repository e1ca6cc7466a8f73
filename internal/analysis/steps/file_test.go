package steps

import (
	"bytes"
	"os"
	"reflect"
	"strings"
	"testing"
)

const goldenProfile = "testdata/profile-v1.json"

func goldenProfileText(t testing.TB) string {
	data, err := os.ReadFile(goldenProfile)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestFileOfVersion1(t *testing.T) {
	want := File{
		Profile{
			Model: "m", Upstream: "gpu1:8000",
			Costs: Costs{Step: 8, Stream: 0.25, Context: 0.0001, Prompt: 0.05, Depth: 0.000002, Request: 3, RequestToken: 0.004},
			Slots: Limit{64, Inferred}, BatchTokens: Limit{2048, FromFlag}, CacheTokens: Limit{0, Assumed},
			TokensPerFrame: 1.5, Slow: 1.1, Fast: 0.95,
			Seen: Seen{Streams: 63, Context: 90000, Prompt: 2000, Input: 7000, Busy: 0.6, Requests: 900, Steps: 12000},
		},
		Check{300, map[string]Compared{"mean_e2el_ms": {2000, 2100}, "mean_tpot_ms": {20, 19}, "mean_ttft_ms": {100, 90}}},
	}
	if got, err := ReadFile(goldenProfile); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v\nwant %+v", got, err, want)
	}
	var written bytes.Buffer
	if err := want.Write(&written); err != nil || written.String() != goldenProfileText(t) {
		t.Errorf("wrote %s, %v", &written, err)
	}
}

// A field that the file left out would make a saved profile predict otherwise than its fit.
func TestFileHasEveryField(t *testing.T) {
	for _, pair := range [][2]any{{Profile{}, StoredProfile{}}, {Costs{}, storedCosts{}}, {Seen{}, storedSeen{}}} {
		if own, stored := reflect.TypeOf(pair[0]), reflect.TypeOf(pair[1]); own.NumField() != stored.NumField() {
			t.Errorf("%v has %d fields, and %v has %d", own, own.NumField(), stored, stored.NumField())
		}
	}
}

func TestBadFiles(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"tokentape_profile": 1`, `"tokentape_profile": 2, "more": 1`, "version 2"},
		{`"tokentape_profile": 1,`, ``, "not a profile"},
		{`{`, `[`, "not a profile"},
		{`"stream"`, `"steam"`, "steam"},
		{`"step": 8`, `"step": -8`, "costs_ms"},
		{`"step": 8`, `"step": 1e300`, "costs_ms"},
		{`"value": 64`, `"value": -1`, "negative"},
		{`"tokens_per_frame": 1.5`, `"tokens_per_frame": 0`, "tokens_per_frame"},
		{`"slow": 1.1`, `"slow": 0.5`, "slow"},
	} {
		if _, err := parseFile([]byte(strings.Replace(goldenProfileText(t), c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: %v, want %q", c.new, err, c.want)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add([]byte(goldenProfileText(f)))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := parseFile(data)
		if err != nil {
			return
		}
		var written bytes.Buffer
		if err := first.Write(&written); err != nil {
			t.Fatal(err)
		}
		if second, err := parseFile(written.Bytes()); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func TestCheckFailure(t *testing.T) {
	for _, c := range []struct {
		key  string
		with Compared
		want string
	}{
		{"mean_e2el_ms", Compared{100, 119}, ""},
		{"mean_e2el_ms", Compared{100, 75}, "mean E2EL is off by -25.0% (20% is allowed)"},
		{"mean_tpot_ms", Compared{1, 1.5}, "mean TPOT is off by +50.0% (20% is allowed)"},
		{"mean_ttft_ms", Compared{100, 140}, "mean TTFT is off by +40.0% (35% is allowed)"},
		{"mean_ttft_ms", Compared{2, 4}, ""},
		{"mean_ttft_ms", Compared{}, "there is no mean TTFT to compare"},
	} {
		check := Check{Figures: map[string]Compared{"mean_e2el_ms": {1, 1}, "mean_tpot_ms": {1, 1}, "mean_ttft_ms": {1, 1}}}
		if check.Figures[c.key] = c.with; check.Failure() != c.want {
			t.Errorf("%s %v: %q, want %q", c.key, c.with, check.Failure(), c.want)
		}
	}
}
