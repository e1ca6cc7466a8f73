//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// The loads, as shares of the capacity.
	lightShare, heavyShare, otherShare = 0.5, 0.8, 0.7
	// Their lengths in seconds, at -scale 1.
	usualSeconds, otherSeconds = 19, 16
	// roundBudget bounds an engine's time, for each round. No step of a sweep begins that
	// would end later.
	roundBudget = 158 * time.Second

	// sweepStart is the share of the capacity at which a search begins.
	sweepStart      = 0.75
	sweepAttainment = "90%"
)

// A recorder sends the loads to one running engine.
type recorder struct {
	*rig
	*engineRecord
	real     realEngine
	url      string
	deadline time.Time
}

// record interleaves the loads, as the machine's speed drifts. The light ones differ
// from each other, and come first and last. The heavy and the other mix repeat exactly.
func (c *recorder) record() error {
	c.deadline = time.Now().Add(time.Duration(max(c.rounds, 3)) * time.Duration(max(c.scale, 1)*float64(roundBudget)))
	usual, other := usualMix(c.real), otherMix(c.real)
	if _, err := c.capacity("warm-up", usual, 8); err != nil {
		return err
	}
	capacity, err := c.capacity("capacity", usual, c.scaled(40))
	if err != nil {
		return err
	}
	otherCapacity, err := c.capacity("capacity-"+otherKind, other, c.scaled(24))
	if err != nil {
		return err
	}
	// Limits in units of one request's work bind below the capacity on any machine.
	work := 1 / capacity
	c.Goodput = []string{fmt.Sprintf("ttft:%.0f", 3000*work), fmt.Sprintf("tpot:%.0f", 200*work)}

	seconds := usualSeconds * c.scale
	paced := func(kind string, round int, mix promptMix, seed int, capacity, share, seconds float64) error {
		n := max(2, int(math.Round(share*capacity*seconds)))
		return c.replayLoad(kind, round, float64(n)/seconds/capacity, mix.poisson(uint64(seed), n, seconds))
	}
	light := func(round int) error { return paced(lightKind, round, usual, 10+round, capacity, lightShare, seconds) }
	for round := 1; round <= c.rounds; round++ {
		if err := light(round); err != nil {
			return err
		}
		if err := paced(heavyKind, round, usual, 1, capacity, heavyShare, seconds); err != nil {
			return err
		}
		if err := paced(otherKind, round, other, 2, otherCapacity, otherShare, otherSeconds*c.scale); err != nil {
			return err
		}
		if round > 2 {
			continue
		}
		// A long prompt and the stream before it are about five requests' work.
		const background, worth, spacing = 0.2, 5.0, 12
		plants, every := c.scaled(6), spacing*work
		lasts := float64(plants) * every
		rows := usual.poisson(uint64(20+round), max(2, int(background*capacity*lasts)), lasts)
		if err := c.replayLoad(plantedKind, round, background+worth/spacing, usual.plant(rows, plants, every)); err != nil {
			return err
		}
		if round == 1 {
			if err := c.sweep(capacity, seconds); err != nil {
				return err
			}
		}
	}
	if err := light(c.rounds + 1); err != nil || c.rounds == 1 {
		return err
	}
	return c.sweep(capacity, seconds)
}

// figures runs tokentape, and returns the JSON that it printed, also if it failed.
func (r *rig) figures(args ...string) (gjson.Result, error) {
	var out bytes.Buffer
	_, err := r.command(&out, slices.Concat([]string{r.tokentape}, args, []string{"--json", "-"})...)
	return gjson.ParseBytes(out.Bytes()), err
}

func (c *recorder) replay(name string, rows []traceRow) (summary gjson.Result, planted []string, err error) {
	out := filepath.Join(c.engineRecord.dir, name)
	if planted, err = writeRows(out+".csv", rows); err != nil {
		return summary, nil, err
	}
	summary, err = c.figures("replay", out+".csv", "--base-url", c.url, "--pin-output", "--cache", "salt", "--out", out)
	log.Printf("%s: %s: %d of %d requests, %.2f a second; mean TTFT %.0f ms, TPOT %.1f ms", c.Engine, name, summary.Get("completed").Int(),
		len(rows), summary.Get("request_throughput").Num, summary.Get("mean_ttft_ms").Num, summary.Get("mean_tpot_ms").Num)
	return summary, planted, err
}

