package session

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/api/quote"
)

// An offer is an argument of a tool call, which a sub-agent's prompt may quote.
type offer struct {
	quote.Excerpt
	from *call
	// opens is the first output of its reply: some clients run a tool before the reply ends.
	opens time.Duration
	// takenBy holds the kinds of the agents that quoted it. A check for approval
	// may do so before the sub-agent does.
	takenBy []uint64
}

// An offer is open while its caller waits, up to maxWait, and for afterFollower
// once that has gone on.
const (
	maxWait       = time.Hour
	afterFollower = 30 * time.Second
	maxOffers     = 1 << 15
)

func (o *offer) closes() time.Duration {
	if o.from.followed != 0 {
		return o.from.followed + afterFollower
	}
	return o.from.end + maxWait
}

// offers finds the open offers by a phrase.
type offers struct {
	all      []*offer
	byPhrase map[uint64][]*offer
	// sweepAt is the length of all at which the closed ones are dropped.
	sweepAt int
}

func (s *offers) add(from *call, arguments []quote.Excerpt, opens, now time.Duration) {
	if len(s.all) >= s.sweepAt {
		s.sweep(now)
	}
	for _, e := range arguments {
		if len(e.Phrases) > 0 {
			o := &offer{Excerpt: e, from: from, opens: min(opens, from.end)}
			s.all = append(s.all, o)
			s.index(o)
		}
	}
}

// index goes by the two middle phrases, one of which any half of the text has.
func (s *offers) index(o *offer) {
	n := len(o.Phrases)
	for _, phrase := range slices.Compact([]uint64{o.Phrases[(n-1)/2], o.Phrases[n/2]}) {
		s.byPhrase[phrase] = append(s.byPhrase[phrase], o)
	}
}

func (s *offers) sweep(now time.Duration) {
	s.all = slices.DeleteFunc(s.all, func(o *offer) bool { return o.closes() < now })
	if excess := len(s.all) - maxOffers; excess > 0 {
		slices.SortStableFunc(s.all, func(a, b *offer) int { return cmp.Compare(a.closes(), b.closes()) })
		s.all = slices.Delete(s.all, 0, excess)
	}
	s.byPhrase, s.sweepAt = make(map[uint64][]*offer, len(s.all)), 2*len(s.all)+1024
	for _, o := range s.all {
		s.index(o)
	}
}

// A prompt's texts are searched for a task within promptReach bytes of their ends,
// and compared with another first prompt's within askedReach.
const promptReach, askedReach = 4 << 10, 1 << 10

// findSpawner looks for the tool call that r's prompt quotes.
func (l *Linker) findSpawner(r *request) {
	allowed := r.maySpawn()
	if allowed == nil || len(l.offers.all) == 0 {
		return
	}
	phrases := r.texts.phrases(promptReach)
	opening := sync.OnceValue(func() []uint64 { return r.texts.phrases(askedReach) })
	o := l.offers.take(r, phrases, allowed, func(o *offer) bool { return r.resembles(o, opening()) })
	if o == nil && r.parent == nil && r.ownID == "" {
		o = l.offers.take(r, r.texts.fragments(), allowed, func(o *offer) bool { return o.from.thread.kind == r.kind })
	}
	switch {
	case o == nil:
	case r.parent != nil && r.parent.thread != o.from.thread: // a sub-agent is given more to do
		r.spawner = o.from
	default: // a new one, which may have inherited its parent's history
		r.spawner, r.parent, r.replyTurn = o.from, nil, 0
		r.beginSubAgent()
	}
}

// maySpawn returns the test of the offers that r may take, or nil if there can be none.
func (r *request) maySpawn() func(*offer) bool {
	switch p := r.parent; {
	case r.tries > 0 || r.whole == 0:
		return nil
	case p != nil && p.thread.spawner != nil && !p.calledTool:
		return func(o *offer) bool { return o.from.thread == p.thread.spawner.thread }
	case p != nil && p.followed != 0 && r.ownID == "" && r.previousID == "":
		return func(o *offer) bool { return o.from.thread == p.thread }
	case p != nil || r.previousID != "":
		return nil
	case r.parentAgent != nil:
		return func(o *offer) bool { return o.from.agent == r.parentAgent }
	case len(r.answers) > 0 && r.ownID != "":
		return nil
	case r.session != "":
		return func(o *offer) bool { return o.from.session == r.session }
	case r.ownID != "": // some clients name each agent, and not its parent
		return func(o *offer) bool { return o.from.agent != nil && o.from.thread.kind != r.kind }
	}
	return func(*offer) bool { return true }
}

