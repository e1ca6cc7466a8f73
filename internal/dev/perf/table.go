//go:build linux

package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"time"
)

// A contender runs one round and returns a value for each column.
type contender struct {
	name  string
	round func() ([]float64, error)
}

// contest lets the contenders take turns and prints the median of each column.
// The first is ours, and each other row also gives ours as a multiple of it. That
// is taken within each round, since a shared machine's speed drifts between them.
func (r *rig) contest(title string, columns []string, contenders ...contender) error {
	rounds := make([][][]float64, len(contenders))
	for round := range r.rounds {
		for turn := range contenders {
			// Rotating keeps any one from always running first.
			i := (turn + round) % len(contenders)
			values, err := contenders[i].round()
			if err != nil {
				return fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			log.Printf("round %d: %s: %.4g", round+1, contenders[i].name, values)
			rounds[i] = append(rounds[i], values)
		}
	}
	fmt.Printf("\n### %s\n\n| | %s |\n|---%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
	for i, c := range contenders {
		fmt.Printf("| %s |", c.name)
		for column := range columns {
			fmt.Printf(" %s", figure(median(rounds[i], column)))
			if i > 0 && !math.IsNaN(median(rounds[i], column)) {
				var ratios []float64
				for round, values := range rounds[i] {
					ratios = append(ratios, rounds[0][round][column]/values[column])
				}
				fmt.Printf(" (ours: %s ×)", figure(percentile(ratios, 50)))
			}
			fmt.Print(" |")
		}
		fmt.Println()
	}
	return nil
}

func figure(v float64) string {
	if math.IsNaN(v) {
		return ""
	}
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

func median(rounds [][]float64, column int) float64 {
	var values []float64
	for _, round := range rounds {
		values = append(values, round[column])
	}
	return percentile(values, 50)
}

// percentile sorts values, and takes the nearest rank.
func percentile(values []float64, p float64) float64 {
	slices.Sort(values)
	return values[int(float64(len(values)-1)*p/100+0.5)]
}

func millis(ns int64) float64 { return float64(ns) / 1e6 }

func microsEach(d time.Duration, n int) float64 { return d.Seconds() * 1e6 / float64(n) }
