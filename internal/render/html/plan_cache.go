package html

import (
	"math"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/render"
)

// cacheChart draws the cached share against the size of a replica's cache, for each route.
func cacheChart(plan *render.CachePlan) chart {
	c := chart{X: axis{Label: "Each cache", Unit: "tokens", Scale: logScale}, Y: axis{Label: "Cached", Unit: "%", Max: 100}}
	position := func(tokens int) value { return value(math.Log10(float64(tokens))) }
	if plan.Size > 0 {
		c.Breaks = []value{position(plan.Size)}
	}
	colours := []string{firstColour, secondColour, thirdColour, "faint"}
	for i, route := range plan.Routes {
		l := line{Name: route.Route, Colour: colours[i%len(colours)], Style: marked}
		if plan.Replicas == 1 {
			l.Name = "cached"
		}
		for j, size := range plan.Sizes {
			if size != prefix.Unlimited {
				l.add(position(size), measure.Number(100*route.Shares[j]))
			}
		}
		c.Lines = append(c.Lines, l)
	}
	return c
}
