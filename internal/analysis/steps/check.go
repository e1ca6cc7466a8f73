package steps

import (
	"fmt"
	"math"
	"strings"
)

// A Check compares real latencies with those that a profile gives for the same
// requests, on a part of the capture that the profile was not fitted on.
type Check struct {
	// Requests counts those that were held out.
	Requests int `json:"requests"`
	// Figures are named as in a summary, such as "mean_ttft_ms".
	Figures map[string]Compared `json:"figures"`
}

// Compared is one figure of a Check, in milliseconds.
type Compared struct {
	Real      float64 `json:"real"`
	Predicted float64 `json:"predicted"`
}

// Off is the error of the prediction as a share of the real value, positive if too high.
func (c Compared) Off() float64 { return c.Predicted/c.Real - 1 }

// tolerances are the largest errors with which a check passes. Errors grow with the
// load, so a fit that is further off on its own traffic says little about more.
var tolerances = []struct {
	key, name string
	share     float64
	// ms is an error too small to matter, whatever its share.
	ms float64
}{
	{"mean_e2el_ms", "mean E2EL", 0.2, 0},
	{"mean_tpot_ms", "mean TPOT", 0.2, 0},
	{"mean_ttft_ms", "mean TTFT", 0.35, 3},
}

// Failure says why the check fails, or is "" if it passes.
func (c Check) Failure() string {
	var reasons []string
	for _, t := range tolerances {
		switch f := c.Figures[t.key]; {
		case !(f.Real > 0 && f.Predicted > 0):
			reasons = append(reasons, "there is no "+t.name+" to compare")
		case math.Abs(f.Off()) > t.share && math.Abs(f.Predicted-f.Real) > t.ms:
			reasons = append(reasons, fmt.Sprintf("%s is off by %+.1f%% (%.0f%% is allowed)", t.name, 100*f.Off(), 100*t.share))
		}
	}
	return strings.Join(reasons, ", and ")
}
