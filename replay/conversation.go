package replay

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/load"
)

// A turn is a request whose end, and perhaps whose reply, a later one needs.
type turn struct {
	ending
	// unread counts the links to it that the feeder has yet to read.
	unread int
	// history holds the engine's own replies that the turn's body carried.
	history []reply

	// The rest is set before the turn ends, if a follower waits for it.
	text string
	// usable says that text can stand in for the recorded reply.
	usable bool
	stored storedReply
}

// A reply is the engine's own text for one turn of a body.
type reply struct {
	index int
	text  string
}

func (t *turn) keep(x *capture.Exchange, r dialect.Reply) {
	t.text, t.usable = r.Text, x.Outcome == capture.OK && r.HasText && !r.ToolCall && !r.Partial
	t.stored = storedReplyOf(x, r)
}

// historyFor returns the replies to put in a follower's body, or nil if it has
// to go as recorded.
func (t *turn) historyFor(follower *load.Request) []reply {
	if !t.usable || follower.ReplyTurn == 0 {
		return nil
	}
	return append(slices.Clip(t.history), reply{follower.ReplyTurn, t.text})
}

// openTurns holds, by ID, only the turns that have links to them still to come.
type openTurns map[string]*turn

// A linked entry knows the turns of its links.
type linked struct {
	entry
	// parent is the turn before it in its thread, and own is the turn that it is.
	// Either may be nil.
	parent, own *turn
	// links has the ends of all that it waits for, its parent included.
	links []*ending
}

// link must be given the entries of a session in the order of the trace.
func (open openTurns) link(e entry) linked {
	l := linked{entry: e, parent: open[e.Parent]}
	for id := range e.Links() {
		if t := open[id]; t != nil {
			l.links = append(l.links, &t.ending)
			if t.unread--; t.unread == 0 {
				delete(open, id)
			}
		}
	}
	if e.Dependents > 0 {
		l.own = &turn{unread: e.Dependents}
		open[e.ID] = l.own
	}
	return l
}