// capacity returns the requests a second that the engine serves while it has a queue.
func (c *recorder) capacity(name string, mix promptMix, n int) (float64, error) {
	summary, _, err := c.replay(name, mix.burst(max(n, 8)))
	return summary.Get("request_throughput").Num, err
}

func (c *recorder) replayLoad(kind string, round int, share float64, rows []traceRow) error {
	run := recordedRun{Name: fmt.Sprintf("%s-%d", kind, round), Kind: kind, Share: share}
	before, err := c.histograms()
	if err != nil {
		return err
	}
	if _, run.Planted, err = c.replay(run.Name, rows); err != nil {
		return err
	}
	after, err := c.histograms()
	if c.real.histograms {
		run.Histograms = &engineSeconds{after.Queue - before.Queue, after.Prefill - before.Prefill}
	}
	c.Runs = append(c.Runs, run)
	return err
}

var histogramSum = regexp.MustCompile(`(?m)^vllm:request_(queue|prefill)_time_seconds_sum\S* (\S+)$`)

// histograms reads the engine's totals so far. No capture holds them, so no fit sees them.
func (c *recorder) histograms() (engineSeconds, error) {
	if !c.real.histograms {
		return engineSeconds{}, nil
	}
	resp, err := http.Get(c.url + "/metrics")
	if err != nil {
		return engineSeconds{}, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	if err != nil {
		return engineSeconds{}, err
	}
	sums := map[string]float64{}
	for _, match := range histogramSum.FindAllStringSubmatch(string(page), -1) {
		if sums[match[1]], err = strconv.ParseFloat(match[2], 64); err != nil {
			return engineSeconds{}, err
		}
	}
	if len(sums) != 2 {
		return engineSeconds{}, errors.New("/metrics has no queue and prefill times")
	}
	return engineSeconds{Queue: sums["queue"], Prefill: sums["prefill"]}, nil
}

// sweep finds the highest scale of the first light trace that meets the limits. Each
// step and verdict is tokentape sweep's. Its own search would take twice the steps, as
// it does not know the capacity.
func (c *recorder) sweep(capacity, seconds float64) error {
	first := c.Runs[0]
	out := filepath.Join(c.engineRecord.dir, fmt.Sprintf("sweep-%d", len(c.MaxScales)+1))
	length := time.Duration(seconds * float64(time.Second))
	var best float64
	err := bisect(sweepStart/first.Share, func(scale float64) (bool, error) {
		if time.Until(c.deadline) < length {
			return false, errOutOfTime
		}
		result, err := c.figures(slices.Concat([]string{
			"sweep", filepath.Join(c.engineRecord.dir, first.Name+".csv"), "--base-url", c.url, "--pin-output", "--out", out, "--sessions",
			"--rates", fmt.Sprint(scale * first.Share * capacity), "--duration", length.String(), "--attainment", sweepAttainment, "--goodput",
		}, c.Goodput)...)
		step := result.Get("steps.0")
		verdict := step.Get("verdict").Str
		log.Printf("%s: sweep at a scale of %.3g, %.0f%% of the capacity: %s, %.3g within %v",
			c.Engine, step.Get("scale").Num, 100*scale*first.Share, verdict, step.Get("attainment").Num, c.Goodput)
		if err == nil && verdict != "met" && verdict != "missed" {
			err = fmt.Errorf("the verdict %q says nothing about the limits", verdict)
		}
		if verdict == "met" {
			best = max(best, step.Get("scale").Num)
		}
		return verdict == "met", err
	})
	if err != nil { // the other runs are worth keeping
		log.Printf("%s: the sweep has no answer: %v", c.Engine, err)
		best = 0
	}
	c.MaxScales = append(c.MaxScales, best)
	return c.ctx.Err()
}

var errOutOfTime = errors.New("its time is used up")

// bisect moves from start until one load passes and another fails, and then
// narrows the gap until they are 5% apart. That takes four tries where start is within 20%.
func bisect(start float64, passes func(load float64) (bool, error)) error {
	const stride, precision, mostTries = 1.21, 1.05, 7
	low, high, load := 0.0, math.Inf(1), start
	for range mostTries {
		passed, err := passes(load)
		if err != nil {
			return err
		}
		if passed {
			low = load
		} else {
			high = load
		}
		switch {
		case high <= low*precision:
			return nil
		case low == 0:
			load = high / stride
		case math.IsInf(high, 1):
			load = low * stride
		default:
			load = math.Sqrt(low * high)
		}
	}
	return errOutOfTime
}
