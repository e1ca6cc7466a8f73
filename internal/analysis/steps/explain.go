package steps

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A Split says where a request's time went. The four parts add up to the time from
// its Start to its last output.
type Split struct {
	// Queue lasts until the step that began its prompt, and Prefill from there to its
	// first output. Stalled is what other prompts added to its steps after that, and
	// Decode is the rest.
	Queue, Prefill, Decode, Stalled time.Duration
	// StalledBy has the ids of the prompts behind most of Stalled, the worst first.
	StalledBy []string
}

// mostBlamed bounds Split.StalledBy: a long reply on a busy engine meets hundreds of prompts.
const mostBlamed = 5

type explained struct {
	*attribution
	byID map[string]*request
}

// Explain splits the time of the exchange with this ID, if its steps were seen.
func (r *Recording) Explain(p Profile, id string) (Split, bool) {
	r.finish()
	if r.explained == nil || r.explained.costs != p.Costs {
		r.explained = &explained{r.attribute(p.Costs), make(map[string]*request, len(r.byFirst))}
		for _, q := range r.byFirst {
			r.explained.byID[q.id] = q
		}
	}
	q := r.explained.byID[id]
	if q == nil {
		return Split{}, false
	}
	firstAt, lastAt := q.firstAt, q.lastAt
	if !q.watched {
		firstAt, lastAt = min(r.steps[q.first].at, q.end), q.end
	}
	began := min(max(r.explained.began[q.index].at, q.start), firstAt)
	s := Split{Queue: began - q.start, Prefill: firstAt - began}

	var stalled float64
	by := map[int32]float64{}
	for _, share := range r.explained.sharesOf(q.first+1, q.last) {
		stalled += share.ms
		by[share.request] += share.ms
	}
	s.Stalled = min(duration(stalled), lastAt-firstAt)
	s.Decode = lastAt - firstAt - s.Stalled
	worst := slices.SortedFunc(maps.Keys(by), func(a, b int32) int { return cmp.Or(cmp.Compare(by[b], by[a]), cmp.Compare(a, b)) })
	for _, i := range worst[:min(len(worst), mostBlamed)] {
		if by[i] > by[worst[0]]/10 {
			s.StalledBy = append(s.StalledBy, r.byFirst[i].id)
		}
	}
	return s, true
}
