package steps_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

func record(all []*capture.Exchange) *steps.Recording {
	var r steps.Recording
	for _, x := range all {
		r.Add(x)
	}
	return &r
}

func mustFit(t testing.TB, all []*capture.Exchange) (*steps.Recording, steps.Profile) {
	t.Helper()
	r := record(all)
	p, err := r.Fit(steps.Limits{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return r, p
}

func wantRefusal(t *testing.T, all []*capture.Exchange, kind steps.RefusalKind) {
	t.Helper()
	_, err := record(all).Fit(steps.Limits{}, nil)
	if refusal, ok := errors.AsType[*steps.Refusal](err); !ok || refusal.Kind != kind {
		t.Errorf("got %v, want a refusal as %s", err, kind)
	}
}

func unstream(x *capture.Exchange) { x.Reply.Streamed, x.Reply.Events = false, nil }

func TestFitRecoversAnEngine(t *testing.T) {
	for _, c := range []struct {
		name   string
		engine func() madeEngine
		change func(*madeEngine)
		// every edits each fifth exchange.
		every          func(*capture.Exchange)
		slots          int
		tokensPerFrame float64
	}{
		{name: "often idle", engine: cpu, change: func(e *madeEngine) { e.slots = 100 }},
		{name: "few slots", engine: cpu, change: func(e *madeEngine) { e.slots = 3 }, slots: 3},
		{name: "one slot", engine: cpu, change: func(e *madeEngine) { e.slots = 1 }, slots: 1},
		{name: "never idle", engine: gpu},
		{name: "prompts always part-way", engine: gpu, change: func(e *madeEngine) { e.budget, e.rate = 512, 12 }},
		{name: "slots full", engine: gpu, change: func(e *madeEngine) { e.slots = 96 }, slots: 96},
		{name: "slots full, with a prompt in every step", engine: gpu, change: func(e *madeEngine) { e.slots, e.input, e.output, e.rate = 256, 250, 40, 150 }, slots: 256},
		{name: "frames fill half a step", engine: gpu, change: func(e *madeEngine) { e.frameGap = 0.06 }},
		{name: "speculative", engine: gpu, change: func(e *madeEngine) { e.drafts = 3 }, tokensPerFrame: 2.5},
		{name: "some unstreamed", engine: gpu, every: unstream},
		{name: "some unstreamed, often idle", engine: cpu, change: func(e *madeEngine) { e.slots = 100 }, every: unstream},
		{name: "some unstreamed, speculative", engine: gpu, change: func(e *madeEngine) { e.drafts = 3 }, every: unstream, tokensPerFrame: 2.5},
		{name: "some cancelled, with no usage", engine: gpu, every: func(x *capture.Exchange) { x.Outcome, x.Usage = capture.Cancelled, capture.Usage{} }},
		{name: "some held back to the end", engine: gpu, every: func(x *capture.Exchange) { x.Reply.Events = x.Reply.Events[len(x.Reply.Events)-1:] }},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := c.engine()
			if c.change != nil {
				c.change(&e)
			}
			all, truth := e.run()
			for i := 0; c.every != nil && i < len(all); i += 5 {
				c.every(all[i])
			}
			for _, x := range all {
				x.Origin = &capture.Origin{} // a replay, so the load rises and falls in full view
			}
			r, p := mustFit(t, all)

			for _, load := range []float64{0.5, 1} {
				b := steps.Batch{Streams: int(math.Ceil(load * float64(p.Seen.Streams)))}
				b.Context = b.Streams * int(e.input+e.output/2)
				for _, prompt := range []int{0, e.budget} {
					b.AddPrompt(0, prompt)
					if got, want := p.Costs.Time(b), e.costs.Time(b); math.Abs(float64(got)/float64(want)-1) > 0.07 {
						t.Errorf("%+v takes %v, want %v", b, got, want)
					}
				}
			}
			if got := p.Costs.Delay(int(e.input)); (got - e.costs.Delay(0)).Abs() > e.costs.Time(steps.Batch{Prompt: min(e.budget, 2048)})/8 {
				t.Errorf("the delay is %v, want %v", got, e.costs.Delay(0))
			}
			if p.Slots.Value != c.slots || e.slots > 1 && p.BatchTokens != (steps.Limit{Value: e.budget, Source: steps.Inferred}) {
				t.Errorf("slots %v and budget %v, want %d and %d", p.Slots, p.BatchTokens, c.slots, e.budget)
			}
			if want := max(1, c.tokensPerFrame); math.Abs(p.TokensPerFrame/want-1) > 0.02 {
				t.Errorf("%v tokens a frame, want %v", p.TokensPerFrame, want)
			}

			var queueOff, ttft, stallOff, stalled float64
			for _, q := range truth {
				if len(q.Reply.Events) < 2 {
					continue
				}
				s, ok := r.Explain(p, q.ID())
				if sum := s.Queue + s.Prefill + s.Decode + s.Stalled; !ok || sum != q.Reply.Finish {
					t.Fatalf("%s took %v, but its parts are %+v", q.ID(), q.Reply.Finish, s)
				}
				queueOff, ttft = queueOff+(s.Queue-fromMillis(q.queue)).Abs().Seconds(), ttft+q.Reply.Events[0].At.Seconds()
				stallOff, stalled = stallOff+(s.Stalled-fromMillis(q.stalled)).Abs().Seconds(), stalled+q.stalled/1000
			}
			if queueOff > 0.1*ttft || stallOff > 0.15*stalled {
				t.Errorf("queues are off by %.2f of TTFT, and stalls by %.2f", queueOff/ttft, stallOff/stalled)
			}
		})
	}
}

