package steps

import (
	"cmp"
	"container/list"
	"math"
	"slices"
)

// A Cache is an engine's prefix cache. T stands for a request.
type Cache[T any] interface {
	// Hit returns how many of the request's first tokens are cached, while replies
	// that have not been added take so many tokens of the room.
	Hit(request T, replies int) int
	// Add stores the first tokens of the request's prompt.
	Add(request T, tokens int)
	// AddLast is the last Add for a request. Its tokens may reach into the reply.
	AddLast(request T, tokens int)
	// Common returns how many first tokens two prompts have in common.
	Common(a, b T) int
}

// A Sequence is a request as a Scheduler sees it.
type Sequence[T any] struct {
	Request T
	// Output is the length of each of the Choices, of which 0 means 1.
	Input, Output, Choices int

	// The scheduler sets the rest. Cached is the part of Input that the cache held, and
	// Produced the tokens that each choice has so far.
	Cached, Produced int
	// Preempted counts the times that it lost its memory to an older sequence.
	Preempted int

	state sequenceState
	// place is its element of the queue, while it waits.
	place *list.Element
	// computed counts the tokens of the prompt and of one choice that are in memory.
	computed int
	// gain is how many tokens it gets at the end of this step, and credit the part of a
	// token that speculative decoding has earned it beyond those.
	gain   int
	credit float64
	memoryUse[T]
}

type sequenceState uint8

const (
	stateWaiting sequenceState = iota
	statePrefilling
	stateDecoding
	stateEnded
)

// Done reports whether the sequence has all its tokens, or was removed.
func (q *Sequence[T]) Done() bool { return q.state == stateEnded }

// A Scheduler fills an engine's steps as vLLM's does. Running sequences take the
// token budget first, oldest first, and waiting ones get the rest in order while there
// are slots and memory. A long prompt is cut to fit. When memory runs out, the newest
// running sequence goes back to the head of the queue.
//
// It has no clock: the caller lets the batch's time pass between Begin and End.
type Scheduler[T any] struct {
	slots, budget  int
	tokensPerFrame float64
	cache          Cache[T]
	memory         memory[T]

	// running is in order of admission, and queue holds the waiting sequences.
	running []*Sequence[T]
	queue   list.List
	// slotsUsed counts the running choices.
	slotsUsed int
	// preemptions counts all that there have been.
	preemptions int
	// blocked says that the first in the queue found no memory, and that nothing but
	// decoding has happened since. It spares each step the search for cached tokens.
	blocked bool
	// served holds the sequences that get output at the end of this step.
	served []*Sequence[T]
}

// NewScheduler returns an idle scheduler.
func NewScheduler[T any](p Profile, cache Cache[T]) *Scheduler[T] {
	return &Scheduler[T]{
		slots: p.Slots.orNone(), budget: p.BatchTokens.orNone(), tokensPerFrame: max(p.TokensPerFrame, 1),
		cache: cache, memory: memory[T]{size: p.CacheTokens.orNone(), cache: cache},
	}
}

func (l Limit) orNone() int { return cmp.Or(l.Value, math.MaxInt) }

// Add puts a new sequence at the end of the queue.
func (s *Scheduler[T]) Add(q *Sequence[T]) {
	q.Input, q.Choices = max(q.Input, 1), max(q.Choices, 1)
	q.place = s.queue.PushBack(q)
}

// Remove ends a sequence that was added and whose client has left. A step that has
// begun takes no less time for it.
func (s *Scheduler[T]) Remove(q *Sequence[T]) {
	switch q.state {
	case stateWaiting:
		s.queue.Remove(q.place)
	case statePrefilling, stateDecoding:
		s.release(q)
		s.cache.AddLast(q.Request, q.computed)
	}
	q.state, s.blocked = stateEnded, false
}

// Counts returns how many sequences run and wait, and how often one was preempted.
func (s *Scheduler[T]) Counts() (running, waiting, preemptions int) {
	return len(s.running), s.queue.Len(), s.preemptions
}

// MemoryUsed returns the tokens that running sequences hold, shared ones counted once.
func (s *Scheduler[T]) MemoryUsed() int { return s.memory.exactUse(s.running) }

