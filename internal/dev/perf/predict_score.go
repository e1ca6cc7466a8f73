//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A score sums up trials. One without a real value counts nowhere.
type score struct {
	// errors has a signed share for each prediction. repeats has the errors of taking
	// one real run to predict another of the same load.
	errors, repeats []float64
	refused, inside int
}

func (t trial) sameCase(u trial) bool {
	return t.engine == u.engine && t.load == u.load && t.target == u.target
}

func scoreOf(trials []trial, counts func(trial) bool) (s score) {
	trials = slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return !counts(t) || math.IsNaN(t.real) })
	for i, t := range trials {
		for j, u := range trials {
			if i != j && t.sameCase(u) {
				s.repeats = append(s.repeats, u.real/t.real-1)
			}
		}
		if math.IsNaN(t.predicted) {
			s.refused++
			continue
		}
		s.errors = append(s.errors, t.predicted/t.real-1)
		if t.low <= t.real && t.real <= t.high {
			s.inside++
		}
	}
	return s
}

// middle is the median, between the two middle values if need be, and NaN of nothing.
func middle(values []float64) float64 {
	values = slices.DeleteFunc(slices.Sorted(slices.Values(values)), math.IsNaN)
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// medianSize is the median of the values without their signs.
func medianSize(values []float64) float64 {
	return middle(column(values, math.Abs))
}

func column[T any](rows []T, of func(T) float64) []float64 {
	values := make([]float64, len(rows))
	for i, row := range rows {
		values[i] = of(row)
	}
	return values
}

func percent(share float64) string {
	if math.IsNaN(share) {
		return "n/a"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

func listed(values []float64, format func(float64) string) string {
	var texts []string
	for _, v := range values {
		if math.IsNaN(v) {
			texts = append(texts, "none")
		} else {
			texts = append(texts, format(v))
		}
	}
	return strings.Join(texts, ", ")
}

// verdict never lets a refusal pass for a target that was met.
func verdict(met bool, answered, refused int) string {
	switch {
	case answered+refused == 0:
		return "not measured"
	case answered == 0:
		return "**refused**"
	case !met:
		return "**missed**"
	case refused > 0:
		return "met where not refused"
	}
	return "met"
}

func printHead(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	printRow(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func printRow(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

func outOf(n, all int) string { return fmt.Sprintf("%d of %d", n, all) }

func printTrials(title string, trials []trial, refusals []string) {
	printHead(title, "Engine", "Load", "Figure", "Real runs", "Predicted", "Range", "Errors", "Between repeats", "Inside", "Refused")
	var engines []string
	for i, t := range trials {
		if slices.ContainsFunc(trials[:i], t.sameCase) {
			continue
		}
		engines = append(engines, t.engine)
		same := slices.DeleteFunc(slices.Clone(trials), func(u trial) bool { return !t.sameCase(u) })
		typical := func(of func(trial) float64) string { return figure(middle(column(same, of))) }
		s := scoreOf(trials, t.sameCase)
		bounds := ""
		if len(s.errors) > 0 {
			bounds = typical(func(t trial) float64 { return t.low }) + " to " + typical(func(t trial) float64 { return t.high })
		}
		printRow(t.engine, t.load, t.target.name, listed(column(same, func(t trial) float64 { return t.real }), figure),
			typical(func(t trial) float64 { return t.predicted }), bounds,
			listed(s.errors, func(e float64) string { return fmt.Sprintf("%+.0f%%", 100*e) }),
			percent(medianSize(s.repeats)), outOf(s.inside, len(s.errors)), fmt.Sprint(s.refused))
	}
	for _, refusal := range refusals {
		fmt.Printf("\nRefused on %s.\n", refusal)
	}

	engines = slices.Compact(engines)
	printHead(title+": median errors", slices.Concat([]string{"", "Target"}, engines, []string{"Both", "Between repeats", "Refused", ""})...)
	row := func(name, goal string, counts func(trial) bool, cell func(score) string, repeats string, met bool) {
		cells := []string{name, goal}
		for _, engine := range engines {
			cells = append(cells, cell(scoreOf(trials, func(t trial) bool { return t.engine == engine && counts(t) })))
		}
		s := scoreOf(trials, counts)
		printRow(append(cells, cell(s), repeats, outOf(s.refused, s.refused+len(s.errors)), verdict(met, len(s.errors), s.refused))...)
	}
	for _, goal := range append(slices.Clone(latencyTargets), mostLoadTarget) {
		counts := func(t trial) bool { return t.target == goal }
		s := scoreOf(trials, counts)
		row(goal.name, percent(goal.most), counts, func(s score) string { return percent(medianSize(s.errors)) },
			percent(medianSize(s.repeats)), medianSize(s.errors) <= goal.most)
	}
	every := func(trial) bool { return true }
	s := scoreOf(trials, every)
	row("Real values inside the range", "9 in 10", every, func(s score) string { return outOf(s.inside, len(s.errors)) }, "", 10*s.inside >= 9*len(s.errors))
}
