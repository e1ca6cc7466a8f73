package session

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/quote"
	"github.com/tokentape/tokentape/internal/recent"
)

// A Link says which session an exchange is of, and which earlier exchanges it
// waited for. Those are named by their IDs.
type Link struct {
	// Session is the value of the label By, the hash of the root's client id, or
	// else the ID of the session's first exchange.
	Session string
	// Evidence is the weakest that the session has needed so far.
	Evidence Evidence
	// Parent is the turn before this one in its thread, or the failed try that it repeats.
	Parent string
	// SpawnedBy is the exchange whose reply started this sub-agent or side call.
	SpawnedBy string
	// Joins are the last requests of the sub-agents whose results it carries, and
	// any other that it waited for.
	Joins []string
	// Think is the time from the last end among these to when it was due.
	Think time.Duration
	// ReplyTurn is the turn whose text is the parent's reply, or 0 if another reply
	// cannot take its place.
	ReplyTurn int
}

// A Linker finds the sessions of a capture in one pass. The zero value is ready to use.
type Linker struct {
	// By names a label whose value is the session, where an exchange has it.
	By string

	origin time.Time
	bodies bodyReader
	// histories holds the calls that a request with that history may follow, and
	// failures those that it may repeat, oldest first.
	histories, failures recent.Map[uint64, []*call]
	replies             recent.Map[string, *call]
	agents              recent.Map[agentKey, *agent]
	offers              offers
	// labels holds the names that were seen.
	labels map[string]bool
}

// remembered is the fewest entries that an index holds before it forgets the oldest.
const remembered = 1 << 17

// A call is what is kept of an exchange that others may wait for.
type call struct {
	id      string
	session string
	// weakest is shared with the calls that took their session from this one.
	weakest *Evidence
	agent   *agent
	thread  *thread
	// end, like all times here, counts from Linker.origin.
	end time.Duration
	// calls are the latest tool calls of its conversation, with its reply.
	calls         quote.Calls
	labels, trace uint64
	calledTool    bool
	// followed is when its next turn started, or 0.
	followed time.Duration
	// tries counts the failed requests that it repeats.
	tries int
	// substitutes says that a replay may put live replies into its history.
	substitutes bool
}

// A thread is the turns of one agent.
type thread struct {
	kind     uint64
	hasTools bool
	turns    int
	// asked holds the low halves of its first prompt's phrases.
	asked []uint32
	// spawner started it, if it is a sub-agent's, and result is its latest turn's.
	spawner *call
	result  *result
	// awaited are the sub-agents whose results it has not yet quoted.
	awaited []*thread
}

// A request is an exchange while it is being linked.
type request struct {
	sender
	outline
	start time.Duration

	parent, spawner  *call
	joins            []*call
	thread           *thread
	evidence         Evidence
	weakest          *Evidence
	replyTurn, tries int
	// borrowed counts the replies in its history after the parent's.
	borrowed   int
	isSideCall bool
}

// Link must be called in order of start. Without both bodies or the shape, it
// goes by ids, labels and times alone.
func (l *Linker) Link(x *capture.Exchange) Link {
	if l.labels == nil {
		l.begin(x.Due)
	}
	r := &request{sender: l.sender(x), start: x.Start.Sub(l.origin)}
	if x.Dialect == "" { // such as a list of models, for which no model call waits
		r.place(x.ID())
		return Link{Session: r.session, Evidence: *r.weakest}
	}
	r.outline = l.outline(x)
	l.findParent(r)
	l.findSpawner(r)
	r.goByTime()
	r.place(x.ID())
	r.enterThread()
	r.findJoins()
	l.remember(r, x)
	// In a replay's capture, a turn was due before it began to wait for its links.
	return r.link(x.Due.Sub(l.origin) + x.Lag.Turn)
}

func (l *Linker) begin(origin time.Time) {
	// A second earlier, so that a time of 0 can mean never.
	l.origin, l.labels = origin.Add(-time.Second), map[string]bool{}
	l.histories.Limit, l.failures.Limit, l.replies.Limit = 2*remembered, remembered, remembered
	l.agents.Limit, l.bodies.messages.Limit, l.bodies.frames.Limit = remembered, remembered, remembered/8
	l.bodies.systemPhrases.Limit = 1024
}

// place settles the request's session.
func (r *request) place(id string) {
	switch from := cmp.Or(r.parent, r.spawner); {
	case r.session != "":
		r.weakest = new(r.named)
	case from != nil:
		if r.session, r.weakest = from.session, from.weakest; r.parent == nil {
			r.evidence = ByQuote
		}
		*r.weakest = weaker(*r.weakest, r.evidence)
	case r.ownID != "":
		r.session, r.weakest = r.ownID, new(ByID)
	default:
		r.session, r.weakest = id, new(Alone)
	}
	if r.agent != nil {
		r.agent.session = r.session
	}
}

func (r *request) enterThread() {
	if r.parent != nil {
		r.thread = r.parent.thread
		if r.parent.followed == 0 {
			r.parent.followed = r.start
		}
	}
	if r.thread == nil {
		r.thread = &thread{kind: r.kind, hasTools: r.hasTools}
	}
	if r.thread.turns++; r.thread.turns == 1 && (r.hasTools || r.calledTool) {
		r.thread.asked = asked(r.texts.phrases(askedReach))
	}
	if r.agent != nil && r.hasTools {
		r.agent.main = r.thread
	}
}

func (l *Linker) remember(r *request, x *capture.Exchange) {
	c := &call{
		id: x.ID(), session: r.session, weakest: r.weakest, agent: r.agent, thread: r.thread, end: r.start + x.Reply.End,
		calls: r.held, labels: r.labels, trace: r.trace, calledTool: r.calledTool, tries: r.tries,
		substitutes: r.replyTurn > 0 || r.parent != nil && r.parent.substitutes,
	}
	// A client may go on as soon as it has the last output, before the stream closes.
	if x.Outcome == capture.OK && x.Reply.Finish > 0 {
		c.end = r.start + x.Reply.Finish
	}
	if r.made != (quote.Calls{}) {
		c.calls = r.made
	}
	if r.agent != nil {
		r.agent.running = append(r.agent.running, c)
		if a := r.agent; r.isSideCall {
			a.sideCalls = append(a.sideCalls[max(0, len(a.sideCalls)+1-maxAwaited):], c)
		}
	}
	if r.replyID != "" && x.Dialect == dialect.Responses.Name() {
		l.replies.Put(r.replyID, c)
	}
	l.rememberHistory(r, x, c)
	if r.calledTool {
		l.offers.add(c, r.texts.arguments(), r.start+firstOutput(x), r.start)
	}
	if r.thread.spawner != nil {
		r.thread.setResult(c, r.texts)
	}
}

func firstOutput(x *capture.Exchange) time.Duration {
	if len(x.Reply.Events) > 0 {
		return x.Reply.Events[0].At
	}
	return x.Reply.End
}

func (r *request) link(due time.Duration) Link {
	link := Link{Session: r.session, Evidence: *r.weakest, ReplyTurn: r.replyTurn}
	last := time.Duration(-1)
	name := func(c *call) string {
		if c == nil {
			return ""
		}
		last = max(last, c.end)
		return c.id
	}
	link.Parent, link.SpawnedBy = name(r.parent), name(r.spawner)
	for _, c := range r.joins {
		link.Joins = append(link.Joins, name(c))
	}
	if last >= 0 {
		link.Think = max(0, due-last)
	}
	return link
}
