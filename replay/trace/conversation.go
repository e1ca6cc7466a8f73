package trace

import (
	"slices"
	"time"
	"unique"

	"github.com/tokentape/tokentape/capture"
)

// A linker finds the conversations of a capture. An exchange is the parent of a
// later one that starts after it ended, and whose messages begin with its own
// and then its reply. Those are looked up by a running hash, so each byte of a
// prompt is read once.
type linker struct {
	// running holds the exchanges that had not ended at the latest start, by end.
	running queue[candidate]
	// ended holds the latest exchange that ended with each history.
	ended map[digest]parent
	count int
}

type candidate struct {
	history digest
	parent
}

type parent struct {
	run        unique.Handle[string]
	number     uint64
	end        time.Duration
	calledTool bool
}

// link gives r, which repeats x, its parent if it has one. It must be called in
// order of start.
func (l *linker) link(r *Request, x *capture.Exchange) {
	start := r.At + x.Start.Sub(x.Due)
	for len(l.running) > 0 && l.running[0].at <= start {
		done := l.running.pop().value
		l.ended[done.history] = done.parent
	}
	read := threadOfBody
	if x.Request.Shape != nil {
		read = threadOfShape
	}
	t := read(x)
	for _, a := range slices.Backward(t.answers) {
		if p, ok := l.ended[a.history]; ok {
			r.Parent, r.ReplyTurn = exchangeID(p.run.Value(), p.number), a.turn
			if p.calledTool {
				r.ReplyTurn = 0
			}
			// In a replay's capture, a turn was due before it began to wait for its parent.
			r.Think = max(0, r.At+x.Lag.Turn-p.end)
			break
		}
	}
	if t.next == (digest{}) || x.Reply.Status/100 != 2 {
		return
	}
	// A client may go on as soon as it has the last output, before the stream closes.
	end := start + x.Reply.End
	if x.Outcome == capture.OK && x.Reply.Finish > 0 {
		end = start + x.Reply.Finish
	}
	l.count++
	l.running.push(end, l.count, candidate{t.next, parent{unique.Make(x.Run), x.Number, end, t.calledTool}})
}
