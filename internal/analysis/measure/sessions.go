package measure

import (
	"cmp"
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

// The latencies of a session: from its first start to its last end, and the part of
// that in which it had a request open.
const (
	FigureSession     Figure = "session"
	FigureSessionWait Figure = "session_wait"
)

// SessionFigures lists them in the order of a report.
var SessionFigures = []Figure{FigureSession, FigureSessionWait}

// SessionMargin is how far beyond a window of time to look for the rest of a session.
const SessionMargin = time.Hour

// Evidence lists the ways of finding a session in the order of a report.
var Evidence = [...]session.Evidence{
	session.Stored, session.ByLabel, session.ByID, session.ByReplyID, session.ByHistory, session.ByQuote, session.Alone,
}

// A Found is an exchange, and how its Session is known.
type Found struct {
	*capture.Exchange
	Evidence session.Evidence
	// Played is the session that a replay stored, where a label has taken its place.
	Played string
}

// Sessions are the figures of the sessions that have a selected exchange.
type Sessions struct {
	// Failed counts those with a request that failed, and Cut those others that were
	// not selected, sent or recorded from their beginning to their end.
	Completed, Failed, Cut int
	// Linked counts those that have several requests.
	Linked int
	// Found counts them by Evidence.
	Found [len(Evidence)]int
	// Unknown counts the exchanges whose sessions were not looked for.
	Unknown int

	time, wait Distribution
	// split counts the completed ones that are in several groups, and openLoop those
	// whose turns a replay sent at their recorded times.
	split, openLoop int
}

// Count is the number of sessions.
func (s *Sessions) Count() int { return s.Completed + s.Failed + s.Cut }

// Latency returns one of SessionFigures, of the completed sessions.
func (s *Sessions) Latency(f Figure) *Distribution {
	if f == FigureSessionWait {
		return &s.wait
	}
	return &s.time
}

func (s *Sessions) warnings() []string {
	var w warnings
	w.add(s.Linked > 0 && s.Cut > 0,
		"%s %s cut short by the selection, a cancelled request or the limits of the run. The session times leave such sessions out, and may be too low, since long ones are cut more often. Widen the selection or lengthen the run.",
		outOf(s.Cut, s.Count(), "session"), were(s.Cut))
	w.add(s.openLoop > 0,
		"The turns of %s left at their recorded times, so the session times are the trace's and not the engine's. Replay with --sessions.", english.Plural(s.openLoop, "session", ""))
	return w
}

// A Session is one that completed.
type Session struct {
	// Name is a hash of its name, which is the same in every replay of it.
	Name uint64
	// Start is in Unix time.
	Start, Time, Wait time.Duration
}

// Latency returns one of SessionFigures.
func (s Session) Latency(f Figure) time.Duration {
	if f == FigureSessionWait {
		return s.Wait
	}
	return s.Time
}

// SessionOf times the exchanges of one session, which are in order of start.
func SessionOf(xs []*capture.Exchange) Session {
	var t sessionTally
	var s openSession
	for _, x := range xs {
		if x.Dialect != "" || len(xs) == 1 { // a call that counts tokens is in no figure
			t.addTimes(&s, x)
			s.groups = 1
		}
	}
	return s.Session
}

var sessionSeed = maphash.MakeSeed()

// notSelected is the group of the exchanges that are in no figure.
const notSelected = MaxGroups

// A sessionTally takes exchanges in order of start. It lets go of a replay's session
// once it has all the requests, and keeps a few words of any other to the end.
type sessionTally struct {
	total  Sessions
	groups []Sessions
	open   map[uint64]openSession
	runs   map[string]sessionRun
	// unseen counts the requests still to come of each session that is Found.Played.
	unseen map[uint64]int
	// completed may be nil.
	completed func(Session)

	// These are of the sessions whose size is not known.
	longestPause, lastEnd, missingUntil time.Duration
}

type sessionRun struct {
	// repeat keeps apart the sessions that have one name in several repeats of a replay.
	repeat            uint64
	sampled, openLoop bool
}

type openSession struct {
	Session
	// groups has a bit for each group that has one of its exchanges.
	groups uint64
	// seen counts its exchanges, and size is how many there should be, or 0.
	seen, size int32
	// unfinished counts the sessions of a replay that a label put in it, and that lack requests.
	unfinished int32
	// evidence is an index of Evidence.
	evidence uint8
	// failed is of the selected exchanges. broken says that some of it was never recorded or sent.
	failed, broken, openLoop bool
	// These are of the exchange that ended last.
	cancelled, calledTool bool
}

func unixTime(t time.Time) time.Duration { return time.Duration(t.UnixMicro()) * time.Microsecond }

func newSessionTally(runs []capture.Run, o Options) *sessionTally {
	t := &sessionTally{groups: make([]Sessions, len(o.By.Groups)), open: map[uint64]openSession{}, runs: map[string]sessionRun{}, unseen: map[uint64]int{}, completed: o.Completed}
	for _, run := range runs {
		set := settings.Parse(run.Settings)
		r := sessionRun{sampled: set.Sampled() < 1, openLoop: run.Kind == capture.ReplayRun && !set.Sessions && !set.Conversations}
		if run.Kind != capture.ProxyRun {
			r.repeat = maphash.String(sessionSeed, Repeat(run))
		}
		t.runs[run.ID] = r
		if run.Missing > 0 {
			t.missingUntil = max(t.missingUntil, unixTime(run.MissingUntil))
		}
	}
	return t
}

func (t *sessionTally) add(found Found, group int) {
	x := found.Exchange
	if x.Session == "" {
		if x.Dialect != "" && group != notSelected {
			t.total.Unknown++
		}
		return
	}
	run, name := t.runs[x.Run], maphash.String(sessionSeed, x.Session)
	key := name ^ run.repeat
	s, known := t.open[key]
	if !known {
		s.Name, s.openLoop = name, run.openLoop
		if x.Origin != nil && found.Evidence == session.Stored {
			s.size, s.broken = int32(max(x.Origin.SessionLen, 1)), x.Origin.Resumed
		}
	}
	if found.Played != "" && x.Origin != nil {
		t.countPlayed(&s, maphash.String(sessionSeed, found.Played)^run.repeat, x.Origin)
	}
	// A call that counts tokens is in no figure, but a replay counts it in the size.
	if s.seen++; x.Dialect != "" {
		// A session is cut if its first request continues one that is not there. So is
		// one without ids in a sample, since the proxy then samples single requests.
		s.broken = s.broken || run.sampled && len(x.IDs.Client) == 0 || s.groups == 0 && s.size == 0 && continues(x)
		s.failed = s.failed || Failed(x) && group != notSelected
		s.evidence = uint8(slices.Index(Evidence[:], found.Evidence))
		t.addTimes(&s, x)
		s.groups |= 1 << group
	}
	if s.seen != s.size {
		t.open[key] = s
		return
	}
	if known {
		delete(t.open, key)
	}
	t.close(&s)
}

// countPlayed notes a request of one of the replay's own sessions that s is made of.
func (t *sessionTally) countPlayed(s *openSession, played uint64, origin *capture.Origin) {
	unseen, begun := t.unseen[played]
	if !begun {
		unseen = origin.SessionLen
		s.unfinished++
	}
	if t.unseen[played] = unseen - 1; unseen <= 1 {
		delete(t.unseen, played)
		s.unfinished--
	}
}

// continues reports whether the request itself says that its session began earlier.
func continues(x *capture.Exchange) bool {
	return x.IDs.PreviousReply != "" || slices.ContainsFunc(x.IDs.Client, func(id capture.ClientID) bool { return id.Role == capture.ParentID })
}

func (t *sessionTally) addTimes(s *openSession, x *capture.Exchange) {
	start := unixTime(x.Start)
	if s.groups == 0 {
		s.Start = start
	}
	end, reached := start+End(x), s.Start+s.Time
	if s.size == 0 {
		t.longestPause, t.lastEnd = max(t.longestPause, start-reached), max(t.lastEnd, end)
	}
	if end < reached {
		return
	}
	s.Time, s.Wait = end-s.Start, s.Wait+end-max(start, reached)
	s.cancelled = x.Outcome == capture.Cancelled
	s.calledTool = slices.Contains(toolFinishes, x.Reply.FinishReason)
}

var toolFinishes = []string{"tool_calls", "tool_use", "function_call"}

// whole reports whether the session was seen from its beginning to its end.
func (t *sessionTally) whole(s *openSession) bool {
	switch {
	case s.broken || s.cancelled || s.unfinished > 0:
		return false
	case s.size > 0:
		return s.seen == s.size
	case s.calledTool && t.lastEnd-(s.Start+s.Time) < SessionMargin:
		return false // the recording ends while the tool runs
	default: // one that begins right after deleted segments may have begun in them
		return t.missingUntil == 0 || s.Start > t.missingUntil+min(t.longestPause, SessionMargin)
	}
}

func (t *sessionTally) close(s *openSession) {
	selected := s.groups &^ (1 << notSelected)
	if selected == 0 {
		return
	}
	whole := selected == s.groups && t.whole(s)
	t.total.count(s, whole)
	if whole && !s.failed && bits.OnesCount64(selected) > 1 {
		t.total.split++
	}
	if whole && !s.failed && s.openLoop && s.seen > 1 {
		t.total.openLoop++
	}
	if whole && !s.failed && t.completed != nil {
		t.completed(s.Session)
	}
	for i := range t.groups {
		if s.groups&(1<<i) != 0 {
			t.groups[i].count(s, whole && s.groups == 1<<i)
		}
	}
}

func (s *Sessions) count(one *openSession, whole bool) {
	evidence := one.evidence
	if max(one.seen, one.size) > 1 {
		s.Linked++
	} else if Evidence[evidence] == session.Stored {
		evidence = uint8(slices.Index(Evidence[:], session.Alone))
	}
	s.Found[evidence]++
	switch {
	case one.failed:
		s.Failed++
	case !whole:
		s.Cut++
	default:
		s.Completed++
		s.time.Add(one.Time)
		s.wait.Add(one.Wait)
	}
}

// finish closes the sessions in a fixed order, so that sums round alike each time.
func (t *sessionTally) finish() Sessions {
	left := slices.AppendSeq(make([]openSession, 0, len(t.open)), maps.Values(t.open))
	t.open = nil
	slices.SortFunc(left, func(a, b openSession) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Time, b.Time)) })
	for i := range left {
		t.close(&left[i])
	}
	return t.total
}
