package sweep

import (
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Judge gives a simulated load the verdict that a step at a scale would get.
type Judge struct{ e evaluator }

// NewJudge is for a load of so many requests, numbered as they are sent.
func NewJudge(limits measure.Limits, attainment float64, requests int, duration time.Duration) *Judge {
	j := &Judge{evaluator{limits: limits, attainment: attainment, planned: requests, duration: duration}}
	if waitLimit(limits) == 0 {
		j.e.queue = newQueueTrend(requests, duration)
	}
	return j
}

// Add takes an exchange, and reports whether the load may still pass.
func (j *Judge) Add(x *capture.Exchange) bool {
	j.e.add(x)
	return !j.e.cannotPass()
}

// Passed reports whether the verdict is Met.
func (j *Judge) Passed() bool { return j.e.verdict() == Met }

// Attainment is the share of the requests so far that met the limits.
func (j *Judge) Attainment() measure.Number { return measure.Ratio(j.e.judged-j.e.missed, j.e.judged) }
