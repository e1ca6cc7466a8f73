package steps

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/route"
	"github.com/tokentape/tokentape/internal/timeheap"
)

// A Request is one request of a load to simulate.
type Request struct {
	Session string
	// At is when it is sent. With Options.Sessions, one that has Links is sent Think
	// after the last of them has ended instead.
	At, Think time.Duration
	// Links are the indexes, in the load, of earlier requests.
	Links []int32
	// HangUp, if positive, is how long its client stays. With an Output of 0 the reply
	// then goes on for that long.
	HangUp time.Duration
	// Output is summed over the Choices, of which 0 means 1.
	Input, Output, Choices int
	// Prompt is the zero value if it is unknown. The cache then holds Cached tokens of it.
	Prompt prefix.Prompt
	Cached int
}

// Options say how a load is sent. The zero value is one engine and an open loop.
type Options struct {
	Replicas int
	// Route is one of package route's rules.
	Route    string
	Sessions bool
	// Start is the time from which each Request.At counts. Zero is SimulatedStart.
	Start time.Time
	// NoITL keeps only the first and last frame of each reply, which is far quicker to
	// make and to measure. TTFT, TPOT and E2EL stay the same.
	NoITL bool
	// Reached, if set, is filled with how far the load went, once all is yielded.
	Reached *Seen
}

// SimulatedStart is when a simulation begins by default.
var SimulatedStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Simulate sends a load, which is in order of At, to engines of one profile on a
// virtual clock. It yields an exchange for each request in order of Start, as a replay
// would record it but without bodies. Its Number is the request's index in the load.
func Simulate(ctx context.Context, load []Request, p Profile, o Options) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		s, err := newSimulation(load, p, o)
		if err != nil {
			yield(nil, err)
			return
		}
		for n := 0; s.advance(); n++ {
			if n%1024 == 0 && ctx.Err() != nil {
				yield(nil, context.Cause(ctx))
				return
			}
			for first := s.sent.Front(); first != nil && first.Value.(*flight).outcome != ""; first = s.sent.Front() {
				if !yield(s.exchange(s.sent.Remove(first).(*flight)), nil) {
					return
				}
			}
		}
		if o.Reached != nil {
			*o.Reached = s.reached
			o.Reached.Busy = float64(s.busy) / float64(len(s.replicas)) / float64(max(s.lastEnd-s.firstStart, 1))
		}
	}
}

type simulation struct {
	Options
	load     []Request
	profile  Profile
	replicas []replica
	router   *route.Router
	inFlight []int

	now    time.Duration
	events timeheap.Heap[event]
	// scheduled counts the events, to keep those of one time in order.
	scheduled int
	// next is the first request of the load that may still be sent at its At.
	next int
	// sent holds the flights that have not been yielded, in order of start.
	sent list.List

	// With Sessions, followers lists the requests that wait for each, and openLinks
	// counts what each still waits for.
	followers  [][]int32
	openLinks  []int32
	sessionLen map[string]int

	reached                   Seen
	busy, firstStart, lastEnd time.Duration
}

type replica struct {
	*Scheduler[*flight]
	name     string
	stepping bool
	last     *stepEnd
}

// eventKind is also the order of events at one time.
type eventKind uint8

const (
	endStep eventKind = iota
	hangUp
	send
	arrive
	beginStep
)

type event struct {
	kind eventKind
	// index is of the replica for a step, and of the request for send.
	index  int
	flight *flight
}

func newSimulation(load []Request, p Profile, o Options) (*simulation, error) {
	if err := route.Check(cmp.Or(o.Route, route.RoundRobin)); err != nil {
		return nil, err
	}
	if o.Start.IsZero() {
		o.Start = SimulatedStart
	}
	s := &simulation{Options: o, load: load, profile: p, router: route.New(o.Route), sessionLen: map[string]int{}}
	s.replicas, s.inFlight = make([]replica, max(o.Replicas, 1)), make([]int, max(o.Replicas, 1))
	for i := range s.replicas {
		s.replicas[i] = replica{Scheduler: NewScheduler(p, &promptCache{prefix.LRU{Size: p.CacheTokens.Value}}), last: &stepEnd{}}
		if len(s.replicas) > 1 {
			s.replicas[i].name = "replica-" + strconv.Itoa(i+1)
		}
	}
	if o.Sessions {
		s.followers, s.openLinks = make([][]int32, len(load)), make([]int32, len(load))
	}
	for i := range load {
		r := &load[i]
		if i > 0 && r.At < load[i-1].At {
			return nil, fmt.Errorf("request %d is due at %v, before the one ahead of it at %v", i, r.At, load[i-1].At)
		}
		if r.Session != "" {
			s.sessionLen[r.Session]++
		}
		for _, link := range r.Links {
			if link < 0 || int(link) >= i {
				return nil, fmt.Errorf("request %d waits for one that does not come before it", i)
			}
			if o.Sessions {
				s.followers[link] = append(s.followers[link], int32(i))
				s.openLinks[i]++
			}
		}
	}
	s.scheduleNextSend()
	return s, nil
}

