package observe

import (
	"fmt"
	"runtime/debug"
)

// workGuarded does a queue's job, with the promise of Options.Panicked.
func (t *Tap) workGuarded(s *scratch, from *workQueue) (more bool) {
	if report := t.recorder.options.Panicked; report != nil {
		defer func() {
			if cause := recover(); cause != nil {
				t.discard()
				report(fmt.Errorf("%v\n%s", cause, debug.Stack()))
			}
		}()
	}
	return from.job(t, s, from)
}

// discard ends a tap in any state without an exchange, and frees what it holds.
func (t *Tap) discard() {
	t.working.Lock()
	defer t.working.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.recorder
	if t.discarded {
		return
	}
	t.discarded = true
	if t.ended {
		r.waiting.Add(-1)
	}
	for t.unread.pages > 0 {
		t.unread.take(true).free(&r.budget)
	}
	if !t.finished {
		t.decoding.stopInflating()
		t.upload.drop(r)
		t.taken.upload.drop(r)
		for i, p := range t.parked.all() {
			p.drop(r)
			t.taken.all()[i].drop(r)
		}
		r.budget.add(-t.cost - t.decoding.charged)
	}
	t.ended, t.finished, t.decoding = true, true, decoding{}
}
