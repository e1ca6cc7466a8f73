package steps_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

var recordingStart = time.Date(2026, 3, 1, 14, 0, 0, 0, time.UTC)

func fromMillis(ms float64) time.Duration { return time.Duration(ms * 1e6) }

func streamedExchange(number int, start time.Duration, input, output int) *capture.Exchange {
	count := func(n int) capture.Count { return capture.Count{Tokens: n, Source: capture.FromEngine} }
	return &capture.Exchange{
		Run: "run", Number: uint64(number), Start: recordingStart.Add(start), Dialect: "chat", Outcome: capture.OK,
		Request: capture.Request{Size: int64(4 * input)}, Reply: capture.Reply{Status: 200, Streamed: true},
		Usage: capture.Usage{Input: count(input), Output: count(output), Cached: count(0)},
	}
}

func addFrame(x *capture.Exchange, at time.Duration) {
	x.Reply.Events, x.Reply.Finish, x.Reply.End = append(x.Reply.Events, capture.Event{At: at}), at, at
}

// A madeEngine makes recordings whose truth is known. It shares no code with the Scheduler.
type madeEngine struct {
	costs         steps.Costs
	slots, budget int
	// rate is in requests a second. input and output are mean lengths.
	requests            int
	rate, input, output float64
	// noise is the relative deviation of a step's time, and frameGap the ms between its frames.
	noise, frameGap float64
	// drafts is the most tokens beyond one that a step gives a stream.
	drafts int
	// speed, if set, multiplies the time of the step that begins at so many ms.
	speed func(float64) float64
	seed  uint64
}

// gpu runs about 150 streams in steps of 20 to 100 ms, and is never idle.
func gpu() madeEngine {
	return madeEngine{
		costs: steps.Costs{Step: 8, Stream: 0.03, Context: 2e-5, Prompt: 0.03, Depth: 2e-6, Request: 6},
		slots: 512, budget: 2048, requests: 1200, rate: 15, input: 1300, output: 200, noise: 0.03, frameGap: 0.03,
	}
}

// cpu runs a few streams, and is often idle.
func cpu() madeEngine {
	return madeEngine{
		costs: steps.Costs{Step: 8, Stream: 5, Prompt: 0.5, Request: 5},
		slots: 8, budget: 256, requests: 200, rate: 1.5, input: 200, output: 35, noise: 0.05, frameGap: 0.1,
	}
}

type madeRequest struct {
	*capture.Exchange
	start          float64
	computed, made int
	// queue and stalled are in ms.
	queue, stalled float64
}

func (e madeEngine) run() (all []*capture.Exchange, truth []*madeRequest) {
	random := rand.New(rand.NewPCG(e.seed, 1))
	length := func(mean, sigma float64) int { return 2 + int(mean*math.Exp(sigma*random.NormFloat64()-sigma*sigma/2)) }
	var now float64
	for i := range e.requests {
		x := streamedExchange(i, fromMillis(now), length(e.input, 0.8), length(e.output, 0.5))
		all, truth = append(all, x), append(truth, &madeRequest{Exchange: x, start: now})
		now += 1000 * random.ExpFloat64() / e.rate
	}
	now = 0
	c, waiting := e.costs, truth
	var running []*madeRequest
	for len(waiting)+len(running) > 0 {
		if len(running) == 0 {
			now = max(now, waiting[0].start+c.Request)
		}
		budget, decode, prefill := e.budget, c.Step, 0.0
		for i := 0; budget > 0; i++ {
			if i == len(running) {
				if i == e.slots || len(waiting) == 0 || waiting[0].start+c.Request > now {
					break
				}
				waiting[0].queue = now - waiting[0].start
				running, waiting = append(running, waiting[0]), waiting[1:]
			}
			q := running[i]
			n := min(q.Usage.Input.Tokens-q.computed, budget)
			if n == 0 {
				decode += c.Stream + c.Context*float64(q.computed+q.made)
			}
			prefill += float64(n) * (c.Prompt + c.Depth*(float64(q.computed)+float64(n)/2))
			q.computed, budget = q.computed+n, budget-max(n, 1)
		}
		factor := 1 + e.noise*random.NormFloat64()
		if e.speed != nil {
			factor *= e.speed(now)
		}
		now += factor * (decode + prefill)
		at := now
		running = slices.DeleteFunc(running, func(q *madeRequest) bool {
			if q.computed < q.Usage.Input.Tokens {
				return false
			}
			if q.made > 0 {
				q.made, q.stalled = q.made+random.IntN(e.drafts+1), q.stalled+factor*prefill
			}
			q.made++
			at += e.frameGap * random.ExpFloat64()
			addFrame(q.Exchange, fromMillis(at-q.start))
			return q.made >= q.Usage.Output.Tokens
		})
	}
	return all, truth
}
