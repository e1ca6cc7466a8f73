package compare

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// heard makes each exchange a transcription. A replay's has that many errors in 20 words.
func heard(edits int, recorded bool) func(int, *capture.Exchange) {
	return func(i int, x *capture.Exchange) {
		x.Dialect, x.Speech = "transcription", &capture.Speech{Duration: time.Second}
		if x.Origin != nil {
			x.Speech.Edits, x.Speech.Words, x.Origin.RecordedReference = edits*(i%2), 10, recorded
		}
	}
}

func TestAReplayIsScoredAgainstTheRecordingThatItRepeats(t *testing.T) {
	production := load{production: true, edit: heard(0, false)}.source()
	for edits, want := range map[int]Verdict{0: NotWorse, 1: NotWorse, 17: Worse} {
		for _, runs := range []int{1, 3} {
			c := mustCompare(t, production, load{runs: runs, edit: heard(edits, true)}.source(), Options{})
			if row := c.row("wer"); row.Base != 0 || !near(row.New, float64(edits)/20) || row.Verdict != want || c.Verdict != want {
				t.Errorf("%d edits, %d runs: %s, with %+v", edits, runs, c.Verdict, row)
			}
		}
	}
}

func TestErrorRatesAgainstOtherReferencesAreNotCompared(t *testing.T) {
	saved := func(keys string) Source {
		return resultFile(t, `{"tokentape_version":"1","completed":100,"duration":10,"mean_e2el_ms":5,"wer":0.1`+keys+`}`)
	}
	for name, c := range map[string]struct {
		base, new Source
		invalid   bool
	}{
		"captures":       {load{edit: heard(6, false)}.source(), load{edit: heard(1, true)}.source(), true},
		"like captures":  {load{edit: heard(6, true)}.source(), load{edit: heard(1, true)}.source(), false},
		"summaries":      {saved(`,"wer_recorded_share":1`), saved(""), true},
		"mixed summary":  {saved(`,"wer_recorded_share":1`), saved(`,"wer_recorded_share":0.5`), true},
		"normalizers":    {saved(`,"normalizer":"english"`), saved(""), true},
		"one normalizer": {saved(`,"normalizer":"basic"`), saved(""), false},
		"like summaries": {saved(""), saved(""), false},
	} {
		got := mustCompare(t, c.base, c.new, failIf(t, "wer>+0.02", "mean_e2el_ms>+10%"))
		if (got.Verdict == Invalid) != c.invalid || got.row("mean_e2el_ms").Verdict == Invalid {
			t.Errorf("%s: %s: %s", name, got.Verdict, got.Reason)
		}
	}
}

func TestTheLengthOfTranscriptsIsNoConcern(t *testing.T) {
	// Every other exchange is a chat.
	side := func(chat, transcript int) Source {
		return load{edit: func(i int, x *capture.Exchange) {
			if x.Usage.Output.Tokens = chat; i%2 == 0 {
				heard(0, true)(i, x)
				x.Usage.Output.Tokens = transcript
			}
		}}.source()
	}
	ofLength := func(c *Concern) bool { return c.Kind == "output_length" }
	if c := mustCompare(t, side(10, 40), side(10, 4), failIf(t, "mean_e2el_ms>+10%")); c.Verdict != NotWorse || slices.ContainsFunc(c.Concerns, ofLength) {
		t.Errorf("shorter transcripts: %s: %s", c.Verdict, c.Reason)
	}
	if c := mustCompare(t, side(10, 40), side(10, 4), Options{}); c.row("output_throughput").Verdict != "" || !near(c.row("output_throughput").Change, 14.0/50-1) {
		t.Errorf("shorter transcripts, without limits: %s: %s", c.Verdict, c.Reason)
	}
	if c := mustCompare(t, side(10, 40), side(10, 4), failIf(t, "output_throughput<-5%")); c.Verdict != Invalid || !strings.Contains(c.Reason, "rtfx") {
		t.Errorf("shorter transcripts, with a limit on tokens: %s: %s", c.Verdict, c.Reason)
	}
	if c := mustCompare(t, side(10, 4), side(5, 9), failIf(t, "mean_e2el_ms>+10%")); c.Verdict != Invalid {
		t.Errorf("shorter chats: %s: %s", c.Verdict, c.Reason)
	}
}
