package replay

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/replay/trace"
)

// A turn is a request whose reply a later one needs.
type turn struct {
	// unread counts the followers that feed has yet to read.
	unread int
	// history holds the engine's own replies that the turn's body carried.
	history []reply

	// done is closed once the fields below are set.
	done chan struct{}
	end  time.Time
	text string
	// usable says that text can stand in for the recorded reply.
	usable bool
}

// A reply is the engine's own text for one turn of a body.
type reply struct {
	index int
	text  string
}

func (t *turn) finish(x *capture.Exchange, r dialect.Reply) {
	t.end = x.Start.Add(measure.End(x))
	t.text, t.usable = r.Text, x.Outcome == capture.OK && r.HasText && !r.ToolCall && !r.Partial
	close(t.done)
}

// historyFor returns the replies to put in a follower's body, or nil if it has
// to go as recorded.
func (t *turn) historyFor(follower *trace.Request) []reply {
	if !t.usable || follower.ReplyTurn == 0 {
		return nil
	}
	return append(slices.Clip(t.history), reply{follower.ReplyTurn, t.text})
}

// conversations holds, by ID, only the turns that have followers still to come.
type conversations map[string]*turn

// link returns the turn that r waits for and the one that it is. Either may be nil.
func (c conversations) link(r *trace.Request) (parent, own *turn) {
	if parent = c[r.Parent]; parent != nil {
		if parent.unread--; parent.unread == 0 {
			delete(c, r.Parent)
		}
	}
	if r.Followers > 0 {
		own = &turn{unread: r.Followers, done: make(chan struct{})}
		c[r.ID] = own
	}
	return parent, own
}
