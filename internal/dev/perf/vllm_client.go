//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strconv"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// vllmClient gives "tokentape bench" and the real "vllm bench serve" the same
// flags, and holds the result file of each against the engine's clock.
func (r *rig) vllmClient() error {
	return testenv.With(func(t testenv.T) error {
		ours := func(flags ...string) *exec.Cmd {
			return r.offline(append([]string{r.tokentape, "bench", "serve"}, flags...)...)
		}
		theirs := func(flags ...string) *exec.Cmd { return testenv.VLLMBench(t, flags...) }
		for _, streams := range []int{r.scaled(100), r.scaled(1000)} {
			l, model := r.steady(), testenv.TinyQwen(t)
			l.streams = streams
			err := r.contest(fmt.Sprintf("The flags of vllm bench serve, on %d streams of 20 chunks a second", streams),
				[]string{"ITL error p50, ms", "ITL error p99, ms", "TTFT error p50, ms", "TTFT error p99, ms", "CPU, µs a chunk", "CPU to start, s", "Peak memory, MiB"},
				contender{"tokentape bench", func() ([]float64, error) { return r.benchRound(ours, model, l) }},
				contender{"vllm bench serve", func() ([]float64, error) { return r.benchRound(theirs, model, l) }})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// benchRound leaves out of a chunk's CPU what a run of one short request takes,
// since vLLM's client spends seconds on its imports.
func (r *rig) benchRound(command func(flags ...string) *exec.Cmd, model string, l load) ([]float64, error) {
	run := func(streams, chunks int) (cost, error) {
		p, err := startProcess(command("--endpoint-type", "openai-chat", "--endpoint", "/v1/chat/completions", "--base-url", "http://"+r.engine,
			"--model", model, "--served-model-name", "clock", "--dataset-name", "random", "--random-input-len", "50",
			"--random-output-len", strconv.Itoa(chunks), "--num-prompts", strconv.Itoa(streams), "--request-rate", strconv.Itoa(streams),
			"--disable-tqdm", "--save-result", "--save-detailed", "--result-filename", r.fresh("result.json")))
		if err != nil {
			return cost{}, err
		}
		return p.wait()
	}
	start, err := run(1, 2)
	if err != nil {
		return nil, err
	}
	used, err := run(l.streams, l.chunks)
	if err != nil {
		return nil, err
	}
	file, err := os.ReadFile(r.path("result.json"))
	if err != nil {
		return nil, err
	}
	seen, err := observationsOfResult(file)
	if err != nil {
		return nil, err
	}
	used.cpu -= start.cpu
	v, err := measureErrors(l, used, seen)
	if err != nil {
		return nil, err
	}
	// On fewer streams, the noise in those seconds outweighs the rest.
	if l.streams < 1000 {
		v.cpuPerChunk = math.NaN()
	}
	return []float64{
		percentile(v.itl, 50), percentile(v.itl, 99), percentile(v.ttft, 50), percentile(v.ttft, 99),
		v.cpuPerChunk, start.cpu.Seconds(), used.peakMiB,
	}, nil
}

// observationsOfResult reads vLLM's detailed result file. It has no clock times,
// so each stream's count from where the client began its TTFT.
func observationsOfResult(file []byte) ([]observation, error) {
	var result struct {
		TTFTs []float64   `json:"ttfts"`
		ITLs  [][]float64 `json:"itls"`
		Texts []string    `json:"generated_texts"`
	}
	if err := json.Unmarshal(file, &result); err != nil {
		return nil, err
	}
	seen := make([]observation, min(len(result.TTFTs), len(result.ITLs), len(result.Texts)))
	for i := range seen {
		seen[i].Text = result.Texts[i]
		var seconds float64
		for _, gap := range append([]float64{result.TTFTs[i]}, result.ITLs[i]...) {
			seconds += gap
			seen[i].Chunks = append(seen[i].Chunks, int64(seconds*1e9))
		}
	}
	return seen, nil
}
