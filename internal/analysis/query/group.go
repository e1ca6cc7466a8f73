package query

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// Clients choose a field's values, so the groups are capped. With one group for
// the rest and one for no value, they stay within measure.MaxGroups.
const (
	maxValues = 32
	maxHours  = 48
	// maxCounted is how many different values are counted to find the most common.
	maxCounted = 100_000
	// fewAmounts is how many different numbers get a group each, and not ranges.
	fewAmounts = 8
)

// By reads the exchanges to choose the field's groups: its most common values, or
// ranges that span its numbers or times.
func By(f Field, exchanges Exchanges) (g measure.Grouping, err error) {
	switch f.kind {
	case amountKind:
		g, err = byAmount(f, exchanges)
	case timeKind, hourKind:
		g, err = byHours(f, exchanges)
	default:
		g, err = byValue(f, exchanges)
	}
	of, none := g.Of, len(g.Groups)
	g.Field, g.Groups = f.Name, append(g.Groups, measure.Group{})
	g.Of = func(x *capture.Exchange) int {
		if !f.isIn(x) || f.IsSession() && x.Session == "" {
			return none
		}
		return of(x)
	}
	return g, err
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func byValue(f Field, exchanges Exchanges) (measure.Grouping, error) {
	text := f.text
	if f.kind == codeKind {
		text = func(x *capture.Exchange) string {
			if n, ok := f.number(x); ok {
				return formatNumber(n)
			}
			return ""
		}
	}
	counts := map[string]int{}
	for x, err := range exchanges {
		if err != nil {
			return measure.Grouping{}, err
		}
		if value := text(x); value != "" && (len(counts) < maxCounted || counts[value] > 0) {
			counts[value]++
		}
	}
	values := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	values = values[:min(len(values), maxValues)]
	var groups []measure.Group
	places := map[string]int{}
	for i, value := range values {
		groups, places[value] = append(groups, measure.Group{Value: value}), i
	}
	other := len(groups)
	return measure.Grouping{Groups: append(groups, measure.Group{Value: "(other)", Other: true}), Of: func(x *capture.Exchange) int {
		if place, ok := places[text(x)]; ok {
			return place
		}
		return other
	}}, nil
}

func byAmount(f Field, exchanges Exchanges) (measure.Grouping, error) {
	least, most := math.Inf(1), math.Inf(-1)
	var few []float64
	for x, err := range exchanges {
		if err != nil {
			return measure.Grouping{}, err
		}
		if n, ok := f.number(x); ok {
			least, most = min(least, n), max(most, n)
			if len(few) <= fewAmounts && !slices.Contains(few, n) {
				few = append(few, n)
			}
		}
	}
	var groups []measure.Group
	slices.Sort(few)
	lows := few
	if len(few) <= fewAmounts && !slices.ContainsFunc(few, func(n float64) bool { return n != math.Trunc(n) }) {
		for _, n := range few {
			groups = append(groups, measure.Group{Value: formatNumber(n)})
		}
	} else {
		edges := roundEdges(least, most)
		lows = edges[:len(edges)-1]
		for i, low := range lows {
			groups = append(groups, measure.Group{Value: formatNumber(low) + " to " + formatNumber(edges[i+1]), From: low, To: edges[i+1]})
		}
	}
	return measure.Grouping{Groups: groups, Of: func(x *capture.Exchange) int {
		n, _ := f.number(x)
		return max(sort.Search(len(lows), func(i int) bool { return lows[i] > n })-1, 0)
	}}, nil
}

// roundEdges returns the edges of ranges, from least or below to above most. They
// are 1, 2, 5, 10 and so on where the numbers differ tenfold, and else evenly spaced.
func roundEdges(least, most float64) (edges []float64) {
	// An engine may report any count. Past this, a step of 1 would be lost to rounding.
	const largest = 1e15
	round := func(i int) float64 { return []float64{1, 2, 5}[i%3] * math.Pow10(i/3) }
	if least >= 0 && most > 10*max(least, 1) || least < 0 || most > largest {
		edges = []float64{min(math.Floor(least), 0)}
		for i := 0; edges[len(edges)-1] <= most; i++ {
			if edge := round(i); edge <= least {
				edges[0] = edge
			} else {
				edges = append(edges, edge)
			}
		}
		return edges
	}
	step := 1.0
	for i := 1; most-least > fewAmounts*step; i++ {
		step = round(i)
	}
	for edge := math.Floor(least/step) * step; len(edges) == 0 || edges[len(edges)-1] <= most; edge += step {
		edges = append(edges, edge)
	}
	return edges
}

// byHours gives each hour a group, or as many hours as keep the groups few.
func byHours(f Field, exchanges Exchanges) (measure.Grouping, error) {
	var first, last time.Time
	for x, err := range exchanges {
		if err != nil {
			return measure.Grouping{}, err
		}
		at := f.instant(x)
		if !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
		if at.After(last) {
			last = at
		}
	}
	first = hourOf(first)
	step := (last.Sub(first)/time.Hour/maxHours + 1) * time.Hour
	groups := make([]measure.Group, last.Sub(first)/step+1)
	for i := range groups {
		const layout = "2006-01-02T15:04Z07:00"
		from := first.Add(time.Duration(i) * step)
		groups[i] = measure.Group{Value: from.Format(layout), Period: true}
		if step > time.Hour {
			groups[i].Value += " to " + from.Add(step).Format(layout)
		}
	}
	return measure.Grouping{Groups: groups, Of: func(x *capture.Exchange) int {
		return min(max(int(f.instant(x).Sub(first)/step), 0), len(groups)-1)
	}}, nil
}
