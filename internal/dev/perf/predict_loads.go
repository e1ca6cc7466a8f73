//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
)

// The kinds of load.
const (
	lightKind   = "light"
	heavyKind   = "heavy"
	otherKind   = "other-mix"
	plantedKind = "planted"
)

// A promptMix has the mean lengths of prompts and replies, which are log-normal.
type promptMix struct{ input, inputSigma, output float64 }

func usualMix(e realEngine) promptMix { return promptMix{e.prompt, 0.8, 35} }
func otherMix(e realEngine) promptMix { return promptMix{2 * e.prompt, 0.5, 18} }

// A traceRow is a line of a trace in Vidur's CSV.
type traceRow struct {
	at            float64 // seconds
	input, output int
	planted       bool
}

// logNormal returns n lengths at even quantiles, shuffled. Drawing them would leave
// the work of a short trace, and so its share of the capacity, to chance.
func logNormal(rng *rand.Rand, n int, mean, sigma float64) []int {
	lengths := make([]int, n)
	for i, place := range rng.Perm(n) {
		z := math.Sqrt2 * math.Erfinv(2*(float64(i)+0.5)/float64(n)-1)
		lengths[place] = max(2, int(math.Round(mean*min(4.5, math.Exp(sigma*z-sigma*sigma/2)))))
	}
	return lengths
}

// poisson returns n requests of a Poisson process that had just so many in that time.
func (m promptMix) poisson(seed uint64, n int, seconds float64) []traceRow {
	rng, rows := rand.New(rand.NewPCG(seed, 17)), make([]traceRow, n)
	inputs, outputs := logNormal(rng, n, m.input, m.inputSigma), logNormal(rng, n, m.output, 0.5)
	// With the first and the last fixed, the trace's period is the time given.
	span := seconds * float64(n-1) / float64(n)
	for i := range rows {
		rows[i] = traceRow{at: span * rng.Float64(), input: inputs[i], output: outputs[i]}
	}
	rows[n-1].at, rows[0].at = span, 0
	return inOrder(rows)
}

// burst returns n requests at once. The longest replies come first, so that the
// engine's slots stay full almost to the end.
func (m promptMix) burst(n int) []traceRow {
	rows := m.poisson(0, n, 0)
	slices.SortFunc(rows, func(a, b traceRow) int { return b.output - a.output })
	for i := range rows {
		rows[i].at = float64(i) / 1000
	}
	return rows
}

// plant adds a long prompt every so many seconds, each just after a request with a
// long reply, so that there is a stream to stall.
func (m promptMix) plant(rows []traceRow, n int, every float64) []traceRow {
	for i := range n {
		at := (float64(i) + 0.25) * every
		rows = append(rows,
			traceRow{at: at, input: int(m.input / 4), output: int(2 * m.output)},
			traceRow{at: at + every/12, input: int(7 * m.input), output: int(m.output / 2), planted: true})
	}
	return inOrder(rows)
}

func inOrder(rows []traceRow) []traceRow {
	slices.SortStableFunc(rows, func(a, b traceRow) int { return cmp.Compare(a.at, b.at) })
	return rows
}

// writeRows writes a trace, and returns the ids that its planted prompts get.
func writeRows(path string, rows []traceRow) (planted []string, err error) {
	var csv strings.Builder
	csv.WriteString("arrived_at,num_prefill_tokens,num_decode_tokens\n")
	for i, row := range rows {
		fmt.Fprintf(&csv, "%.4f,%d,%d\n", row.at, row.input, row.output)
		if row.planted {
			planted = append(planted, strconv.Itoa(i))
		}
	}
	return planted, os.WriteFile(path, []byte(csv.String()), 0o644)
}