func TestFitRefuses(t *testing.T) {
	edited := func(e madeEngine, edit func(*capture.Exchange)) []*capture.Exchange {
		all, _ := e.run()
		for _, x := range all {
			edit(x)
		}
		return all
	}
	keep := func(*capture.Exchange) {}
	twoEngines := func(e madeEngine) []*capture.Exchange {
		all := edited(e, keep)
		e.seed++
		all = append(all, edited(e, func(x *capture.Exchange) { x.Run = "other" })...)
		slices.SortFunc(all, func(a, b *capture.Exchange) int { return a.Start.Compare(b.Start) })
		return all
	}
	ownTimer := func(x *capture.Exchange) {
		for i := range x.Reply.Events {
			x.Reply.Events[i].At = time.Duration(5+i) * 20 * time.Millisecond
		}
	}
	full := gpu()
	full.slots = 64
	rare := cpu()
	rare.rate, rare.requests = 0.001, 30
	for name, c := range map[string]struct {
		all  []*capture.Exchange
		want steps.RefusalKind
	}{
		"nothing":        {nil, steps.TooLittle},
		"ten requests":   {edited(cpu(), keep)[:10], steps.TooLittle},
		"never together": {edited(rare, keep), steps.TooLittle},
		"always full":    {edited(full, keep), steps.TooLittle},
		"unstreamed":     {edited(cpu(), unstream), steps.Unstreamed},
		"no usage":       {edited(cpu(), func(x *capture.Exchange) { x.Usage = capture.Usage{} }), steps.NoCounts},
		"flushed on a timer": {edited(cpu(), func(x *capture.Exchange) {
			for i, e := range x.Reply.Events {
				x.Reply.Events[i].At = x.Start.Add(e.At).Truncate(50 * time.Millisecond).Add(50 * time.Millisecond).Sub(x.Start)
			}
		}), steps.Buffered},
		"two small engines": {twoEngines(cpu()), steps.NoSteps},
		"two large engines": {twoEngines(gpu()), steps.NoSteps},
		"few own timers":    {edited(cpu(), ownTimer), steps.NoSteps},
		"many own timers":   {edited(gpu(), ownTimer), steps.NoSteps},
		"cached, but not counted so": {edited(gpu(), func(x *capture.Exchange) {
			x.Usage.Input.Tokens += int(x.Number*7919%5/4) * 50_000
		}), steps.PoorFit},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, c.all, c.want) })
	}
}

