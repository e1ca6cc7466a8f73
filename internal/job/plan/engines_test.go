package plan

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/render"
)

func merged(t *testing.T, dirs ...string) string {
	all := t.TempDir()
	for _, dir := range dirs {
		if err := os.CopyFS(all, os.DirFS(dir)); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func slower(model string) func(int, *steps.Profile) {
	return func(_ int, engine *steps.Profile) { engine.Model, engine.Costs = model, engine.Costs.Scaled(1.5) }
}

// wantFits takes the cost of a step and the requests of each fit, the quickest first.
func wantFits(t *testing.T, result *render.Plan, replicas, requests int, costs ...float64) {
	t.Helper()
	if result.Predicted == nil || result.Replicas != replicas || len(result.Fits) != len(costs) {
		t.Fatalf("%d replicas and the fits %+v, with the refusal %+v", result.Replicas, result.Fits, result.Refusal)
	}
	var got []float64
	for _, fit := range result.Fits {
		if fit.Refusal != nil || fit.Requests != requests {
			t.Fatalf("a fit of %d requests has the refusal %v", fit.Requests, fit.Refusal)
		}
		got = append(got, fit.Profile.Costs.Step)
	}
	slices.Sort(got)
	for i, cost := range costs {
		between(t, "the cost of a step", got[i], cost*0.95, cost*1.05)
	}
}

func TestEachSidecarHasItsFit(t *testing.T) {
	both := merged(t, record(t, capture.Run{ID: "a"}, steps.Options{}, nil), record(t, capture.Run{ID: "b"}, steps.Options{}, slower("m")))
	result := planOf(t, both, Options{})
	if wantFits(t, result, 2, 240, 8, 12); result.Fits[0].Name() == result.Fits[1].Name() {
		t.Errorf("both are called %s", result.Fits[0].Name())
	}
}

func TestTwoProxiesOfOneEngineHaveOneFit(t *testing.T) {
	half := func(rest uint64) string {
		return record(t, capture.Run{}, steps.Options{}, nil, func(x *capture.Exchange) bool { return x.Number%2 == rest })
	}
	wantFits(t, planOf(t, merged(t, half(0), half(1)), Options{}), 1, 240, 8)
}

func TestARestartMakesNoReplica(t *testing.T) {
	after := func(d time.Duration) string {
		return merged(t, record(t, capture.Run{}, steps.Options{}, nil), record(t, capture.Run{}, steps.Options{Start: steps.SimulatedStart.Add(d)}, nil))
	}
	wantFits(t, planOf(t, after(6*time.Minute), Options{}), 1, 480, 8)
	// The new pod begins while the old one still works.
	wantFits(t, planOf(t, after(5*time.Minute), Options{}), 1, 240, 8, 8)
}

func TestCapturesThatArePooledBringAWarning(t *testing.T) {
	first, second := record(t, capture.Run{}, steps.Options{}, nil), record(t, capture.Run{}, steps.Options{Start: steps.SimulatedStart.Add(time.Hour)}, nil)
	if warnings := planOf(t, first, Options{Fit: []string{first, second}}).Warnings; !strings.Contains(strings.Join(warnings, "\n"), "fitted as one engine") {
		t.Errorf("warned of %q", warnings)
	}
}

func TestOnlyModelHidesNoAdapterFromTheFit(t *testing.T) {
	adapters := record(t, capture.Run{}, steps.Options{}, nil, func(x *capture.Exchange) bool {
		if x.Number%2 == 0 {
			x.Model = "adapter"
		}
		return true
	})
	wantFits(t, planOf(t, adapters, Options{}), 1, 240, 8)
	only := planOf(t, adapters, Options{Select: capture.Query{Model: "m"}})
	wantFits(t, only, 1, 240, 8)
	if only.Predicted.Summary.Completed != 120 || !strings.Contains(strings.Join(only.Warnings, "\n"), "also served 120 requests for other models") {
		t.Errorf("predicted %d requests, and warned of %q", only.Predicted.Summary.Completed, only.Warnings)
	}

	gateway := merged(t, record(t, capture.Run{}, steps.Options{}, nil), record(t, capture.Run{}, steps.Options{}, slower("large")))
	wantFits(t, planOf(t, gateway, Options{Select: capture.Query{Model: "large"}}), 1, 240, 12)
}
