package html

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/render"
)

// planOf has latencies of 100 ms times the scale, a fifth more or less, and leaves
// what was seen after scale 2.
func planOf(t *testing.T) *render.Plan {
	t.Helper()
	limits, _ := measure.ParseLimits([]string{"ttft:350"})
	check := &steps.Check{Requests: 40, Figures: map[string]steps.Compared{"mean_e2el_ms": {Real: 100, Predicted: 104}}}
	p := &render.Plan{
		Scale: 1, Replicas: 1, Price: 3.6,
		Used:      &render.Fit{Model: hostile, Profile: &steps.Profile{Slow: 1, Fast: 1}, Check: check},
		Predicted: &render.Prediction{Summary: sideOf(t, traffic(10, 200*ms, fifty)).Summary},
		Capacity:  &render.Capacity{Limits: limits, Attainment: 0.9},
	}
	p.Cache = render.CachePlan{
		Replicas: 1, Sizes: []int{2000, 100_000, prefix.Unlimited}, Routes: []render.CacheRoute{{Shares: []float64{0.1, 0.6, 0.7}}},
	}
	for _, scale := range []measure.Number{1, 2, 3, 4} {
		point := render.PlanPoint{Scale: float64(scale), Rate: 5 * scale, OutputRate: 500 * scale}
		if scale > 2 {
			point.Beyond = []string{"more streams"}
		}
		point.Figures = map[string]render.Range{}
		for _, figure := range render.PlanFigures {
			point.Figures[figure.Key()] = render.Range{Value: 100 * scale, Low: 80 * scale, High: 120 * scale}
		}
		p.Curve = append(p.Curve, point)
	}
	for i, attainment := range []measure.Number{1, 1, 0.95, 0.5} {
		p.Curve[i].Attainment = attainment
	}
	return p
}

func planPage(t *testing.T, p *render.Plan) string {
	t.Helper()
	return written(t, func(w *strings.Builder) error { return Plan(w, hostile, p) })
}

func TestARefusedPlanDrawsNoPrediction(t *testing.T) {
	p := planOf(t)
	p.Cache, p.Predicted, p.Refusal = render.CachePlan{}, nil, &render.PlanRefusal{Refusal: steps.Refusal{Reason: "replies came in lumps"}, Sweep: "tokentape sweep ./capture"}
	page := planPage(t, p)
	if !strings.Contains(page, "replies came in lumps") || !strings.Contains(page, "tokentape sweep ./capture") || strings.Contains(page, `<figure`) {
		t.Error("the page must have the reason and the command, and no chart")
	}
}

func TestALoadThatWasSeenIsNotHatched(t *testing.T) {
	p := planOf(t)
	p.Scale = 2.5
	if !strings.Contains(planPage(t, p), `"beyond":2.5`) {
		t.Error("the hatching must begin at the load that was asked about")
	}
}

func TestAPlanInABrowser(t *testing.T) {
	const ttft = "Plot.all.find(p => titleOf(p) === 'Time to first token')"
	const cost = "Plot.all.find(p => titleOf(p).startsWith('Cost'))"
	// tinted counts the pixels that are not blank among 12 in a row.
	const tinted = `((p, x, y) => p.canvas.getContext('2d').getImageData(p.px(x), p.py(y), 12, 1).data.filter((v, i) => i % 4 === 3 && v > 0).length)`
	b := newTab(t)
	b.open(t, planPage(t, planOf(t)), 1280)
	b.want("document.querySelector('h1').textContent.includes('+4.0% off')", "true")
	b.want("document.querySelector('h2').textContent.slice(0, 5)", `"Check"`)

	b.mouse("Moved", b.spot(ttft, 2, 200))
	b.wantTip("Scale: 2\n", "mean: 200 ms, range 160 to 240", "10.00 requests/s offered")
	b.want("tips()[0].includes('beyond')", "false")
	b.mouse("Moved", b.spot(ttft, 3, 300))
	b.wantTip("beyond what was recorded")
	// Hatching lies only after scale 2, and the band only around the line.
	b.want("[[1.2, 45], [2.2, 45]].map(at => "+tinted+"("+ttft+", ...at) > 0)", "[false,true]")
	b.want("[[1.6, 180], [1.6, 230]].map(at => "+tinted+"("+ttft+", ...at))", "[12,0]")
	// 3.6 an hour is 0.001 a second. The last load misses the limits, and has no cost.
	b.want(cost+".lines[0].y.map(y => y && +y.toFixed(2))", "[2,1,0.67,null]")

	const cache = "Plot.all.at(-1)"
	b.mouse("Moved", b.spot(cache, 5, 60))
	b.wantTip("Each cache: 100,000 tokens", "cached: 60 %")
	b.want(cache+".xTicks().map(([, text]) => text)", `["1K","10K","100K"]`)

	b.open(t, planPage(t, planOf(t)), 390)
	b.want("document.documentElement.scrollWidth <= 390", "true")
}