func TestSpreadCoversDrift(t *testing.T) {
	e := cpu()
	all, _ := e.run()
	if _, p := mustFit(t, all); p.Slow > 1.05 || p.Fast < 0.95 {
		t.Errorf("a steady engine has factors from %v to %v", p.Fast, p.Slow)
	}
	e.speed = func(ms float64) float64 { return 1 + 0.3*math.Min(1, math.Floor(ms/70_000)) }
	all, _ = e.run()
	r, p := mustFit(t, all)
	b := steps.Batch{Streams: 3, Context: 600, Prompt: 20}
	ratio := func(p steps.Profile) float64 { return float64(p.Costs.Time(b)) / float64(e.costs.Time(b)) }
	// An engine that has had these two speeds may well have one beyond them.
	if fast, slow := ratio(p)*p.Fast, ratio(p)*p.Slow; fast > 0.9 || slow < 1.4 {
		t.Errorf("speeds of 1 and 1.3 gave a range from %v to %v", fast, slow)
	}
	early, err := r.Fit(steps.Limits{Slots: 5, CacheTokens: 9}, func(at time.Time) bool { return at.Sub(recordingStart) < 70*time.Second })
	if err != nil || math.Abs(ratio(early)-1) > 0.02 || early.Seen.Requests > len(all)*2/3 {
		t.Errorf("a window before the change gave %v times the cost from %d requests, %v", ratio(early), early.Seen.Requests, err)
	}
	if early.Slots != (steps.Limit{Value: 5, Source: steps.FromFlag}) || early.CacheTokens.Value != 9 {
		t.Errorf("the flags gave %v and %v", early.Slots, early.CacheTokens)
	}
}

// A stretch of steady traffic lacks the requests from before and after it, and says
// little about what one more stream costs.
func TestRangeOfAStretchCoversTwiceTheStreams(t *testing.T) {
	for seed := range uint64(3) {
		e := gpu()
		e.seed, e.rate, e.requests = seed, 12, 1000
		all, _ := e.run()
		_, p := mustFit(t, all[200:800])
		b := steps.Batch{Streams: 2 * p.Seen.Streams, Context: 2 * p.Seen.Context}
		ratio := float64(p.Costs.Time(b)) / float64(e.costs.Time(b))
		if ratio*p.Fast > 1 || ratio*p.Slow < 1 || p.Slow > 1.2 {
			t.Errorf("seed %d: %v times the true cost, with factors from %v to %v", seed, ratio, p.Fast, p.Slow)
		}
	}
}

func TestSlowSpellsAreNotPutDownToStreams(t *testing.T) {
	e := cpu()
	e.requests = 600
	e.speed = func(ms float64) float64 { return 1 + 0.35*math.Sin(ms/3000) }
	all, _ := e.run()
	_, p := mustFit(t, all)
	if got, want := p.Costs.Time(steps.Batch{Streams: 8, Context: 1700}), e.costs.Time(steps.Batch{Streams: 8}); math.Abs(float64(got)/float64(want)-1) > 0.08 {
		t.Errorf("a full step takes %v, want %v", got, want)
	}
}

// Whatever the exchanges hold, the costs are numbers and no part of a split is negative.
func TestDamagedRecordings(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 2))
		e := cpu()
		e.seed, e.requests, e.rate = seed, 1+random.IntN(80), 4*random.Float64()+0.1
		all, _ := e.run()
		for _, x := range all {
			switch events := x.Reply.Events; random.IntN(40) {
			case 0:
				unstream(x)
			case 1:
				x.Outcome, x.Reply.Events = capture.Cancelled, events[:random.IntN(len(events))]
			case 2:
				x.Usage = capture.Usage{}
			case 3:
				x.Usage.Cached.Tokens = 2 * x.Usage.Input.Tokens
			case 4:
				x.Start = x.Start.Add(-time.Duration(random.IntN(5e9)))
			case 5:
				events[random.IntN(len(events))].Choice = random.Int32N(1000)
			case 6:
				x.Reply.Events = events[:1]
			case 7:
				x.HeldBack = true
			case 8:
				x.Usage.Output.Tokens *= 100
			}
		}
		r := record(all)
		p, err := r.Fit(steps.Limits{}, nil)
		if c := p.Costs; err == nil && !(min(c.Step, c.Stream, c.Context, c.Prompt, c.Depth, c.Request, c.RequestToken) >= 0 && p.Fast > 0 && p.Fast <= 1 && p.Slow >= 1 && p.Slow < 100) {
			t.Errorf("seed %d: %+v", seed, p)
		}
		for _, x := range all {
			if s, _ := r.Explain(p, x.ID()); min(s.Queue, s.Prefill, s.Decode, s.Stalled) < 0 || slices.Contains(s.StalledBy, x.ID()) {
				t.Errorf("seed %d: %s has %+v", seed, x.ID(), s)
			}
		}
	}
}

// BenchmarkFit records and fits ten minutes at 15 requests a second.
func BenchmarkFit(b *testing.B) {
	e := gpu()
	e.requests = 9000
	all, _ := e.run()
	b.ReportAllocs()
	for b.Loop() {
		mustFit(b, all)
	}
}
