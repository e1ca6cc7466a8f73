package session

import (
	"net/http"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/quote"
	"github.com/tokentape/tokentape/internal/recent"
)

const (
	// maxTwins is how many calls with one history are told apart.
	maxTwins = 4096
	// A request repeats a failed one within retryWindow, and at most maxTries times.
	retryWindow = 2 * time.Minute
	maxTries    = 10
	// hangUpLag is how much later than its retry we may learn that a client left.
	hangUpLag = 100 * time.Millisecond
)

// findParent looks for the turn before r.
func (l *Linker) findParent(r *request) {
	failed := l.failureBefore(r)
	if failed != nil {
		r.parent, r.evidence, r.tries = failed, ByHistory, failed.tries+1
	}
	if r.previousID != "" {
		// A replay sends the id of the parent's live reply, so no failed try can be the parent.
		if c, ok := l.replies.Get(r.previousID); ok {
			if r.parent, r.evidence = c, ByReplyID; failed != nil {
				failed.followed, r.joins = r.start, append(r.joins, failed)
			}
		}
		return
	}
	for i := len(r.answers) - 1; i >= 0 && r.parent == nil; i-- {
		a := r.answers[i]
		r.parent, r.evidence = l.likeliest(r, a.after), ByHistory
		if r.parent != nil && !r.parent.calledTool {
			r.replyTurn = a.turn
		}
		if r.parent == nil {
			r.parent = l.likeliest(r, anyReply(a.before))
		}
		if r.parent == nil && i == len(r.answers)-1 {
			if c := l.likeliest(r, sameCalls(r.held, a.first)); c != nil && c.followed == 0 {
				r.parent = c
			}
		}
		r.borrowed = len(r.answers) - 1 - i
	}
}

// sameCalls stands for any history of so many turns and a reply, with these as its
// latest tool calls. Clients refresh their first message, and drop old tool results.
func sameCalls(calls quote.Calls, turns int) uint64 {
	return combine(combine(calls[0], calls[1]), uint64(turns))
}

// anyReply stands for a history and then whatever the client took for its reply.
func anyReply(history uint64) uint64 { return combine(history, 1) }

// likeliest picks among the calls that led to one history, as those of users who
// sent the same task do. Of equally likely ones it takes the one that ended last.
func (l *Linker) likeliest(r *request, history uint64) (best *call) {
	if r.session != "" {
		history = within(r.session, history)
	}
	twins, _ := l.histories.Get(history)
	top := -1
	for _, c := range twins {
		if c.end > r.start || !r.mayContinue(c) {
			continue
		}
		score := 16*count(c.calls[0] == r.held[0]) + 8*count(c.calls[1] == r.held[1]) + 2*r.likeness(c) + count(c.followed == 0)
		if score > top || score == top && c.end >= best.end {
			best, top = c, score
		}
	}
	return best
}

// within keeps a named session from searching through the twins of all others.
func within(session string, history uint64) uint64 { return combine(history, hashText(session)) }

// retryKey is equal for requests that a client would send again unchanged.
func (r *request) retryKey() uint64 {
	return combine(combine(r.whole, r.kind+r.labels), combine(r.held[0]+r.held[1], hashText(r.previousID+r.ownID)))
}

func (l *Linker) failureBefore(r *request) *call {
	failures, _ := l.failures.Get(r.retryKey())
	for _, c := range failures {
		if c.followed == 0 && c.end <= r.start+hangUpLag && r.start-c.end <= retryWindow && r.mayContinue(c) {
			return c
		}
	}
	return nil
}

func (l *Linker) rememberHistory(r *request, x *capture.Exchange, c *call) {
	if r.whole == 0 {
		return
	}
	if mayBeRetried(x) && c.tries < maxTries {
		appendCall(&l.failures, r.retryKey(), c)
	}
	if x.Reply.Status/100 != 2 || r.previousID != "" {
		return
	}
	named := r.agent != nil || r.parentAgent != nil
	add := func(history uint64, forAll bool) {
		if forAll {
			appendCall(&l.histories, history, c)
		}
		if named {
			appendCall(&l.histories, within(r.session, history), c)
		}
	}
	if r.next != 0 {
		add(r.next, true)
	}
	if c.calls != (quote.Calls{}) {
		add(sameCalls(c.calls, r.turns), true)
	}
	// Within a named session, a reply need not come back as it was: a client may
	// trim it, and a replay sends the recorded one.
	add(anyReply(r.whole), r.next == 0 || x.Outcome != capture.OK)
}

func mayBeRetried(x *capture.Exchange) bool {
	switch status := x.Reply.Status; {
	case x.Outcome == capture.OK:
		return false
	case status/100 == 4:
		return status == http.StatusRequestTimeout || status == http.StatusConflict || status == http.StatusTooManyRequests
	}
	return true
}

func appendCall(index *recent.Map[uint64, []*call], key uint64, c *call) {
	list, _ := index.Get(key)
	index.Put(key, append(list[max(0, len(list)+1-maxTwins):], c))
}

// goByTime links a request of a named agent that no text ties to another: the
// first of a sub-agent, a side call, or a turn whose history was rewritten.
func (r *request) goByTime() {
	if r.agent != nil {
		r.agent.settle(r.start)
		if r.parent != nil && r.borrowed > 0 {
			r.joinSideCalls(r.parent)
		}
	}
	if r.parent != nil || r.spawner != nil {
		return
	}
	if from := r.parentAgent; from != nil && (r.agent == nil || r.agent.last == nil) {
		from.settle(r.start)
		if r.spawner = from.lastCaller; r.spawner == nil {
			r.spawner = from.last
		}
		r.beginSubAgent()
		return
	}
	if r.agent == nil || r.agent.last == nil {
		return
	}
	last := r.agent.last
	if main := r.agent.main; main != nil && main.kind == r.kind && r.agent.hasID {
		r.thread = main // after a compaction it still awaits its sub-agents
	}
	isOpening := r.whole != 0 && len(r.answers) == 0 && r.previousID == ""
	switch {
	case isOpening && r.hasTools && r.agent.main == nil && last.thread.turns == 1:
		return // a title is asked for beside the first turn, which does not wait for it
	case isOpening:
		r.spawner, r.isSideCall = last, true
	case last.substitutes || r.previousID != "":
		// As a parent it would have a replay put live replies or ids where they never were.
		r.joins = append(r.joins, last)
	default:
		r.parent = last
	}
	if !r.agent.hasID { // it may be many agents, whose results this one sums up
		r.joinSideCalls(last)
	}
}

// joinSideCalls lets a step of a workflow wait for those that ran side by side
// before it, and that nothing waits for yet. It waits for linked already.
func (r *request) joinSideCalls(linked *call) {
	r.agent.sideCalls = slices.DeleteFunc(r.agent.sideCalls, func(c *call) bool {
		if c.end <= r.start && c.followed == 0 && c != linked {
			r.joins = append(r.joins, c)
		}
		return c.end <= r.start
	})
}
