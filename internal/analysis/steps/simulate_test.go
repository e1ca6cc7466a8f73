package steps_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

func millis(n time.Duration) time.Duration { return n * time.Millisecond }

// tenAStep takes 10 ms for any step.
var tenAStep = steps.Costs{Step: 10}

func simulated(t *testing.T, load []steps.Request, p steps.Profile, o steps.Options) []*capture.Exchange {
	t.Helper()
	byIndex := make([]*capture.Exchange, len(load))
	var last time.Time
	for x, err := range steps.Simulate(t.Context(), load, p, o) {
		if err != nil {
			t.Fatal(err)
		}
		if x.Start.Before(last) || byIndex[x.Number] != nil {
			t.Fatalf("request %d came twice or out of order", x.Number)
		}
		byIndex[x.Number], last = x, x.Start
	}
	if i := slices.Index(byIndex, nil); i >= 0 {
		t.Fatalf("request %d has no exchange", i)
	}
	return byIndex
}

// frameTimes gives the ms at which the frames came, from the simulation's start.
func frameTimes(x *capture.Exchange) (times []float64) {
	for _, e := range x.Reply.Events {
		times = append(times, float64(x.Start.Add(e.At).Sub(steps.SimulatedStart))/1e6)
	}
	return times
}

// promptOf has a token for each letter.
func promptOf(index *prefix.Index, text string) prefix.Prompt {
	var blocks []prefix.Block
	var hash uint64
	for _, letter := range text {
		hash = prefix.Chain(hash, uint64(letter))
		blocks = append(blocks, prefix.Block{Hash: hash, Tokens: 1})
	}
	return index.Add(blocks, len(blocks), 0, 0)
}

func TestSimulatedFramesComeAtTimesWorkedOutByHand(t *testing.T) {
	index := new(prefix.Index)
	a, b := promptOf(index, "aaaaaaaa"), promptOf(index, "bbbbbbbb")
	for name, c := range map[string]struct {
		profile steps.Profile
		options steps.Options
		load    []steps.Request
		want    string
	}{
		"a long prompt is cut to the budget, and stalls a stream": {
			profile: steps.Profile{Costs: steps.Costs{Step: 10, Stream: 1, Prompt: 0.5}, BatchTokens: steps.Limit{Value: 101}},
			load:    []steps.Request{{Input: 20, Output: 5}, {At: millis(25), Input: 150, Output: 2}},
			want:    "[20 31 92 128 140] [128 140]",
		},
		"context, depth and the time before the scheduler": {
			profile: steps.Profile{Costs: steps.Costs{Context: 1, Depth: 1, Request: 3, RequestToken: 0.5}},
			load:    []steps.Request{{Input: 10, Cached: 6, Output: 3}},
			want:    "[40 51 63]",
		},
		"requests queue for a slot in order": {
			profile: steps.Profile{Costs: tenAStep, Slots: steps.Limit{Value: 2}},
			load:    []steps.Request{{Output: 3}, {Output: 1}, {Output: 3}, {Output: 1}},
			want:    "[10 20 30] [10] [20 30 40] [40]",
		},
		"a hang-up frees its slot, or its place in the queue": {
			profile: steps.Profile{Costs: tenAStep, Slots: steps.Limit{Value: 1}},
			load:    []steps.Request{{HangUp: millis(25)}, {Output: 9, HangUp: millis(5)}, {Output: 1, HangUp: time.Hour}},
			want:    "[10 20] [] [40]",
		},
		"several tokens a frame": {
			profile: steps.Profile{Costs: tenAStep, TokensPerFrame: 2.5},
			load:    []steps.Request{{Output: 11}},
			want:    "[10 20 30 40 50]",
		},
		"each choice is a stream": {
			profile: steps.Profile{Costs: steps.Costs{Step: 10, Stream: 1}, Slots: steps.Limit{Value: 2}},
			load:    []steps.Request{{Output: 4, Choices: 2}, {Output: 1}},
			want:    "[10 10 22 22] [32]",
		},
		"a cached prompt computes one token, until another evicts it": {
			profile: steps.Profile{Costs: steps.Costs{Prompt: 1}, CacheTokens: steps.Limit{Value: 10}},
			load: []steps.Request{
				{Input: 8, Output: 1, Prompt: a}, {At: millis(100), Input: 8, Output: 1, Prompt: a},
				{At: millis(200), Input: 8, Output: 1, Prompt: b}, {At: millis(300), Input: 8, Output: 1, Prompt: a},
			},
			want: "[8] [101] [208] [306]",
		},
		"a request that is larger than the memory runs alone": {
			profile: steps.Profile{Costs: tenAStep, CacheTokens: steps.Limit{Value: 10}},
			load:    []steps.Request{{Input: 50, Output: 2}, {Input: 50, Output: 2}},
			want:    "[10 20] [30 40]",
		},
		"a turn waits for the last of its links, then thinks": {
			profile: steps.Profile{Costs: tenAStep},
			options: steps.Options{Sessions: true},
			load:    []steps.Request{{Output: 3}, {Output: 1}, {At: time.Hour, Output: 1, Links: []int32{0, 1}, Think: millis(7)}, {At: time.Hour, Output: 1}},
			want:    "[10 20 30] [10] [47] [3.60001e+06]",
		},
		"in an open loop it does not": {
			profile: steps.Profile{Costs: tenAStep},
			load:    []steps.Request{{Output: 3}, {At: millis(10), Output: 1, Links: []int32{0}, Think: millis(7)}},
			want:    "[10 20 30] [20]",
		},
	} {
		var got []string
		for _, x := range simulated(t, c.load, c.profile, c.options) {
			got = append(got, fmt.Sprint(frameTimes(x)))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s: frames at %s, want %s", name, got, c.want)
		}
	}
}

