package measure

import (
	"math"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/timeheap"
)

// longestReply bounds the seconds that are counted ahead of the latest start.
const longestReply = 24 * 60 * 60

// peaks finds the busiest second and instant. Exchanges come in order of start,
// so what lies before the latest start is settled and need not be kept.
type peaks struct {
	// open holds the ends of the open exchanges, in Unix time.
	open     timeheap.Heap[struct{}]
	mostOpen int

	// tokens counts output tokens by second, from the second that begins at from.
	from       time.Time
	tokens     []float64
	mostTokens float64
}

func (p *peaks) add(x *capture.Exchange) {
	if x.Outcome == capture.Unreachable {
		return
	}
	start := unixTime(x.Start)
	for len(p.open) > 0 && p.open[0].At <= start {
		p.open.Next()
	}
	p.open.Add(start+End(x), 0, struct{}{})
	p.mostOpen = max(p.mostOpen, len(p.open))
}

// addOutput takes an ok exchange. Tokens that had no event are spread evenly over
// the time in which they were made.
func (p *peaks) addOutput(start time.Time, stream pace) {
	if p.from.IsZero() {
		p.from = start
	}
	if settled := start.Sub(p.from) / time.Second; settled > 0 {
		p.tokens = p.tokens[min(int64(settled), int64(len(p.tokens))):]
		p.from = p.from.Add(settled * time.Second)
	}
	events := stream.events
	if len(events) == 0 {
		return
	}
	offset, perEvent := start.Sub(p.from), float64(stream.shown)/float64(len(events))
	if stream.shown <= 0 {
		perEvent = 1 // the reply has no count
	}
	for i := range events {
		p.addAt(offset+events[i].At, perEvent)
	}
	last := offset + events[len(events)-1].At
	p.spread(stream.early, offset, offset+events[0].At)
	p.spread(stream.late, last, last+stream.wait/time.Duration(stream.choices))
}

func (p *peaks) spread(tokens int, from, to time.Duration) {
	if tokens > 0 && to <= from {
		p.addAt(from, float64(tokens))
	}
	for at := max(from, 0); tokens > 0 && at < min(to, longestReply*time.Second); {
		next := min(to, at.Truncate(time.Second)+time.Second)
		p.addAt(at, float64(tokens)*float64(next-at)/float64(to-from))
		at = next
	}
}

func (p *peaks) addAt(at time.Duration, tokens float64) {
	second := int(at / time.Second)
	if second < 0 || second > longestReply {
		return
	}
	for second >= len(p.tokens) {
		p.tokens = append(p.tokens, 0)
	}
	p.tokens[second] += tokens
	p.mostTokens = max(p.mostTokens, p.tokens[second])
}

func (p *peaks) result() (output, concurrency Number) {
	observed := func(n int) Number {
		if n == 0 {
			return Absent
		}
		return Number(n)
	}
	return observed(int(math.Round(p.mostTokens))), observed(p.mostOpen)
}
