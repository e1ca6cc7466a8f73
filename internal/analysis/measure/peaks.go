package measure

import (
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

	// events counts output events by second, from the second that begins at from.
	from       time.Time
	events     []int
	mostEvents int
}

func (p *peaks) add(x *capture.Exchange) {
	if x.Outcome == capture.Unreachable {
		return
	}
	end := x.Reply.End
	if x.Outcome == capture.OK {
		end = finish(x)
		p.addEvents(x)
	}
	start := time.Duration(x.Start.UnixMicro()) * time.Microsecond
	for len(p.open) > 0 && p.open[0].At <= start {
		p.open.Next()
	}
	p.open.Add(start+end, 0, struct{}{})
	p.mostOpen = max(p.mostOpen, len(p.open))
}

func (p *peaks) addEvents(x *capture.Exchange) {
	if p.from.IsZero() {
		p.from = x.Start
	}
	if settled := x.Start.Sub(p.from) / time.Second; settled > 0 {
		p.events = p.events[min(int64(settled), int64(len(p.events))):]
		p.from = p.from.Add(settled * time.Second)
	}
	if !x.Reply.Streamed {
		return
	}
	offset := x.Start.Sub(p.from)
	for i := range x.Reply.Events {
		second := int((offset + x.Reply.Events[i].At) / time.Second)
		if second < 0 || second > longestReply {
			continue
		}
		for second >= len(p.events) {
			p.events = append(p.events, 0)
		}
		p.events[second]++
		p.mostEvents = max(p.mostEvents, p.events[second])
	}
}

func (p *peaks) result() (output, concurrency Number) {
	observed := func(n int) Number {
		if n == 0 {
			return Absent
		}
		return Number(n)
	}
	return observed(p.mostEvents), observed(p.mostOpen)
}
