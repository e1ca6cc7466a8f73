package load

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/timeheap"
)

// A Scaling says how many of a trace's sessions are played. With the zero value
// they are not played as sessions unless the user asks.
type Scaling struct {
	// Scale multiplies the sessions, and Seed decides the copies' times.
	Scale float64
	Seed  uint32
	// Users is how many sessions a replay keeps alive.
	Users int
}

// MaxUsers is the most sessions that a load can keep alive.
const MaxUsers = 1_000_000

const maxScale = 1_000_000

// Check refuses values that no load has.
func (s Scaling) Check() error {
	switch {
	case !(s.Scale >= 0 && s.Scale <= maxScale):
		return errors.New("the scale must be above 0 and at most a million")
	case s.Users < 0 || s.Users > MaxUsers:
		return errors.New("the number of users must be from 1 to a million")
	case s.Scale != 0 && s.Users != 0:
		return errors.New("a scale and a number of users each set the load, so give only one")
	}
	return nil
}

// scaled is the part of a Trace that is about copies.
type scaled struct {
	scaling Scaling
	// originals is nil unless the trace has copies, which source then fills in.
	originals *Trace
	// period, if not 0, is that of the trace that this one was scaled from.
	period time.Duration

	cache *scaleCache
}

// A scaleCache holds what is read from a trace when it is first scaled, for every later scale.
type scaleCache struct {
	mu     sync.Mutex
	table  *sessionTable
	copies *copier
}

// Scaling returns what the trace was scaled by, or is to be played with.
func (t *Trace) Scaling() Scaling { return t.scaling }

// Originals returns the trace without the copies that Scaled added.
func (t *Trace) Originals() *Trace { return cmp.Or(t.originals, t) }

func (t *Trace) sessionTable(ctx context.Context) (*sessionTable, error) {
	t.cache.mu.Lock()
	defer t.cache.mu.Unlock()
	if t.cache.table == nil {
		table, err := newSessionTable(ctx, t)
		if err != nil {
			return nil, err
		}
		t.cache.table = table
	}
	return t.cache.table, nil
}

func (t *Trace) copier(ctx context.Context) (*copier, error) {
	table, err := t.sessionTable(ctx)
	if err != nil {
		return nil, err
	}
	t.cache.mu.Lock()
	defer t.cache.mu.Unlock()
	if t.cache.copies == nil {
		c, err := newCopier(ctx, t, table)
		if err != nil {
			return nil, err
		}
		t.cache.copies = c
	}
	return t.cache.copies, nil
}

// Scaled is trace.Trace.Scaled.
func (t *Trace) Scaled(ctx context.Context, x float64, seed uint32) (*Trace, error) {
	if t.originals != nil {
		t, x = t.originals, x*t.scaling.Scale
	}
	scaling := Scaling{Scale: cmp.Or(x, -1), Seed: seed}
	if err := scaling.Check(); err != nil {
		return nil, err
	}
	if (x-1)*float64(t.length) > maxRepeats {
		return nil, fmt.Errorf("a scale of %g makes more than 100 million copies of requests; take a part of the source with --busiest or --num-prompts", x)
	}
	table, err := t.sessionTable(ctx)
	if err != nil {
		return nil, err
	}
	plan := newScalePlan(t, table, x, seed)
	var s *Trace
	if x <= 1 {
		s, err = New(ctx, Transform(t.Requests(), func() func(*Request) bool {
			return func(r *Request) bool { return plan.plays(table.places[r.Session]) > 0 }
		}), t.warnings)
	} else {
		s, err = plan.withCopies(ctx, x)
	}
	if err != nil {
		return nil, err
	}
	s.scaling, s.period = scaling, max(t.Period(), s.span)
	s.added, s.sources, s.repeats, s.count = t.added, t.sources, t.repeats, t.count
	return s, nil
}

// A scalePlan says how often and when each session of a trace is played. What it
// draws must stay the same, since a trace file holds only the scale and the seed.
type scalePlan struct {
	*sessionTable
	trace *Trace
	seed  uint64
	// Every session is played whole times, and those in extra once more.
	whole int
	extra []bool
	// reach is the most that a copy is shifted by.
	reach time.Duration
}

