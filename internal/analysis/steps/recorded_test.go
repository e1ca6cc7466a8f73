package steps_test

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

// recorded reads the times of a real engine that had 8 slots and 256 tokens a step, on
// one core. Each line is a request: its start, its input, cached and output tokens, the
// prefill time that the engine reported, and the gap before each frame. Times are in
// hundredths of a millisecond.
func recorded(t *testing.T, name string) []*capture.Exchange {
	t.Helper()
	data, err := os.ReadFile("testdata/recorded/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	const unit = 10 * time.Microsecond
	var all []*capture.Exchange
	for line := range strings.Lines(string(data)) {
		var v []int
		for _, field := range strings.Fields(line) {
			n, err := strconv.Atoi(field)
			if err != nil {
				t.Fatal(err)
			}
			v = append(v, n)
		}
		x := streamedExchange(len(all), time.Duration(v[0])*unit, v[1], v[3])
		x.Origin = &capture.Origin{}
		x.Usage.Cached.Tokens, x.Reply.EngineTimes.Prefill = v[2], time.Duration(v[4])*unit
		for _, gap := range v[5:] {
			addFrame(x, x.Reply.End+time.Duration(gap)*unit)
		}
		all = append(all, x)
	}
	return all
}

func TestFitFindsTheLimitsOfRealEngines(t *testing.T) {
	for _, name := range []string{"llama-busy", "vllm-busy"} {
		_, p := mustFit(t, recorded(t, name))
		if p.Slots != (steps.Limit{Value: 8, Source: steps.Inferred}) || p.BatchTokens != (steps.Limit{Value: 256, Source: steps.Inferred}) || p.TokensPerFrame != 1 {
			t.Errorf("%s: slots %v, budget %v, %v tokens a frame", name, p.Slots, p.BatchTokens, p.TokensPerFrame)
		}
	}
}

func TestInferredQueueIsThatOfLlamaCpp(t *testing.T) {
	all := recorded(t, "llama-busy")
	prefills := map[string]time.Duration{}
	for _, x := range all {
		prefills[x.ID()], x.Reply.EngineTimes = x.Reply.EngineTimes.Prefill, capture.EngineTimes{}
	}
	r, p := mustFit(t, all)
	near := 0
	for _, x := range all {
		s, _ := r.Explain(p, x.ID())
		ttft := x.Reply.Events[0].At
		if math.Abs(float64(s.Queue-(ttft-prefills[x.ID()]))) < 0.15*float64(ttft) {
			near++
		}
	}
	if near < len(all)*9/10 {
		t.Errorf("%d of %d queue times are within 15%% of TTFT", near, len(all))
	}
}

// longestGap is the longest wait between two of the reply's frames that lay between these times.
func longestGap(x *capture.Exchange, from, to time.Time) (gap time.Duration) {
	for i, e := range x.Reply.Events[1:] {
		if before := x.Reply.Events[i].At; x.Start.Add(before).After(from) && x.Start.Add(e.At).Before(to) {
			gap = max(gap, e.At-before)
		}
	}
	return gap
}

func TestPlantedPromptsAreBlamedOnLlamaCpp(t *testing.T) {
	all := recorded(t, "llama-planted")
	r, p := mustFit(t, all)
	victims := 0
	for i := 10; i < len(all); i += 15 {
		planted := all[i]
		for _, x := range all {
			s, _ := r.Explain(p, x.ID())
			first, end := x.Start.Add(x.Reply.Events[0].At), x.Start.Add(x.Reply.End)
			done := planted.Start.Add(planted.Reply.Events[0].At)
			switch {
			case first.Before(planted.Start) && longestGap(x, done.Add(-planted.Reply.EngineTimes.Prefill), done) > 100*time.Millisecond:
				if victims++; !slices.Contains(s.StalledBy, planted.ID()) {
					t.Errorf("%s stood still during %s, but was stalled by %v", x.ID(), planted.ID(), s.StalledBy)
				}
			case (end.Before(planted.Start) || !first.Before(done)) && slices.Contains(s.StalledBy, planted.ID()):
				t.Errorf("%s blames %s, which it never met", x.ID(), planted.ID())
			}
		}
	}
	if victims == 0 {
		t.Error("no request ran through a planted prompt")
	}
}

func TestFitRefusesARealEngineThatBuffers(t *testing.T) {
	wantRefusal(t, recorded(t, "llama-buffered"), steps.Buffered)
}
