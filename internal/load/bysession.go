package load

import (
	"context"
	"iter"
)

// heldRequests is how many requests BySession reads ahead, at some 600 bytes each.
const heldRequests = 1 << 16

// BySession yields the requests of each session that take accepts, a whole session
// at a time, in the order that they begin. Take is called once for each session,
// in that order.
func (t *Trace) BySession(ctx context.Context, take func() bool) iter.Seq2[[]*Request, error] {
	return bySession(interruptible(ctx, t.Requests()), take, heldRequests)
}

// bySession has to read past later sessions to find the end of a long one. Once it
// holds limit requests it only completes the sessions that it has begun, and leaves
// the others to another pass.
func bySession(source Requests, take func() bool, limit int) iter.Seq2[[]*Request, error] {
	return func(yield func([]*Request, error) bool) {
		// next is the number of the first session that no pass has looked at.
		for next, full := 0, true; full; {
			full = false
			var queue []*[]*Request
			incomplete := map[string]*[]*Request{}
			number, held := -1, 0
			for r, err := range source {
				if err != nil {
					yield(nil, err)
					return
				}
				session := incomplete[r.Session]
				if r.Place == 0 {
					if number++; number < next {
						continue
					}
					if full = full || held >= limit; full {
						continue
					}
					if next++; !take() {
						continue
					}
					// Counting all its requests now keeps the sessions that are begun within limit.
					session, held = new([]*Request), held+r.SessionLen
					queue, incomplete[r.Session] = append(queue, session), session
				}
				if session == nil {
					continue
				}
				if *session = append(*session, r); len(*session) == r.SessionLen {
					delete(incomplete, r.Session)
				}
				for len(queue) > 0 && len(*queue[0]) == (*queue[0])[0].SessionLen {
					whole := *queue[0]
					queue[0], queue, held = nil, queue[1:], held-len(whole)
					if !yield(whole, nil) {
						return
					}
				}
				if full && len(queue) == 0 {
					break
				}
			}
		}
	}
}