// resembles reports whether r is more likely another user's first request than a
// sub-agent's: a model often repeats its own task in a tool call.
func (r *request) resembles(o *offer, phrases []uint64) bool {
	const minTask = 16
	t := o.from.thread
	switch {
	case r.parentAgent != nil || r.parent != nil:
		return false
	case t.kind != r.kind: // under an id of its own, it may be for another session's title
		return r.session == "" && r.ownID != "" && o.echoes(phrases)
	case o.Size < minTask && len(phrases) > len(o.Phrases):
		return true
	}
	shared := 0
	for _, phrase := range phrases {
		_, ok := slices.BinarySearch(t.asked, uint32(phrase))
		shared += count(ok)
	}
	return o.echoes(phrases) && 2*shared >= len(t.asked)
}

func asked(phrases []uint64) []uint32 {
	halves := make([]uint32, len(phrases))
	for i, phrase := range phrases {
		halves[i] = uint32(phrase)
	}
	slices.Sort(halves)
	return slices.Compact(halves)
}

// echoes reports whether all that the phrases have of o was in its caller's own first prompt.
func (o *offer) echoes(phrases []uint64) bool {
	return !slices.ContainsFunc(o.Phrases, func(phrase uint64) bool {
		_, quoted := slices.BinarySearch(phrases, phrase)
		_, asked := slices.BinarySearch(o.from.thread.asked, uint32(phrase))
		return quoted && !asked
	})
}

// take returns the likeliest open offer that the phrases quote, or nil. It gives
// up on a phrase after maxAmbiguous offers that were ambiguous, as all are where
// thousands send one task.
func (s *offers) take(r *request, phrases []uint64, allowed, ambiguous func(*offer) bool) *offer {
	const maxAmbiguous = 64
	var best *offer
	var top rank
	var quoted []*offer
	for _, phrase := range phrases {
		twins, passedOver := s.byPhrase[phrase], 0
		for _, o := range slices.Backward(twins[max(0, len(twins)-maxTwins):]) {
			if o.opens > r.start || o.closes() < r.start || !allowed(o) {
				continue
			}
			// One call may start several sub-agents alike, while its caller waits.
			found, ok := o.Found(phrases)
			if !ok || slices.Contains(o.takenBy, r.kind) && (o.from.followed != 0 || found < len(o.Phrases)) {
				continue
			}
			quoted = append(quoted, o)
			next := r.rank(o, found)
			if best != nil && slices.Compare(next[:], top[:]) < 0 {
				continue
			}
			if !ambiguous(o) {
				best, top = o, next
			} else if passedOver++; passedOver == maxAmbiguous {
				break
			}
		}
	}
	for _, o := range quoted {
		if best != nil && o.from == best.from && o.Call == best.Call && !slices.Contains(o.takenBy, r.kind) {
			o.takenBy = append(o.takenBy, r.kind)
		}
	}
	return best
}

// A rank is compared from its first element on. The higher is the likelier.
type rank [8]int64

func (r *request) rank(o *offer, found int) rank {
	// Clients start sub-agents at once, so among equal calls that have just ended
	// the first comes first. An older one has probably been given up.
	const justNow = time.Second
	age := r.start - o.from.end
	order := age
	if age > justNow || age < 0 {
		order = -age.Abs()
	}
	return rank{
		int64(1000 * found / len(o.Phrases)), int64(r.likeness(o.from)), int64(count(!slices.Contains(o.takenBy, r.kind))),
		int64(found), int64(count(age >= 0)), int64(count(o.from.followed == 0)), int64(order), -int64(o.Call),
	}
}

// beginSubAgent gives r a thread of its own, which that of its spawner awaits.
func (r *request) beginSubAgent() {
	r.thread = &thread{kind: r.kind, hasTools: r.hasTools, spawner: r.spawner}
}
