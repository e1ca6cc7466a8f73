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
	// We were the limit if more than lateShare of the requests, and more than
	// lateCount, left over lateAfter late by our own doing. A busy machine's odd
	// stall stays under that.
	lateAfter = 50 * time.Millisecond
	lateShare = 0.1
	lateCount = 5
)

// A judge follows the exchanges of one step as they end.
type judge struct {
	limits     measure.Limits
	attainment float64
	duration   time.Duration
	// planned is the number of requests that the step sends; 0 in a closed loop.
	planned int
	// queue is nil unless the step is watched for a growing queue.
	queue *growth

	first, last time.Time

	seen, judged, missed int
	// capped counts the misses that the wait for a slot explains.
	capped int
	late   int
	// waitedForSlot says that --max-concurrency held a request back.
	waitedForSlot bool
}

// waitLimit returns the tightest limit that a queue would break, or 0.
func waitLimit(l measure.Limits) time.Duration {
	return cmp.Or(l.Max[measure.FigureTTFT], l.Max[measure.FigureE2EL])
}

func (j *judge) add(x *capture.Exchange) {
	if j.seen++; j.seen == 1 {
		j.first = x.Start
	}
	j.waitedForSlot = j.waitedForSlot || x.Lag.Slot > 0
	j.last = x.Start.Add(x.Reply.End)
	if late, ok := measure.Lateness(x); ok && late > lateAfter {
		j.late++
	}
	if j.queue != nil {
		j.queue.add(x.Number, j.wait(x))
	}
	if x.Outcome == capture.Cancelled && !j.overdue(x) {
		return
	}
	j.judged++
	if !j.limits.Met(x) {
		j.missed++
		if (measure.Limits{Max: j.limits.Max}).Met(x) {
			j.capped++
		}
	}
}

// wait returns how long a request went without output.
func (j *judge) wait(x *capture.Exchange) time.Duration {
	wait, ok := measure.TTFT(x)
	if !ok {
		wait = x.Reply.End
	}
	if j.limits.CountSlot {
		wait += x.Lag.Slot
	}
	return wait + x.Lag.Connect
}

// overdue reports whether a request had broken a limit when its client hung up.
// One that had not is not judged: the trace ended it, not the engine.
func (j *judge) overdue(x *capture.Exchange) bool {
	ttft, hasTTFT := j.limits.Max[measure.FigureTTFT]
	e2el, hasE2EL := j.limits.Max[measure.FigureE2EL]
	return hasTTFT && j.wait(x) > ttft || hasE2EL && max(j.wait(x), x.Reply.End) > e2el
}

// allowed returns how many of n requests may miss.
func (j *judge) allowed(n int) int { return int((1-j.attainment)*float64(n) + 1e-9) }

// hopeless reports whether the step has failed whatever the rest of it does.
func (j *judge) hopeless() bool {
	total := j.planned
	if total == 0 {
		// A closed loop's total can only be guessed, so the guess is a generous one.
		elapsed := j.last.Sub(j.first)
		if elapsed < j.duration/5 {
			return false
		}
		total = int(2 * float64(j.seen) * max(1, float64(j.duration)/float64(elapsed)))
	}
	return j.missed > j.allowed(total) || j.queue.grew() || j.tooLate(total)
}

func (j *judge) tooLate(of int) bool { return float64(j.late) > max(lateCount, lateShare*float64(of)) }

func (j *judge) verdict() Verdict {
	allowed := j.allowed(j.judged)
	switch {
	case j.tooLate(j.seen):
		return SentLate
	case j.missed-j.capped > allowed || j.judged == 0:
		return Missed
	case j.missed > allowed:
		return Capped
	case j.queue.grew() && j.waitedForSlot:
		return Capped
	case j.queue.grew():
		return QueueGrew
	}
	return Met
}
