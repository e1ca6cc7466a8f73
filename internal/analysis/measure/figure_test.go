package measure

import (
	"slices"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

const ms = time.Millisecond

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func fromEngine(tokens int) capture.Count {
	return capture.Count{Tokens: tokens, Source: capture.FromEngine}
}

// stream is an ok chat exchange that starts after the epoch, with one token for
// each event. All times are in milliseconds.
func stream(start int, events ...int) *capture.Exchange {
	x := &capture.Exchange{
		Run: "run", Dialect: "chat", Model: "m", Outcome: capture.OK, KernelTimes: true,
		Start:   epoch.Add(time.Duration(start) * ms),
		Request: capture.Request{Target: "/v1/chat/completions"},
		Reply:   capture.Reply{Status: 200, Streamed: true},
		Usage:   capture.Usage{Input: fromEngine(10), Output: fromEngine(len(events))},
	}
	x.Due = x.Start
	for _, at := range events {
		x.Reply.Events = append(x.Reply.Events, capture.Event{At: time.Duration(at) * ms})
		x.Reply.FirstFrame = x.Reply.Events[0].At
		x.Reply.Finish, x.Reply.End = time.Duration(at)*ms, time.Duration(at)*ms
	}
	return x
}

type edit = func(*capture.Exchange)

func with(x *capture.Exchange, edits ...edit) *capture.Exchange {
	for _, edit := range edits {
		edit(x)
	}
	return x
}

func outcome(o capture.Outcome) edit { return func(x *capture.Exchange) { x.Outcome = o } }
func output(tokens int) edit         { return func(x *capture.Exchange) { x.Usage.Output.Tokens = tokens } }
func heldBack(x *capture.Exchange)   { x.HeldBack = true }
func unstreamed(x *capture.Exchange) {
	x.Reply.Streamed, x.Reply.Events, x.Reply.FirstFrame = false, nil, 0
}

func TestFiguresOfOneExchange(t *testing.T) {
	const none = -1
	for name, test := range map[string]struct {
		x                            *capture.Exchange
		ttft, ttfc, ttfa, tpot, e2el time.Duration
		gaps                         []time.Duration
	}{
		"role frame first, usage frame last": {
			with(stream(0, 200, 220, 250), func(x *capture.Exchange) { x.Reply.FirstFrame, x.Reply.End = 10*ms, 900*ms }),
			200, 10, 200, 25, 250, []time.Duration{20, 30},
		},
		"finish frame after the output": {
			with(stream(0, 200, 220), func(x *capture.Exchange) { x.Reply.Finish = 300 * ms }),
			200, 200, 200, 20, 300, []time.Duration{20},
		},
		"several tokens an event": {with(stream(0, 100, 140), output(5)), 100, 100, 100, 10, 140, []time.Duration{40}},
		"one token in two events": {with(stream(0, 100, 140), output(1)), 100, 100, 100, none, 140, []time.Duration{40}},
		"reasoning first": {
			with(stream(0, 100, 120, 140), func(x *capture.Exchange) { x.Reply.Events[0].Reasoning, x.Reply.Events[1].Reasoning = true, true }),
			100, 100, 140, 20, 140, []time.Duration{20, 20},
		},
		"two choices": {
			with(stream(0, 100, 100, 130, 130, 160, 160), func(x *capture.Exchange) {
				for i := range x.Reply.Events {
					x.Reply.Events[i].Choice = int32(i % 2)
				}
			}),
			100, 100, 100, 30, 160, []time.Duration{30, 30, 30, 30},
		},
		"one piece":    {stream(0, 500, 500, 501), 500, 500, 500, none, 501, nil},
		"not streamed": {with(stream(0, 100, 500), unstreamed), none, none, none, none, 500, nil},
		"held back":    {with(stream(0, 100, 120, 9000), heldBack), 100, 100, 100, none, none, nil},
		"cancelled":    {with(stream(0, 100, 120), outcome(capture.Cancelled)), 100, 100, 100, none, none, []time.Duration{20}},
		"failed":       {with(stream(0, 100, 120), outcome(capture.Truncated)), none, none, none, none, none, nil},
		"later times lost": {
			with(stream(0, 100, 110), output(101), func(x *capture.Exchange) { x.Lost.Times, x.Reply.End = true, 1100*ms }),
			100, 100, 100, 10, 1100, []time.Duration{10},
		},
		"unknown API": {
			with(stream(0), func(x *capture.Exchange) { x.Dialect, x.Reply.End = "", 70*ms }),
			none, none, none, none, 70, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			for figure, want := range map[Figure]time.Duration{
				FigureTTFT: test.ttft, FigureTTFC: test.ttfc, FigureTTFA: test.ttfa, FigureTPOT: test.tpot, FigureE2EL: test.e2el,
			} {
				if got, ok := figure.Of(test.x); ok != (want != none) || ok && got != want*ms {
					t.Errorf("%s = %v, %v; want %d ms", figure, got, ok, want)
				}
			}
			got := AppendGaps(nil, test.x)
			if !slices.EqualFunc(got, test.gaps, func(got, want time.Duration) bool { return got == want*ms }) {
				t.Errorf("gaps = %v, want %d ms", got, test.gaps)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	connect := func(x *capture.Exchange) { x.Lag.Connect = 60 * ms }
	slot := func(x *capture.Exchange) { x.Lag.Slot = 60 * ms }
	for name, test := range map[string]struct {
		limits    string
		countSlot bool
		x         *capture.Exchange
		want      bool
	}{
		"on the limits":          {"ttft:100 tpot:20 e2el:120", false, stream(0, 100, 120), true},
		"slow pace":              {"tpot:19.9", false, stream(0, 100, 120), false},
		"connecting counts":      {"ttft:150", false, with(stream(0, 100, 120), connect), false},
		"but not against TPOT":   {"tpot:20", false, with(stream(0, 100, 120), connect), true},
		"a slot does not":        {"e2el:150", false, with(stream(0, 100, 120), slot), true},
		"unless asked":           {"e2el:150", true, with(stream(0, 100, 120), slot), false},
		"unstreamed waits whole": {"ttft:150", false, with(stream(0, 100, 900), unstreamed), false},
		"one token has no pace":  {"tpot:1", false, stream(0, 100), true},
		"held back is not free":  {"e2el:1s", false, with(stream(0, 100, 9000), heldBack), false},
		"cancelled":              {"TTFT:500,e2el:2s", false, with(stream(0, 100), outcome(capture.Cancelled)), false},
	} {
		limits, err := ParseLimits([]string{test.limits})
		limits.CountSlot = test.countSlot
		if got := limits.Met(test.x); err != nil || got != test.want {
			t.Errorf("%s: met = %v, %v", name, got, err)
		}
	}
	for _, bad := range []string{"itl:5", "ttft", "ttft:", "ttft:-1", "ttft:NaN", "ttft:inf", "ttft:1e30", "500", "ttft:1,5"} {
		if limits, err := ParseLimits([]string{bad}); err == nil {
			t.Errorf("%q was read as %v", bad, limits)
		}
	}
}
