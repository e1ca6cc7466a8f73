package steps_test

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

// The expected times are those of vLLM 0.10.2's scheduler, by testdata/vllm_schedule.py.
func TestTheSchedulerAgreesWithVLLMs(t *testing.T) {
	data, err := os.ReadFile("testdata/vllm_schedule.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name                                    string
		Slots, Budget, Memory, Block, Preempted int
		Requests                                []struct{ At, System, Shared, Own, Output, Cached, First, Last int }
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatal(len(cases), err)
	}
	for _, c := range cases {
		index, load := new(prefix.Index), []steps.Request{}
		for i, r := range c.Requests {
			text := strings.Repeat(string(rune(1+r.System)), r.Shared) + strings.Repeat(string(rune(10+i)), r.Own)
			load = append(load, steps.Request{At: millis(time.Duration(r.At)), Input: r.Shared + r.Own, Output: r.Output, Prompt: promptOf(index, text)})
		}
		p := steps.Profile{
			Costs: steps.Costs{Step: 20, Stream: 1, Prompt: 1},
			Slots: steps.Limit{Value: c.Slots}, BatchTokens: steps.Limit{Value: c.Budget}, CacheTokens: steps.Limit{Value: c.Memory},
		}
		var got, want [3]float64
		differing := 0
		for i, x := range simulated(t, load, p, steps.Options{}) {
			r, times := c.Requests[i], frameTimes(x)
			ours, theirs := [3]int{int(times[0]) - r.At, int(times[len(times)-1]) - r.At, x.Usage.Cached.Tokens}, [3]int{r.First - r.At, r.Last - r.At, r.Cached}
			if ours != theirs {
				differing++
			}
			for j := range ours {
				got[j], want[j] = got[j]+float64(ours[j]), want[j]+float64(theirs[j])
			}
		}
		t.Logf("%s, %d preemptions: %d requests differ; sums of TTFT, E2EL and cached tokens %v, vLLM's %v", c.Name, c.Preempted, differing, got, want)
		if c.Preempted == 0 && differing > 0 {
			t.Errorf("%s: without preemptions no request should differ", c.Name)
		}
		tolerance := 0.05
		if c.Block > 1 {
			tolerance = 0.15 // we count tokens, and this memory has only 150 blocks
		}
		for j := range got {
			if math.Abs(got[j]/want[j]-1) > tolerance {
				t.Errorf("%s: sum %d is over %g off", c.Name, j, tolerance)
			}
		}
	}
}