func TestSimulatedRoutes(t *testing.T) {
	load := []steps.Request{
		{Session: "a", Output: 100}, {Session: "b", Output: 1},
		{Session: "b", At: millis(50), Output: 1}, {Session: "a", At: millis(90), Output: 1},
	}
	for rule, want := range map[string]string{"": "1212", "least-busy": "1222", "session": "1221"} {
		got := ""
		for _, x := range simulated(t, load, steps.Profile{Costs: tenAStep}, steps.Options{Replicas: 2, Route: rule}) {
			got += strings.TrimPrefix(x.Upstream, "replica-")
		}
		if got != want {
			t.Errorf("route %q used the replicas %s, want %s", rule, got, want)
		}
	}
}

func TestSimulatedExchangesAreMeasuredAsRealOnes(t *testing.T) {
	load := []steps.Request{
		{Session: "a", Input: 40, Cached: 10, Output: 5}, {Session: "b", Input: 8, HangUp: millis(15)},
		{Session: "a", Input: 60, Cached: 40, Output: 5, Links: []int32{0}, Think: millis(100)},
	}
	var reached steps.Seen
	s, err := measure.Summarize(nil, steps.Simulate(t.Context(), load, steps.Profile{Costs: tenAStep}, steps.Options{Sessions: true, Reached: &reached}), measure.Options{})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(s.Completed, s.Cancelled, s.Output.Sum, s.Cache.Tokens, s.Duration, s.Sessions.Completed, s.Latency[measure.FigureTPOT].Mean())
	if want := "2 1 10 50 200ms 1 10"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if want := (steps.Seen{Streams: 2, Context: 64, Prompt: 38, Input: 60, Busy: 0.5, Requests: 3, Steps: 10}); reached != want {
		t.Errorf("reached %+v, want %+v", reached, want)
	}
}

func TestSimulateStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for want, load := range map[string][]steps.Request{
		"before the one ahead": {{At: 1}, {}},
		"does not come before": {{Links: []int32{0}}},
		"context canceled":     {{Output: 1}},
	} {
		err := errors.New("nothing was yielded")
		for _, err = range steps.Simulate(ctx, load, steps.Profile{}, steps.Options{}) {
			break
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEverySimulatedRequestEndsWhateverTheLimits(t *testing.T) {
	for seed := range uint64(100) {
		random, index := rand.New(rand.NewPCG(seed, 0)), new(prefix.Index)
		limit := func(n int) steps.Limit { return steps.Limit{Value: random.IntN(n)} }
		p := steps.Profile{Costs: tenAStep, Slots: limit(8), BatchTokens: limit(30), CacheTokens: limit(80), TokensPerFrame: 1}
		load := make([]steps.Request, 40)
		for i := range load {
			text := strings.Repeat("s", random.IntN(20)) + strings.Repeat(string(rune('a'+i%4)), 1+random.IntN(20))
			load[i] = steps.Request{At: millis(time.Duration(i * 20)), Input: len(text), Output: 1 + random.IntN(30), Prompt: promptOf(index, text)}
			if random.IntN(5) == 0 {
				load[i].HangUp = millis(time.Duration(random.IntN(900)))
			}
			if i > 0 && random.IntN(3) == 0 {
				load[i].Links = []int32{random.Int32N(int32(i))}
			}
		}
		o := steps.Options{Replicas: 1 + random.IntN(2), Sessions: true}
		all := simulated(t, load, p, o)
		o.NoITL = true
		brief := simulated(t, load, p, o)
		for i, x := range all {
			for _, figure := range []measure.Figure{measure.FigureTTFT, measure.FigureTPOT, measure.FigureE2EL} {
				want, _ := figure.Of(x)
				if got, _ := figure.Of(brief[i]); got != want || len(brief[i].Reply.Events) > 2 {
					t.Fatalf("seed %d: with NoITL, %s is %v and not %v", seed, figure, got, want)
				}
			}
			whole := x.Outcome == capture.OK && len(x.Reply.Events) == load[i].Output
			if left := x.Outcome == capture.Cancelled && x.Reply.End == load[i].HangUp; !whole && !left || x.Usage.Cached.Tokens >= load[i].Input {
				t.Fatalf("seed %d: %+v gave %+v", seed, load[i], x)
			}
		}
	}
}

// BenchmarkSimulateAnHour has 20 requests a second, in sessions of ten turns that share
// a system prompt.
func BenchmarkSimulateAnHour(b *testing.B) {
	random, index := rand.New(rand.NewPCG(1, 1)), new(prefix.Index)
	load := make([]steps.Request, 72_000)
	for i := range load {
		session, turn := i/2000*200+i%200, i%2000/200
		blocks := []prefix.Block{{Hash: 1, Tokens: 1000}}
		for range turn + 1 {
			blocks = append(blocks, prefix.Block{Hash: prefix.Chain(blocks[len(blocks)-1].Hash, uint64(session)), Tokens: 400})
		}
		input := prefix.Tokens(blocks)
		load[i] = steps.Request{At: millis(time.Duration(i * 50)), Input: input, Output: 1 + random.IntN(600), Prompt: index.Add(blocks, input, session, 0)}
	}
	for name, cacheTokens := range map[string]int{"roomy": 4_000_000, "preempting": 200_000} {
		p := steps.Profile{
			Costs: steps.Costs{Step: 8, Stream: 0.03, Context: 1e-5, Prompt: 0.02},
			Slots: steps.Limit{Value: 256}, BatchTokens: steps.Limit{Value: 8192}, CacheTokens: steps.Limit{Value: cacheTokens},
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for _, err := range steps.Simulate(b.Context(), load, p, steps.Options{NoITL: true}) {
					if err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
