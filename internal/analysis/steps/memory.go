package steps

// memory counts the KV cache's tokens that running sequences hold, and that cannot be
// evicted. A prefix that several share is held once. Finding those takes a comparison
// of each pair, so it is put off until memory would otherwise be full.
type memory[T any] struct {
	size  int
	cache Cache[T]
	// used is an upper bound, and exact once every running sequence has been compared.
	used int
	// taken counts all tokens ever taken. When it reaches reused, the last token of the
	// last preempted sequence is overwritten.
	taken, reused int
}

// memoryUse is a sequence's part in a memory.
type memoryUse[T any] struct {
	// held includes the shared tokens, which an older sequence, the lender, holds too.
	held, shared int
	lender       *Sequence[T]
	compared     bool
	// After a preemption, its own tokens are overwritten while taken passes from
	// lostFrom to lostUntil.
	lostFrom, lostUntil int
}

func (m *memory[T]) take(q *Sequence[T], n int) {
	q.held, m.used, m.taken = q.held+n, m.used+n, m.taken+n
}

func (m *memory[T]) fits(n int, running []*Sequence[T]) bool {
	return m.used+n <= m.size || m.exactUse(running)+n <= m.size
}

func (m *memory[T]) exactUse(running []*Sequence[T]) int {
	for i, q := range running {
		if !q.compared {
			m.compare(q, running[:i])
			m.used -= q.shared
		}
	}
	return m.used
}

// compare finds the longest prefix that q shares with an older sequence. Among equals
// the newest lends it, so that few have to be compared again when one leaves.
func (m *memory[T]) compare(q *Sequence[T], older []*Sequence[T]) {
	q.shared, q.lender, q.compared = 0, nil, true
	for _, other := range older {
		if common := min(m.cache.Common(q.Request, other.Request), q.held, other.held); common >= max(q.shared, 1) {
			q.shared, q.lender = common, other
		}
	}
}

// enter gives q its cached tokens, if there is room for them and n more.
func (m *memory[T]) enter(q *Sequence[T], cached, n int, running []*Sequence[T]) bool {
	q.held, q.shared, q.lender, q.compared = cached, 0, nil, false
	if len(running) > 0 && !m.fits(cached+n, running) {
		if m.used+n > m.size {
			return false
		}
		if m.compare(q, running); m.used+cached-q.shared+n > m.size {
			return false
		}
	}
	m.used += cached - q.shared
	return true
}

// leave frees q's tokens. newer holds the sequences that were admitted after it.
func (m *memory[T]) leave(q *Sequence[T], newer []*Sequence[T]) {
	m.used -= q.held - q.shared
	q.lender = nil
	for _, other := range newer {
		if other.lender == q {
			m.used += other.shared
			other.shared, other.lender, other.compared = 0, nil, false
		}
	}
}

// preempt notes when q's own tokens will be overwritten. Memory is full, so they are
// the next to go, last first, after those of earlier victims.
func (m *memory[T]) preempt(q *Sequence[T]) {
	q.lostFrom = max(m.taken, m.reused)
	q.lostUntil = q.lostFrom + q.held - q.shared
	m.reused = q.lostUntil
}

// hit returns how many of a waiting sequence's first tokens need not be computed.
func (m *memory[T]) hit(q *Sequence[T], running []*Sequence[T]) (tokens int) {
	if q.Preempted > 0 {
		tokens = q.computed - max(min(m.taken, q.lostUntil)-q.lostFrom, 0)
	} else {
		replies := 0
		for _, other := range running {
			replies += max(other.held-other.Input, 0)
		}
		tokens = m.cache.Hit(q.Request, replies)
	}
	// The Cache does not know that a running prompt cannot be evicted. That matters only
	// once the running ones take much of the memory.
	if m.used > m.size/2 {
		for _, other := range running {
			if min(other.held, other.Input, q.Input) > tokens {
				tokens = max(tokens, min(m.cache.Common(q.Request, other.Request), other.held))
			}
		}
	}
	return max(tokens, 0)
}