func (s *simulation) schedule(at time.Duration, e event) {
	s.scheduled++
	s.events.Add(at, int(e.kind)*(math.MaxInt/8)+s.scheduled, e)
}

func (s *simulation) waitsForLinks(i int) bool { return s.Sessions && len(s.load[i].Links) > 0 }

// scheduleNextSend keeps one request that goes by its At among the events.
func (s *simulation) scheduleNextSend() {
	for s.next < len(s.load) && s.waitsForLinks(s.next) {
		s.next++
	}
	if s.next < len(s.load) {
		s.schedule(s.load[s.next].At, event{kind: send, index: s.next})
		s.next++
	}
}

// advance handles the next event, and reports whether there was one.
func (s *simulation) advance() bool {
	if len(s.events) == 0 {
		return false
	}
	next := s.events.Next()
	s.now = next.At
	switch e := next.Value; e.kind {
	case send:
		s.send(e.index)
	case arrive:
		s.arrive(e.flight)
	case beginStep:
		s.beginStep(e.index)
	case endStep:
		s.endStep(e.index)
	case hangUp:
		s.hangUp(e.flight)
	}
	return true
}

func (s *simulation) send(i int) {
	r := &s.load[i]
	f := &flight{Request: r, index: i, start: s.now, replica: s.router.Pick(r.Session, s.inFlight)}
	choices := max(r.Choices, 1)
	f.sequence = Sequence[*flight]{Request: f, Input: r.Input, Output: (r.Output + choices - 1) / choices, Choices: choices}
	s.inFlight[f.replica]++
	s.sent.PushBack(f)
	if s.reached.Requests++; s.reached.Requests == 1 {
		s.firstStart = s.now
	}
	s.reached.Input = max(s.reached.Input, r.Input)
	s.schedule(s.now+s.profile.Costs.Delay(r.Input), event{kind: arrive, flight: f})
	if r.HangUp > 0 {
		f.sequence.Output = cmp.Or(f.sequence.Output, math.MaxInt32)
		s.schedule(s.now+r.HangUp, event{kind: hangUp, flight: f})
	}
	if !s.waitsForLinks(i) {
		s.scheduleNextSend()
	}
}

func (s *simulation) arrive(f *flight) {
	if f.outcome != "" {
		return
	}
	r := &s.replicas[f.replica]
	r.Add(&f.sequence)
	if f.arrived = true; !r.stepping {
		r.stepping = true
		s.schedule(s.now, event{kind: beginStep, index: f.replica})
	}
}

func (s *simulation) beginStep(i int) {
	r := &s.replicas[i]
	var b Batch
	if b, r.stepping = r.Begin(); !r.stepping {
		return
	}
	// A step of no length would stop the clock.
	took := max(s.profile.Costs.Time(b), time.Microsecond)
	s.schedule(s.now+took, event{kind: endStep, index: i})
	s.busy += took
	most := &s.reached
	most.Streams, most.Context, most.Prompt = max(most.Streams, b.Streams), max(most.Context, b.Context), max(most.Prompt, b.Prompt)
	most.Steps++
}

func (s *simulation) endStep(i int) {
	r := &s.replicas[i]
	before, step := r.last, &stepEnd{at: s.now}
	before.next, r.last, s.lastEnd = step, step, s.now
	for _, q := range r.End() {
		f := q.Request
		switch {
		case f.latest.last == before:
			f.latest.last = step
		case f.latest.last != nil:
			f.earlier, f.latest = append(f.earlier, f.latest), stretch{step, step}
		case q.Produced > 0:
			f.latest = stretch{step, step}
		}
		if q.Done() {
			s.end(f, capture.OK)
		}
	}
	if len(s.events) > 0 && s.events[0].At == s.now {
		s.schedule(s.now, event{kind: beginStep, index: i}) // what arrives now is in time
	} else {
		s.beginStep(i)
	}
}

func (s *simulation) hangUp(f *flight) {
	if f.outcome != "" {
		return
	}
	if f.arrived {
		s.replicas[f.replica].Remove(&f.sequence)
	}
	s.end(f, capture.Cancelled)
}

func (s *simulation) end(f *flight, outcome capture.Outcome) {
	f.outcome, f.end = outcome, s.now
	s.inFlight[f.replica]--
	if !s.Sessions {
		return
	}
	for _, i := range s.followers[f.index] {
		if s.openLinks[i]--; s.openLinks[i] == 0 {
			s.schedule(s.now+s.load[i].Think, event{kind: send, index: int(i)})
		}
	}
}
