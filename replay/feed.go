package replay

import (
	"context"
	"sync"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/send"
)

// feed builds the entries ahead of their time and pushes them, until ctx ends.
// It passes any error to fail, which must end ctx.
func (a *activeRun) feed(ctx context.Context, entries schedule, fail func(error)) {
	var followers sync.WaitGroup
	defer followers.Wait()
	defer a.sender.EndInput()
	open := conversations{}
	for e, err := range entries {
		if err != nil {
			fail(err)
			return
		}
		var parent, own *turn
		if a.Conversations {
			parent, own = open.link(e.Request)
		}
		reserved, ok := a.sender.Reserve(ctx, e.due, parent != nil)
		if !ok || ctx.Err() != nil {
			return
		}
		push := func() {
			if r, err := a.request(e, parent, own); err != nil {
				fail(err)
			} else {
				a.sender.Push(ctx, reserved, r)
			}
		}
		if parent == nil {
			push()
			continue
		}
		followers.Go(func() {
			select {
			case <-parent.done:
				push()
			case <-ctx.Done():
			}
		})
	}
}

// request builds an entry. Parent is the turn before it, which has ended, and own
// is the turn that later ones wait for. Either may be nil.
func (a *activeRun) request(e entry, parent, own *turn) (r send.Request, err error) {
	b, err := a.builder.build(e, parent)
	if err != nil {
		return r, err
	}
	r.Method, r.Target, r.Header, r.Body, r.HangUp = e.Method, e.Target, b.header, b.body, e.HangUp
	r.Origin = &capture.Origin{ID: e.ID, Loop: e.loop, Pinned: b.pinned}
	r.Input, r.Reference, r.Audio = e.Input, e.Reference, e.Audio
	if e.Input.Source == capture.FromEngine || e.Input.Source != "" && b.history != nil {
		// That count was another engine's, or of a prompt with other replies in it.
		r.Input.Source = capture.Estimated
	}
	if parent != nil {
		r.NotBefore = parent.end.Sub(a.origin) + a.scale(e.Think)
	}
	if own != nil {
		own.history, r.Done = b.history, own.finish
	}
	if missed := b.missed; missed != 0 {
		r.OnLaunch = func() { a.missed.add(missed) }
	}
	return r, nil
}
