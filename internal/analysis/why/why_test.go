package why

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestReported(t *testing.T) {
	const ms = time.Millisecond
	type times = capture.EngineTimes
	usual := times{Prefill: 24 * ms, Decode: 300 * ms}
	loading := times{Load: 1500 * ms, Prefill: 24 * ms, Decode: 200 * ms}
	const nothing = " NaN NaN NaN NaN"
	for name, test := range map[string]struct {
		dialect   string
		times     times
		events    []time.Duration
		end       time.Duration
		cancelled bool
		want      string // the source, queue, load, prefill and decode
	}{
		"a stream":                {"chat", usual, []time.Duration{1714 * ms, 2020 * ms}, 2020 * ms, false, "engine 1690 NaN 24 300"},
		"a whole reply":           {"chat", usual, nil, 2014 * ms, false, "engine 1690 NaN 24 300"},
		"output held back":        {"chat", usual, []time.Duration{300 * ms, 330 * ms}, 330 * ms, false, "engine 6 NaN 24 300"},
		"output in one piece":     {"chat", usual, []time.Duration{330 * ms}, 330 * ms, false, "engine 6 NaN 24 300"},
		"a slightly faster clock": {"chat", usual, nil, 322 * ms, false, "engine 0 NaN 24 300"},
		"cancelled":               {"chat", usual, []time.Duration{124 * ms, 424 * ms}, 900 * ms, true, "engine 100 NaN 24 300"},
		"cancelled in prefill":    {"chat", times{Prefill: 24 * ms}, nil, 900 * ms, true, "engine NaN NaN 24 NaN"},
		"Ollama, streamed":        {"ollama-chat", loading, []time.Duration{1714 * ms, 2020 * ms}, 2020 * ms, false, "engine 1690 1500 24 200"},
		"Ollama, whole":           {"ollama-generate", loading, nil, 2020 * ms, false, "engine NaN 1500 24 200"},
		"TGI":                     {"tgi", times{Queue: 70 * ms}, nil, 900 * ms, false, "engine 70 NaN NaN NaN"},
		"from a gateway's cache":  {"chat", usual, nil, 8 * ms, false, nothing},
		"no times":                {"chat", times{}, []time.Duration{10 * ms, 20 * ms}, 20 * ms, false, nothing},
	} {
		x := &capture.Exchange{Dialect: test.dialect, Outcome: capture.OK}
		x.Reply = capture.Reply{Streamed: test.events != nil, Finish: test.end, End: test.end, EngineTimes: test.times}
		x.Usage.Output = capture.Count{Tokens: 2, Source: capture.FromEngine}
		for _, at := range test.events {
			x.Reply.Events = append(x.Reply.Events, capture.Event{At: at})
		}
		if test.cancelled {
			x.Outcome = capture.Cancelled
		}
		s := Reported(x)
		if got := fmt.Sprintf("%s %v %v %v %v", s.Source, s.Queue, s.Load, s.Prefill, s.Decode); got != test.want || s.Stalled.Known() {
			t.Errorf("%s: got %q and %v stalled, want %q", name, got, s.Stalled, test.want)
		}
	}
}