func newScalePlan(t *Trace, table *sessionTable, x float64, seed uint32) *scalePlan {
	count, covered := len(table.sessions), t.span-t.start
	p := &scalePlan{sessionTable: table, trace: t, seed: uint64(seed), whole: int(x), extra: make([]bool, count)}
	// Far enough that the copies do not come as a burst, and near enough that a peak
	// stays one.
	p.reach = min(covered, max(min(covered/10, 5*time.Minute), 2*covered/time.Duration(count)))
	order := make([]int, count)
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(p.draw(a, 0), p.draw(b, 0)) })
	for _, i := range order[:max(int(math.Round((x-float64(p.whole))*float64(count))), 1-p.whole)] {
		p.extra[i] = true
	}
	return p
}

func (p *scalePlan) draw(session, n int) uint64 {
	return prefix.Chain(prefix.Chain(prefix.Chain(0, p.seed), uint64(session)), uint64(n))
}

// plays counts a session's original and its copies.
func (p *scalePlan) plays(session int) int {
	if p.extra[session] {
		return p.whole + 1
	}
	return p.whole
}

// shift returns how much later copy n of a session is than the original.
func (p *scalePlan) shift(session, n int) time.Duration {
	s, covered := p.sessions[session], p.trace.span-p.trace.start
	length := s.end - s.start
	// A copy stays within the span. If its session fills that, it may go over by one
	// of its own gaps, or all its copies would send at the same moments.
	room := max(covered-length, min(length/time.Duration(max(s.requests-1, 1)), covered/10))
	if n == 0 || room == 0 {
		return 0
	}
	original := s.start - p.trace.start
	start := original - p.reach + time.Duration(p.draw(session, n)%uint64(2*p.reach+1))
	// Reflection at both ends keeps the rate there what it is elsewhere.
	start = start.Abs() % (2 * room)
	return min(start, 2*room-start) - original
}

func (p *scalePlan) withCopies(ctx context.Context, x float64) (*Trace, error) {
	t := p.trace
	c, err := t.copier(ctx)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %v %d", t.fingerprint, len(p.sessions), x, p.seed))
	s := *t
	s.source, s.originals, s.spool, s.length = p.requests(c), t, nil, 0
	s.fingerprint, s.warnings = hex.EncodeToString(sum[:8]), slices.Concat(t.warnings, c.warnings)
	for i, session := range p.sessions {
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		s.length += session.requests * p.plays(i)
		for n := range p.plays(i) {
			s.span = max(s.span, session.end+p.shift(i, n))
		}
	}
	return &s, nil
}

// A play is the original or a copy of a session.
type play struct {
	n     int
	shift time.Duration
}

// requests holds only the originals within reach of the one that is due, and
// makes each copy as its time comes.
func (p *scalePlan) requests(c *copier) Requests {
	type openSession struct {
		// plays is in order of time.
		plays  []play
		unread int
	}
	type waiting struct {
		original *Request
		plays    []play
	}
	return func(yield func(*Request, error) bool) {
		var held timeheap.Heap[waiting]
		yieldUntil := func(limit time.Duration) bool {
			for len(held) > 0 && held[0].At <= limit {
				next := held.Next()
				original, plays := next.Value.original, next.Value.plays
				if len(plays) > 1 {
					held.Add(original.At+plays[1].shift, next.Rank, waiting{original, plays[1:]})
				}
				r := c.copyOf(original, plays[0].n)
				if r.At = next.At; !yield(r, nil) {
					return false
				}
			}
			return true
		}
		open, rank := map[int]*openSession{}, 0
		for r, err := range p.trace.Requests() {
			if err != nil {
				yield(nil, err)
				return
			}
			i := p.places[r.Session]
			if open[i] == nil {
				open[i] = &openSession{p.playsOf(i), p.sessions[i].requests}
			}
			s := open[i]
			if s.unread--; s.unread == 0 {
				delete(open, i)
			}
			held.Add(r.At+s.plays[0].shift, rank, waiting{r, s.plays})
			if rank++; !yieldUntil(r.At - p.reach) {
				return
			}
		}
		yieldUntil(math.MaxInt64)
	}
}

func (p *scalePlan) playsOf(session int) []play {
	plays := make([]play, p.plays(session))
	for n := range plays {
		plays[n] = play{n, p.shift(session, n)}
	}
	slices.SortStableFunc(plays, func(a, b play) int { return cmp.Compare(a.shift, b.shift) })
	return plays
}
