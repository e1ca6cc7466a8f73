package compare

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

// A Source is what one side of a comparison is read from.
type Source struct {
	name string
	// A capture has these two, and a result file has results.
	runs      []capture.Run
	exchanges iter.Seq2[*capture.Exchange, error]
	results   []*result
	// only, if set, tells the exchanges that the other side has too.
	only func(*capture.Exchange) bool
	// ctx ends the reading of results.
	ctx context.Context
	// damage and found may be nil.
	damage func() []capture.Damage
	found  iter.Seq2[measure.Found, error]
	// bodies is nil if the answers cannot be read.
	bodies Bodies
	// sessionWarnings is set with found.
	sessionWarnings func(unknown int) []string
}

// FromCapture makes a source of exchanges that can be read more than once, in
// order of start.
func FromCapture(name string, runs []capture.Run, exchanges iter.Seq2[*capture.Exchange, error]) Source {
	return Source{name: name, runs: runs, exchanges: exchanges}
}

// WithDamage adds to the side's warnings what damage returns once the exchanges
// have been read.
func (s Source) WithDamage(damage func() []capture.Damage) Source {
	s.damage = damage
	return s
}

// WithSessions gives the exchanges again with their sessions found, for the one
// reading that needs those. warnings is told how many have none.
func (s Source) WithSessions(found iter.Seq2[measure.Found, error], warnings func(unknown int) []string) Source {
	s.found, s.sessionWarnings = found, warnings
	return s
}

func (s Source) withSessions(yield func(measure.Found, error) bool) {
	if s.found != nil {
		s.found(yield)
		return
	}
	for x, err := range s.exchanges {
		if !yield(measure.Found{Exchange: x, Evidence: session.Stored}, err) {
			return
		}
	}
}

// result returns a copy, so that a Comparison does not keep every request alive.
func (s Source) result(side Side) *Side {
	if s.damage != nil {
		side.Warnings = append(measure.DamageWarnings(s.damage()), side.Warnings...)
	}
	if s.found != nil {
		side.Warnings = slices.Concat(side.Warnings, s.sessionWarnings(side.Summary.Sessions.Unknown))
	}
	return &side
}

func (s Source) has(kind capture.RunKind) bool {
	return slices.ContainsFunc(s.runs, func(run capture.Run) bool { return run.Kind == kind })
}

// A repeat is one run of the load, with all its shards, being read.
type repeat struct {
	tally       *measure.Tally
	count       int
	first, last time.Time

	failed, gaveUp badCount
	sessions       []measure.Session
}

func newRepeat(runs []capture.Run, o measure.Options) *repeat {
	r := &repeat{}
	o.Completed = func(s measure.Session) { r.sessions = append(r.sessions, s) }
	r.tally = measure.NewTally(runs, o)
	return r
}

func (r *repeat) add(found measure.Found) {
	x := found.Exchange
	if r.count == 0 || x.Due.Before(r.first) {
		r.first = x.Due
	}
	if x.Due.After(r.last) {
		r.last = x.Due
	}
	r.count++
	r.tally.AddFound(found)
	r.failed.add(measure.Failed(x))
	r.gaveUp.add(gaveUp(x))
}

// repeatName puts all of production in one repeat: its pods and restarts are parts
// of one load, not repeats of it. So are the runs that followed it.
func repeatName(run capture.Run) string {
	if run.Kind == capture.ProxyRun || followed(run) {
		return ""
	}
	return measure.Repeat(run)
}

// read measures a source. With onlyKnown it keeps the requests that index already has.
func (s Source) read(index *requestIndex, goodput measure.Limits, onlyKnown bool) (*input, error) {
	if s.results != nil {
		return s.readResults(index)
	}
	side := &input{Side: Side{Name: s.name}, observations: observations{requests: make([]request, 0, len(index.ends))}}
	repeatOf, repeats := map[string]*repeat{}, map[string]*repeat{}
	for _, run := range s.runs {
		name := repeatName(run)
		if repeats[name] == nil {
			side.lostShards = side.lostShards || s.lacksShards(run)
			// A replay waits while the proxy was down, and a proxy records while its follower is.
			repeats[name] = newRepeat(s.runs, measure.Options{Goodput: goodput, Unbroken: onlyKnown || s.only != nil})
		}
		repeatOf[run.ID] = repeats[name]
	}
	var pooled *measure.Tally
	if len(repeats) > 1 {
		pooled = measure.NewTally(s.runs, measure.Options{Goodput: goodput})
	}
	selected := func(x *capture.Exchange) bool {
		return repeatOf[x.Run] != nil && (!onlyKnown || index.has(x)) && (s.only == nil || s.only(x))
	}
	onlyInference := hasInference(s.where(selected))
	counts := func(x *capture.Exchange) bool { return x.Dialect != "" || !onlyInference }
	kept := func(x *capture.Exchange) bool { return counts(x) && selected(x) }
	side.Exchanges, side.kept = s.where(kept), kept
	for found, err := range s.withSessions {
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", s.name, err)
		}
		x := found.Exchange
		r := repeatOf[x.Run]
		switch {
		case !counts(x):
			side.notInference++
		case !selected(x):
			side.leftOut++
		default:
			r.add(found)
			side.addRequest(index, x, r.first)
			if pooled != nil {
				pooled.AddFound(found)
			}
			continue
		}
		if r != nil {
			r.tally.Skip(found)
		}
		if pooled != nil {
			pooled.Skip(found)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(repeats)) {
		if r := repeats[name]; r.count > 0 {
			if side.Runs == 0 {
				side.first, side.firstCount = s.where(func(x *capture.Exchange) bool { return repeatOf[x.Run] == r && kept(x) }), r.count
			}
			side.addRepeat(r)
		}
	}
	if side.Runs == 0 {
		return nil, fmt.Errorf("%s holds no exchange to compare; give the folder of proxy --capture or replay --out, once it has some", s.name)
	}
	if pooled != nil {
		side.Summary = pooled.Summary()
	}
	side.describe(slices.DeleteFunc(slices.Clone(s.runs), func(run capture.Run) bool { return repeatOf[run.ID].count == 0 }))
	return side, nil
}

// hasInference leaves an error to the full reading that follows.
func hasInference(exchanges iter.Seq2[*capture.Exchange, error]) bool {
	for x, err := range exchanges {
		if err != nil || x.Dialect != "" {
			return err == nil
		}
	}
	return false
}

func (s Source) lacksShards(run capture.Run) bool {
	if run.Shard == nil {
		return false
	}
	missing, dead := measure.LostShards(*run.Shard, s.runs, capture.Query{})
	return len(missing)+len(dead) > 0
}

func (s Source) where(keep func(*capture.Exchange) bool) iter.Seq2[*capture.Exchange, error] {
	return query.Filter(s.exchanges, keep)
}
