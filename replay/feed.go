package replay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/wire/send"
)

// A feeder builds a run's requests shortly before they leave, and gives them to the
// sender. One that waits for others holds no goroutine and no body meanwhile.
type feeder struct {
	*activeRun
	// ctx ends when sending does. Any error goes to fail, which ends ctx.
	ctx  context.Context
	fail func(error)
	// builders are the goroutines of the requests that were set aside. One may start
	// for as long as any request can end.
	builders sync.WaitGroup
}

// linkCounts counts where a run did not follow the trace's links.
type linkCounts struct {
	// early counts the requests that left before their links had ended, and resumed
	// those whose earlier turns a user skipped.
	early, resumed atomic.Int64
}

func (c *linkCounts) warnings(sent int) (warnings []string) {
	if n := c.early.Load(); n > 0 {
		warnings = append(warnings, ofSent(n, sent)+" left before the replies that they follow had ended, which no real client does. "+
			"--sessions makes them wait.")
	}
	if n := c.resumed.Load(); n > 0 {
		warnings = append(warnings, ofSent(n, sent)+" carried a history that the engine had not seen, since users begin part-way through a session. "+
			"A longer --duration makes that matter less.")
	}
	return warnings
}

// feed returns once it has read all the entries, or sending has ended.
func (f *feeder) feed(entries schedule) {
	open := openTurns{}
	for e, err := range entries {
		if err != nil {
			f.fail(err)
		}
		if err != nil || !f.add(open.link(e)) {
			return
		}
	}
}

// add waits for room in the sender's look-ahead, unless the entry is set aside. It
// reports whether sending goes on.
func (f *feeder) add(l linked) bool {
	switch links := f.waitsFor(l); {
	case links != nil:
		reserved := f.sender.ReserveAside()
		whenEnded(links, func(last time.Duration) {
			ready := last
			if f.followsLinks() {
				ready += f.scale(l.Think)
			}
			if f.Sessions {
				l.due = ready
			}
			f.pushAside(reserved, l, ready)
		})
	case l.aside:
		f.pushAside(f.sender.ReserveAside(), l, l.due)
	default:
		f.onScheduled(l.entry)
		if reserved, ok := f.sender.Reserve(f.ctx, l.due); ok {
			f.push(reserved, l, l.due)
		}
	}
	return f.ctx.Err() == nil
}

// waitsFor returns the ends that hold an entry back. If there are any, its parent's
// is among them.
func (f *feeder) waitsFor(l linked) []*ending {
	if f.followsLinks() {
		return l.links
	}
	if l.Stateful && l.parent != nil {
		return []*ending{&l.parent.ending}
	}
	return nil
}

// isAwaited reports whether waitsFor may return the entry's end for a later one.
func (f *feeder) isAwaited(l linked) bool {
	return l.own != nil && (f.followsLinks() || f.mayBeContinued(l.entry))
}

// pushAside does not block. The entry leaves when it is both due and ready.
func (f *feeder) pushAside(reserved send.Reservation, l linked, ready time.Duration) {
	f.builders.Go(func() {
		switch leaves := max(l.due, ready); {
		case l.cutoff > 0 && leaves >= l.cutoff:
			// Its dependents are then due after the cutoff too.
			if l.own != nil {
				l.own.end(leaves)
			}
			f.sender.Cancel(reserved)
		case f.sender.AwaitAside(f.ctx, leaves):
			f.onScheduled(l.entry)
			f.push(reserved, l, ready)
		}
	})
}

func (f *feeder) push(reserved send.Reservation, l linked, ready time.Duration) {
	// Only a parent that was waited for has a reply to carry.
	waited := f.waitsFor(l)
	parent := l.parent
	if waited == nil {
		parent = nil
	}
	r, err := f.request(l.entry, parent, l.own)
	if err != nil {
		f.fail(err)
		return
	}
	switch own := l.own; {
	case f.isAwaited(l):
		r.Done = func(x *capture.Exchange, reply dialect.Reply) {
			own.keep(x, reply)
			own.end(x.Start.Add(measure.End(x)).Sub(f.origin))
		}
	case own != nil:
		r.OnEnd = own.end
	}
	if len(waited) < len(l.links) {
		r.OnLaunch = f.countIfEarly(l.links, r.OnLaunch)
	}
	r.NotBefore = ready
	f.sender.Push(f.ctx, reserved, l.due, r)
}

// countIfEarly adds to onLaunch, which may be nil. It goes by the links' own times,
// since word of an end comes a little after it.
func (f *feeder) countIfEarly(links []*ending, onLaunch func()) func() {
	return func() {
		left := time.Since(f.origin)
		whenEnded(links, func(last time.Duration) {
			if left < last {
				f.links.early.Add(1)
			}
		})
		if onLaunch != nil {
			onLaunch()
		}
	}
}
