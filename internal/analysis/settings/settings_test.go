package settings

import (
	"maps"
	"math"
	"testing"
	"time"
)

func TestFieldsAreStoredByFlagName(t *testing.T) {
	s := Settings{
		Load: Load{Speed: 0.5, RequestRate: math.Inf(1), Burstiness: 1e6, MaxConcurrency: 8, NumPrompts: 20, Duration: time.Minute, Model: "m", Dataset: "random"},
		Seed: "0", Cache: "salt", PinOutput: true, Conversations: true, Record: "shape", Sample: 0.25,
	}
	want := map[string]string{
		"speed": "0.5", "request-rate": "+Inf", "burstiness": "1e+06", "max-concurrency": "8", "num-prompts": "20", "duration": "1m0s", "model": "m",
		"dataset-name": "random", "seed": "0", "cache": "salt", "pin-output": "true", "conversations": "true", "record": "shape", "sample": "0.25",
	}
	if got := s.Map(); !maps.Equal(got, want) {
		t.Errorf("stored %v", got)
	}
	if got := Parse(want); got.Load != s.Load || got.Sampled() != 0.25 || !got.StartedCold() || !got.PinOutput {
		t.Errorf("read %+v", got)
	}
	if got := (Settings{}).Map(); len(got) > 0 {
		t.Errorf("zero fields were stored: %v", got)
	}
}

func TestWhatWasParsedIsStoredAsItWasSpelled(t *testing.T) {
	stored := map[string]string{"team": "a", "request-rate": "inf", "duration": "60s", "num-prompts": "0", "speed": "NaN", "max-concurrency": "1e99", "model": ""}
	s := Parse(stored)
	if want := (Load{RequestRate: math.Inf(1), Duration: time.Minute}); s.Load != want || s.Sampled() != 1 || s.StartedCold() {
		t.Errorf("read %+v", s)
	}
	if got := s.Map(); !maps.Equal(got, stored) {
		t.Errorf("stored %v", got)
	}
	s.RequestRate = 2
	if got := s.Map(); got["request-rate"] != "2" || got["team"] != "a" || stored["request-rate"] != "inf" {
		t.Errorf("a change gave %v, and left %v", got, stored)
	}
}
