package sweep

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Verdict says how a step went.
type Verdict string

// Only a step that is Met passes.
const (
	Met    Verdict = "met"
	Missed Verdict = "missed"
	// QueueGrew says that the limits were met, but requests waited ever longer for
	// their first output, so the engine could not keep that load up.
	QueueGrew Verdict = "queue_grew"
	// Capped says that the step failed only by the wait under --max-concurrency.
	Capped Verdict = "capped"
	// SentLate says that we could not send the load on time, so the step shows
	// nothing about the engine.
	SentLate Verdict = "sent_late"
)

const (
	// A step is SentLate if tokentape sent more than lateShare of its requests, and
	// more than lateCount, over lateAfter late. An occasional stall stays under that.
	lateAfter = 50 * time.Millisecond
	lateShare = 0.1
	lateCount = 5
)

// An evaluator decides the verdict of one step, from its exchanges as they end.
type evaluator struct {
	limits     measure.Limits
	attainment float64
	duration   time.Duration
	// planned is the number of requests that the step sends; 0 if that depends on the engine.
	planned int
	// queue is nil unless the step is watched for a growing queue.
	queue *queueTrend

	first, last time.Time

	seen, judged, missed int
	// missedBy counts the misses by cause. One request may have several.
	missedBy map[measure.Figure]int
	// capped counts the misses that the wait for a slot explains.
	capped int
	late   int
	// waitedForSlot says that --max-concurrency held a request back.
	waitedForSlot bool
	sawInference  bool
}

// waitLimit returns the tightest limit that a queue would break, or 0.
func waitLimit(l measure.Limits) time.Duration {
	return cmp.Or(l.Max[measure.FigureTTFT], l.Max[measure.FigureTTFS], l.Max[measure.FigureE2EL])
}

func (e *evaluator) add(x *capture.Exchange) {
	if e.seen++; e.seen == 1 {
		e.first = x.Start
	}
	e.waitedForSlot = e.waitedForSlot || x.Lag.Slot > 0
	e.last = x.Start.Add(measure.End(x))
	if late, ok := measure.Lateness(x); ok && late > lateAfter {
		e.late++
	}
	// Other routes are judged only until it shows that the load has inference too.
	if x.Dialect != "" && !e.sawInference {
		e.sawInference, e.judged, e.missed, e.capped = true, 0, 0, 0
		clear(e.missedBy)
	}
	// A history that the engine had not seen comes of how the step begins, not of its load.
	if x.Dialect == "" && e.sawInference || x.Origin != nil && x.Origin.Resumed {
		return
	}
	if e.queue != nil {
		e.queue.add(x.Number, e.wait(x))
	}
	if x.Outcome == capture.Cancelled && !e.overdue(x, e.limits) {
		return
	}
	e.judged++
	if !e.limits.Met(x) {
		e.missed++
		e.countMiss(x)
		if (measure.Limits{Max: e.limits.Max}).Met(x) {
			e.capped++
		}
	}
}

// wait returns how long a request went without output.
func (e *evaluator) wait(x *capture.Exchange) time.Duration {
	wait, ok := measure.TTFT(x)
	if !ok {
		wait, ok = measure.TTFS(x)
	}
	if !ok {
		wait = measure.End(x)
	}
	if e.limits.CountSlot {
		wait += x.Lag.Slot
	}
	return wait + x.Lag.Connect
}

// overdue reports whether a request had broken a limit when its client hung up.
// One that had not is not judged: the trace ended it, not the engine.
func (e *evaluator) overdue(x *capture.Exchange, limits measure.Limits) bool {
	ttft, hasTTFT := limits.Max[measure.FigureTTFT]
	e2el, hasE2EL := limits.Max[measure.FigureE2EL]
	ttfs, hasTTFS := limits.Max[measure.FigureTTFS]
	return hasTTFT && e.wait(x) > ttft || hasTTFS && measure.AsksForSpeech(x) && e.wait(x) > ttfs || hasE2EL && max(e.wait(x), measure.End(x)) > e2el
}

// allowed returns how many of n requests may miss.
func (e *evaluator) allowed(n int) int { return int((1-e.attainment)*float64(n) + 1e-9) }

// cannotPass reports whether the step has failed whatever the rest of it does.
func (e *evaluator) cannotPass() bool {
	total := e.planned
	if total == 0 {
		// A closed loop's total can only be guessed, so it is overestimated.
		elapsed := e.last.Sub(e.first)
		if elapsed < e.duration/5 {
			return false
		}
		total = int(2 * float64(e.seen) * max(1, float64(e.duration)/float64(elapsed)))
	}
	return e.missed > e.allowed(total) || e.queue.grew() || e.tooLate(total)
}

func (e *evaluator) tooLate(of int) bool {
	return float64(e.late) > max(lateCount, lateShare*float64(of))
}

func (e *evaluator) verdict() Verdict {
	allowed := e.allowed(e.judged)
	switch {
	case e.tooLate(e.seen):
		return SentLate
	case e.missed-e.capped > allowed || e.judged == 0:
		return Missed
	case e.missed > allowed:
		return Capped
	case e.queue.grew() && e.waitedForSlot:
		return Capped
	case e.queue.grew():
		return QueueGrew
	}
	return Met
}
