// Package session finds which exchanges of a capture follow which.
package session

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/timeheap"
)

// A Link says that an exchange continues the conversation of an earlier one.
type Link struct {
	// Parent is that one's ID.
	Parent string
	// Think is the time from the end of its reply to when this one was due.
	Think time.Duration
	// ReplyTurn is the turn whose text is that reply, or 0 if another reply cannot
	// take its place.
	ReplyTurn int
}

// A Linker finds the conversations of a capture. An exchange is the parent of a
// later one that starts after it ended, and whose messages begin with its own
// and then its reply. Those are looked up by a running hash, so each byte of a
// prompt is read once. The zero value is ready to use.
type Linker struct {
	origin time.Time
	// running holds the exchanges that had not ended at the latest start, by end.
	running timeheap.Heap[candidate]
	// ended holds the latest exchange that ended with each history.
	ended map[digest]parent
	count int
}

type candidate struct {
	history digest
	parent
}

type parent struct {
	id         string
	end        time.Duration
	calledTool bool
}

// Link returns the zero Link for an exchange that has no parent. It must be
// called in order of start, with both bodies or the shape.
func (l *Linker) Link(x *capture.Exchange) (link Link) {
	if l.ended == nil {
		l.origin, l.ended = x.Due, map[digest]parent{}
	}
	start := x.Start.Sub(l.origin)
	for len(l.running) > 0 && l.running[0].At <= start {
		done := l.running.Next().Value
		l.ended[done.history] = done.parent
	}

	read := threadOfBody
	if x.Request.Shape != nil {
		read = threadOfShape
	}
	t := read(x)
	for _, a := range slices.Backward(t.answers) {
		if p, ok := l.ended[a.history]; ok {
			// In a replay's capture, a turn was due before it began to wait for its parent.
			link = Link{Parent: p.id, Think: max(0, x.Due.Sub(l.origin)+x.Lag.Turn-p.end)}
			if !p.calledTool {
				link.ReplyTurn = a.turn
			}
			break
		}
	}
	if t.next == (digest{}) || x.Reply.Status/100 != 2 {
		return link
	}

	// A client may go on as soon as it has the last output, before the stream closes.
	end := start + x.Reply.End
	if x.Outcome == capture.OK && x.Reply.Finish > 0 {
		end = start + x.Reply.Finish
	}
	l.count++
	l.running.Add(end, l.count, candidate{t.next, parent{x.ID(), end, t.calledTool}})
	return link
}
