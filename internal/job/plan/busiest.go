package plan

import (
	"context"
	"time"

	"github.com/tokentape/tokentape/internal/load"
)

// A search simulates some twenty loads, so of a long trace it takes the busiest stretch
// that lasts searchTime and holds searchRequests on average. That is also the one that
// decides what an engine can take.
const (
	searchTime     = 10 * time.Minute
	searchRequests = 10_000
)

// narrowToBusiest keeps the sessions that have a request in the busiest stretch.
func (p *planner) narrowToBusiest(ctx context.Context) error {
	t := p.trace
	length := max(searchTime, time.Duration(float64(t.Period())*min(searchRequests/float64(t.Len()), 1))).Round(time.Minute)
	if t.Period() < 2*length {
		return nil
	}
	type due struct {
		at      time.Duration
		session string
	}
	var window, busiest []due
	err := t.Each(ctx, func(r *load.Request) error {
		for window = append(window, due{r.At, r.Session}); r.At-window[0].at >= length; {
			window = window[1:]
		}
		if len(window) > len(busiest) {
			busiest = window
		}
		return nil
	})
	if err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, r := range busiest {
		kept[r.session] = true
	}
	var requests []load.Request
	err = t.Each(ctx, func(r *load.Request) error {
		if kept[r.Session] {
			requests = append(requests, *r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	p.loaded, p.result.Searched = scaledLoad{}, length
	p.trace, err = load.New(ctx, func(yield func(*load.Request, error) bool) {
		for _, r := range requests {
			if r.At -= requests[0].At; !yield(&r, nil) {
				return
			}
		}
	}, nil)
	return err
}
