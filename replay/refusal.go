package replay

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/replay/trace"
)

const (
	// firstRequests is how many refusals in a row stop a run. Fewer come by
	// chance where a trace names one model among several that the engine lacks.
	firstRequests = 10
	// A slow trace is judged by fewestRequests once slowStart has passed.
	fewestRequests = 3
	slowStart      = 10 * time.Second
)

// A refusalCheck stops a run whose first requests all get 401, 403 or 404. They
// are the first to be sent, not the first to end: a refusal overtakes any reply.
type refusalCheck struct {
	stop context.CancelCauseFunc
	// slots bounds how many requests of a burst leave together. Zero is no limit.
	slots int
	// skipUnanswered leaves out the requests that the recording may have refused too.
	skipUnanswered bool

	mu sync.Mutex
	// pending holds those of the first requests that have not ended.
	pending  map[sending]bool
	firstDue time.Duration
	state    refusalState
	refused  engine.RefusedError
}

type sending struct {
	id   string
	loop int
}

type refusalState int

const (
	choosingFirst refusalState = iota
	awaitingFirst
	// notRefused follows any other end of any request.
	notRefused
	allRefused
)

// executeUnlessRefused is execute, ended early by a refusalCheck.
func (a *activeRun) executeUnlessRefused(outer context.Context, work workload) error {
	ctx, stop := context.WithCancelCause(outer)
	defer stop(nil)
	c := &refusalCheck{stop: stop, slots: a.MaxConcurrency, skipUnanswered: a.live || anyAnswered(ctx, a.trace), pending: map[sending]bool{}}
	store := a.store
	a.store = func(x *capture.Exchange) {
		c.ended(x)
		store(x)
	}
	a.onScheduled = c.scheduled
	err := a.execute(ctx, func(f *feeder) {
		work(f)
		c.allRead()
	})
	switch {
	case c.state == allRefused:
		return cmp.Or(outer.Err(), error(&c.refused))
	case c.state != notRefused && c.refused.Requests > 0:
		a.update(func(run *capture.Run) {
			run.Warnings = append(run.Warnings, fmt.Sprintf("The engine refused the requests with status %d: %s.", c.refused.Status, engine.Remedy(c.refused.Status)))
		})
	}
	return err
}

// answered reports whether a request comes from a dataset or had a reply when it
// was recorded. A trace keeps no status, but a refused request has no counts.
func answered(r *load.Request) bool {
	return r.NeedsModel || r.Output.Tokens > 0 || r.Input.Source == capture.FromEngine
}

func anyAnswered(ctx context.Context, t *trace.Trace) bool {
	for r, err := range (*load.Trace)(t).Requests() {
		// The run's own reading reports the error.
		if err != nil || ctx.Err() != nil || answered(r) {
			return err == nil
		}
	}
	return false
}

// allRead follows the reading of the trace's last request.
func (c *refusalCheck) allRead() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == choosingFirst && c.chosen() >= firstRequests {
		c.state = awaitingFirst
		c.decide()
	}
}

func (c *refusalCheck) chosen() int { return len(c.pending) + c.refused.Requests }

// scheduled picks the first requests.
func (c *refusalCheck) scheduled(e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != choosingFirst || c.skipUnanswered && !answered(e.Request) {
		return
	}
	n := c.chosen()
	if n == 0 {
		c.firstDue = e.due
	}
	inBurst := e.due == c.firstDue && (c.slots == 0 || n < c.slots)
	if !inBurst && n >= firstRequests || n >= fewestRequests && e.due-c.firstDue > slowStart {
		c.state = awaitingFirst
		c.decide()
		return
	}
	c.pending[sending{e.ID, e.loop}] = true
}

func (c *refusalCheck) ended(x *capture.Exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch key := (sending{x.Origin.ID, x.Origin.Loop}); {
	case c.state == notRefused || c.state == allRefused:
	case engine.Remedy(x.Reply.Status) == "":
		c.state, c.pending = notRefused, nil
	case c.pending[key]:
		delete(c.pending, key)
		c.refused.Requests++
		c.refused.Status = cmp.Or(c.refused.Status, x.Reply.Status)
		c.decide()
	}
}

func (c *refusalCheck) decide() {
	if c.state == awaitingFirst && len(c.pending) == 0 {
		c.state = allRefused
		c.stop(&c.refused)
	}
}