// Begin starts a step and returns its work, or false if there is no work.
func (s *Scheduler[T]) Begin() (Batch, bool) {
	var b Batch
	s.served = s.served[:0]
	budget, before := s.budget, len(s.running)
	for i := 0; i < len(s.running) && budget > 0; i++ {
		if q := s.running[i]; q.state == stateDecoding {
			budget -= s.decode(q, &b)
		} else if n := min(q.Input+q.Produced-q.computed, budget); s.makeRoom(q, n) {
			s.prefill(q, n, &b)
			budget -= n
		}
	}
	// A step that had to preempt admits nobody.
	for admitting := len(s.running) == before; admitting && budget > 0; {
		n := s.admit(budget, &b)
		budget, admitting = budget-n, n > 0
	}
	return b, b.Streams+b.Prompt > 0
}

// End ends the step. It returns the sequences that gained output or are now done, in
// a slice that is valid until Begin.
func (s *Scheduler[T]) End() []*Sequence[T] {
	served := s.served[:0]
	for _, q := range s.served {
		if q.Done() {
			continue // removed during the step
		}
		if q.Produced += q.gain; q.Produced >= q.Output {
			s.Remove(q)
		}
		served = append(served, q)
	}
	return served
}

// decode returns how much of the budget it took.
func (s *Scheduler[T]) decode(q *Sequence[T], b *Batch) int {
	credit := q.credit + s.tokensPerFrame
	gain := min(int(credit), q.Output-q.Produced)
	// The first test spares nearly every token a call.
	if n := gain * q.Choices; s.memory.used+n > s.memory.size && !s.makeRoom(q, n) {
		return 0
	}
	s.memory.take(q, gain*q.Choices)
	q.computed, q.gain, q.credit = q.computed+gain, gain, credit-float64(gain)
	b.Streams += q.Choices
	b.Context += q.Choices * (q.Input + q.Produced)
	s.served = append(s.served, q)
	return gain * q.Choices
}

// prefill computes n more tokens of the prompt or, after a preemption, of the reply so far.
func (s *Scheduler[T]) prefill(q *Sequence[T], n int, b *Batch) {
	s.blocked = false
	s.memory.take(q, n)
	b.AddPrompt(q.computed, n)
	q.computed += n
	// Tokens are cached as they are scheduled, so a prompt later in this step hits them.
	s.cache.Add(q.Request, min(q.computed, q.Input))
	if q.computed == q.Input+q.Produced {
		q.state, q.gain = stateDecoding, min(1, q.Output)
		s.served = append(s.served, q)
	}
}

// admit starts the first waiting sequence if it can, and returns how much of the
// budget that took. Only its first chunk has to fit in memory.
func (s *Scheduler[T]) admit(budget int, b *Batch) int {
	if s.queue.Len() == 0 || s.blocked {
		return 0
	}
	q := s.queue.Front().Value.(*Sequence[T])
	// Whatever the limits, a sequence can run alone.
	if len(s.running) > 0 && (s.slotsUsed+q.Choices > s.slots || !s.memory.fits(1, s.running)) {
		return 0
	}
	// The last token is always computed, since it gives the next one.
	length := q.Input + q.Produced
	hit := min(s.memory.hit(q, s.running), length-1)
	n := min(length-hit, budget)
	if !s.memory.enter(q, hit, n, s.running) {
		s.blocked = b.Prompt == 0
		return 0
	}
	if q.Preempted == 0 {
		q.Cached = hit
	}
	q.state, q.computed = statePrefilling, hit
	s.running, s.slotsUsed = append(s.running, q), s.slotsUsed+q.Choices
	s.queue.Remove(q.place)
	s.prefill(q, n, b)
	return n
}

// makeRoom preempts the newest sequences until q can take n more tokens. It reports
// false if q itself was preempted.
func (s *Scheduler[T]) makeRoom(q *Sequence[T], n int) bool {
	for len(s.running) > 1 && !s.memory.fits(n, s.running) {
		newest := s.running[len(s.running)-1]
		s.memory.preempt(newest)
		s.release(newest)
		s.preemptions, s.blocked = s.preemptions+1, false
		newest.state, newest.place = stateWaiting, s.queue.PushFront(newest)
		if newest.Preempted++; newest == q {
			return false
		}
	}
	return true
}

// release frees a running sequence's slots and memory.
func (s *Scheduler[T]) release(q *Sequence[T]) {
	i := slices.Index(s.running, q)
	s.running, s.slotsUsed = slices.Delete(s.running, i, i+1), s.slotsUsed-q.Choices
	s.memory.leave(q, s.running[i:])
}
