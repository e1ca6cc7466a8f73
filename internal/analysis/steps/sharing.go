package steps

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Source is the traffic of one run for one model at one upstream.
type Source struct{ Run, Model, Upstream string }

// SourceOf returns the source of an exchange.
func SourceOf(x *capture.Exchange) Source { return Source{x.Run, x.Model, x.Upstream} }

// Served reports whether an engine's scheduler had the request.
func Served(x *capture.Exchange) bool {
	return x.Dialect != "" && x.Outcome != capture.HTTPError && x.Outcome != capture.Unreachable
}

// Sharing finds the sources that one engine served at once, by their common steps. Names
// cannot tell: two proxies may be sidecars or front one engine, and two models may be
// adapters of one engine or lie behind a gateway. Shards of a run share by definition.
type Sharing struct {
	// groups names each shard's group, by its run.
	groups map[string]string
	// numbers index joined, which holds another source of the same engine, or the source itself.
	numbers map[Source]int
	joined  []int
	// open has the stream that ends last, for each source that has one.
	open     []openStream
	evidence map[[2]int]agreement
}

type openStream struct {
	Source
	number     int
	start, end time.Time
	events     []capture.Event
}

// An agreement sums, over pairs of streams, the share of frames that came together.
type agreement struct{ pairs, sum float64 }

const (
	// Frames are together within nearFrame of a step, as twice that share are by chance.
	nearFrame = 0.15
	// enoughPairs of streams settle that two sources have no steps in common.
	enoughPairs = 200
	// A pair of streams is judged on fewestFrames to mostFrames.
	fewestFrames, mostFrames = 4, 16
)

// NewSharing is for the exchanges of these runs.
func NewSharing(runs []capture.Run) *Sharing {
	s := &Sharing{groups: map[string]string{}, numbers: map[Source]int{}, evidence: map[[2]int]agreement{}}
	for _, run := range runs {
		if run.Shard != nil {
			s.groups[run.ID] = run.Shard.Group
		}
	}
	return s
}

// Add takes the next exchange in order of Start. It keeps its events while it lasts.
func (s *Sharing) Add(x *capture.Exchange) {
	events := x.Reply.Events
	if _, paced := measure.TPOT(x); !paced || !Served(x) || len(events) < fewestFrames {
		return
	}
	stream := openStream{SourceOf(x), s.number(SourceOf(x)), x.Start, x.Start.Add(events[len(events)-1].At), events}
	s.open = slices.DeleteFunc(s.open, func(o openStream) bool { return o.end.Before(x.Start) })
	for _, other := range s.open {
		if other.Upstream == stream.Upstream && s.root(other.number) != s.root(stream.number) {
			s.compare(stream, other)
		}
	}
	if i := slices.IndexFunc(s.open, func(o openStream) bool { return o.number == stream.number }); i < 0 {
		s.open = append(s.open, stream)
	} else if stream.end.After(s.open[i].end) {
		s.open[i] = stream
	}
}

func (s *Sharing) compare(a, b openStream) {
	pair := [2]int{min(a.number, b.number), max(a.number, b.number)}
	e := s.evidence[pair]
	if e.pairs >= enoughPairs {
		return
	}
	var frames, together float64
	for _, event := range a.events[:min(len(a.events), mostFrames)] {
		at := a.start.Sub(b.start) + event.At
		next := sort.Search(len(b.events), func(i int) bool { return b.events[i].At > at })
		if next == 0 || next == len(b.events) {
			continue
		}
		since, until := at-b.events[next-1].At, b.events[next].At-at
		if frames++; float64(min(since, until)) <= nearFrame*float64(since+until) {
			together++
		}
	}
	if frames < fewestFrames {
		return
	}
	e.pairs, e.sum = e.pairs+1, e.sum+together/frames
	s.evidence[pair] = e
	// Two engines may keep time for the length of a stream, so a few pairs must agree far better.
	if e.sum/e.pairs > 2*nearFrame+max(0.25, 1.7/math.Sqrt(e.pairs)) {
		s.joined[s.root(a.number)] = s.root(b.number)
	}
}

// Engine returns a number that is the same for the sources that shared an engine.
func (s *Sharing) Engine(source Source) int { return s.root(s.number(source)) }

func (s *Sharing) number(source Source) int {
	source.Run = cmp.Or(s.groups[source.Run], source.Run)
	n, known := s.numbers[source]
	if !known {
		n = len(s.joined)
		s.numbers[source], s.joined = n, append(s.joined, n)
	}
	return n
}

func (s *Sharing) root(n int) int {
	for s.joined[n] != n {
		n = s.joined[n]
	}
	return n
}
