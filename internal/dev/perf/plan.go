//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

// plan measures the time and memory of planning an hour at 20 requests a second. The
// hour is simulated, so this says nothing of a prediction's accuracy.
func (r *rig) plan() error {
	n, dir := r.scaled(20*3600), r.fresh("hour")
	if err := writeSteps(r.ctx, dir, n); err != nil {
		return err
	}
	planning := func(scale int, key string, more ...string) func() ([]float64, error) {
		return func() ([]float64, error) {
			var out bytes.Buffer
			used, err := r.command(&out, slices.Concat([]string{r.tokentape, "plan", dir, "--json", "-"}, more)...)
			result := gjson.ParseBytes(out.Bytes())
			if completed := result.Get("predicted.completed").Int(); err == nil && (completed != int64(scale*n) || result.Get(key).Num <= 0) {
				err = fmt.Errorf("predicted %d of %d requests, with a %s of %s", completed, scale*n, key, result.Get(key).Raw)
			}
			return []float64{used.wall.Seconds(), used.cpu.Seconds(), used.peakMiB}, err
		}
	}
	return r.contest(fmt.Sprintf("Planning %d requests at 20 a second", n), []string{"Time, s", "CPU, s", "Peak memory, MiB"},
		contender{"plan", planning(1, "predicted.mean_ttft_ms")},
		contender{"plan --scale 3 --replicas 2 --goodput", planning(3, "max_scale", "--scale", "3", "--replicas", "2", "--goodput", "ttft:1000", "tpot:50")})
}

// writeSteps makes a capture of an engine with the costs of a GPU, at about half its
// capacity. Prompts have 500 tokens and replies 200, on average.
func writeSteps(ctx context.Context, dir string, n int) error {
	rng := rand.New(rand.NewPCG(17, 17))
	around := func(mean float64) int { return 2 + int(mean*math.Exp(0.7*rng.NormFloat64()-0.245)) }
	load, at := make([]steps.Request, n), time.Duration(0)
	for i := range load {
		at += time.Duration(rng.ExpFloat64() * float64(time.Second) / 20)
		load[i] = steps.Request{At: at, Input: around(500), Output: around(200)}
	}
	engine := steps.Profile{
		Model: "m", Costs: steps.Costs{Step: 7, Stream: 0.03, Context: 0.00004, Prompt: 0.02, Depth: 0.000001, Request: 4},
		Slots: steps.Limit{Value: 256}, BatchTokens: steps.Limit{Value: 2048}, TokensPerFrame: 1,
	}
	w, err := capture.Create(dir, capture.Run{Kind: capture.ProxyRun}, capture.WriterOptions{})
	if err != nil {
		return err
	}
	for x, err := range steps.Simulate(ctx, load, engine, steps.Options{Start: time.Now().Add(-2 * time.Hour)}) {
		if err != nil {
			_ = w.Close()
			return err
		}
		body := fmt.Appendf(nil, `{"model":"m","stream":true,"messages":[{"role":"user","content":%s}]}`, jsonText(prose(rng, 4*x.Usage.Input.Tokens)))
		x.Origin, x.Request = nil, capture.Request{Method: "POST", Target: "/v1/chat/completions", Size: int64(len(body)), Body: body}
		for _, event := range x.Reply.Events {
			x.Reply.Chunks = append(x.Reply.Chunks, capture.Chunk{At: event.At, Size: 200})
		}
		if w.Write(x); x.Number%1000 == 0 && w.Flush() != nil {
			break
		}
	}
	return w.Close()
}
