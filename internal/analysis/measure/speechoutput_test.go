package measure

import (
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestSpeechOutputIsSummedApartFromClips(t *testing.T) {
	const ms = time.Millisecond
	limits, err := ParseLimits([]string{"ttfs:150", "underrun:100"})
	if err != nil {
		t.Fatal(err)
	}
	tally := NewTally(nil, Options{Goodput: limits})
	add := func(api string, outcome capture.Outcome, heldBack bool, speech *capture.Speech) {
		tally.Add(&capture.Exchange{
			Start: time.Unix(1e9, 0), Dialect: api, Outcome: outcome, HeldBack: heldBack, Speech: speech,
			Reply: capture.Reply{Status: 200, Size: 44, Finish: 2 * time.Second, End: 2 * time.Second},
		})
	}
	add("speech", capture.OK, false, &capture.Speech{Output: time.Second, FirstSound: 100 * ms})
	add("speech", capture.OK, false, &capture.Speech{Output: time.Second, FirstSound: 100 * ms, Underrun: 600 * ms})
	add("speech", capture.OK, true, &capture.Speech{Output: 4 * time.Second, FirstSound: 200 * ms, Underrun: time.Hour})
	add("speech", capture.OK, false, nil)
	add("speech", capture.Cancelled, false, &capture.Speech{Output: time.Hour, FirstSound: 400 * ms})
	add("speech", capture.Cancelled, false, nil)
	add("speech", capture.Truncated, false, &capture.Speech{Output: time.Hour, FirstSound: time.Hour})
	add("transcription", capture.OK, false, &capture.Speech{Duration: 10 * time.Second})
	s := tally.Summary()
	for name, c := range map[string]struct{ got, want Number }{
		"seconds":       {s.SpeechOutput.Seconds(), 6},
		"RTFx":          {s.OutputRTFx(), 3},
		"RTFx of clips": {s.RTFx(), 5},
		"TTFS":          {s.Latency[FigureTTFS].Mean(), 200},
		"underrun":      {s.Latency[FigureUnderrun].Mean(), 300},
		"continuous":    {s.SpeechOutput.ContinuousShare(), 0.5},
		"good":          {Number(s.Good), 2},
		"gave up":       {Number(s.GaveUp.Count()), 1},
	} {
		if c.got != c.want {
			t.Errorf("%s is %v, want %v", name, c.got, c.want)
		}
	}
	if all := strings.Join(s.Warnings, "\n"); !strings.Contains(all, "1 of 4 spoken replies is damaged") || strings.Contains(all, "clips") {
		t.Errorf("the warnings are %s", all)
	}
}
