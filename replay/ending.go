package replay

import (
	"sync"
	"time"
)

// An ending is the end of a request, which others can wait for without a
// goroutine each. A request that fails has ended like any other.
type ending struct {
	mu    sync.Mutex
	ended bool
	// at is counted from the start of the run.
	at      time.Duration
	waiting []func()
}

// end must be called once at most.
func (e *ending) end(at time.Duration) {
	e.mu.Lock()
	waiting := e.waiting
	e.ended, e.at, e.waiting = true, at, nil
	e.mu.Unlock()
	for _, resume := range waiting {
		resume()
	}
}

// whenEnded passes the last of the ends to then, which must not block: it runs at
// once, or in the goroutine that reports that end.
func whenEnded(all []*ending, then func(last time.Duration)) {
	var last time.Duration
	var resume func()
	resume = func() {
		for ; len(all) > 0; all = all[1:] {
			e := all[0]
			e.mu.Lock()
			if !e.ended {
				e.waiting = append(e.waiting, resume)
				e.mu.Unlock()
				return
			}
			last = max(last, e.at)
			e.mu.Unlock()
		}
		then(last)
	}
	resume()
}
