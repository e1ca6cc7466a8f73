package capture

import (
	"testing"
	"time"
)

func TestSpeechIsStoredWhole(t *testing.T) {
	scored := Speech{Edits: 6, Words: 9, Substitutions: 1, Deletions: 2, Insertions: 3, Normalizer: "english", Reference: "a b", Transcript: "c", Clip: "d.wav"}
	both := scored
	both.Output, both.FirstSound, both.Underrun = time.Second, 2*time.Millisecond, 3*time.Millisecond
	both.AssumedRate = 24000
	for _, want := range []Speech{scored, both, {FirstSound: time.Millisecond}, {AssumedRate: 8000}} {
		var e encoder
		e.exchange(&Exchange{Speech: &want, Reply: Reply{EngineTimes: EngineTimes{Queue: time.Second}}}, &bodies{})
		if x, _, err := new(decoder).exchange(e, 0); err != nil || *x.Speech != want {
			t.Errorf("got %+v, %v; want %+v", x.Speech, err, want)
		}
	}
}
