package compare

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// HasSessions reports whether the side is a capture with a session of several requests.
func (s *Side) HasSessions() bool { return s.Summary != nil && s.Summary.Sessions.Linked > 0 }

func (s *input) carriesReplies() bool { return s.settings.Sessions || s.settings.Conversations }

// followsLinks reports whether the side has turns, and they waited for the replies before them.
func (s *input) followsLinks() bool { return s.HasSessions() && (s.production || s.carriesReplies()) }

// sessionSides are the sessions that the session figures are made of.
type sessionSides struct{ base, new *input }

// pairSessions keeps only the sessions that every run of both sides completed, in
// one order, if that is most of them. A slower engine completes fewer of the long
// ones in a given time, which would otherwise flatter it.
func (c *Comparison) pairSessions(base, new *input) *sessionSides {
	note := func(format string, args ...any) { c.Notes = append(c.Notes, fmt.Sprintf(format, args...)) }
	for _, side := range []*input{base, new} {
		if side.HasSessions() && !side.followsLinks() {
			c.Concerns = append(c.Concerns, &Concern{
				Kind: "open_loop", Remedy: "Replay with --sessions.",
				Text:   fmt.Sprintf("The turns of %s left at their recorded times, so its session times are the trace's and not the engine's.", side.Name),
				effect: func(f figure, _ estimate) effect { return effect{voids: f.ofSessions()} },
			})
		}
	}
	sides, runs := &sessionSides{base, new}, slices.Concat(base.sessions, new.sessions)
	for _, run := range runs {
		slices.SortStableFunc(run, func(a, b measure.Session) int { return cmp.Compare(a.Start, b.Start) })
	}
	if base.sessions == nil || new.sessions == nil {
		return sides
	}
	places, seen, fewest, most := map[uint64]int{}, make([]int, len(runs[0])), len(runs[0]), 0
	for place, s := range runs[0] {
		places[s.Name] = place
	}
	for _, run := range runs {
		fewest, most = min(fewest, len(run)), max(most, len(run))
		for _, s := range run {
			if place, ok := places[s.Name]; ok {
				seen[place]++
			}
		}
	}
	paired := len(slices.DeleteFunc(slices.Clone(seen), func(n int) bool { return n < len(runs) }))
	if paired == 0 || 2*paired < fewest {
		if fewest > 0 {
			note("The sides have too few completed sessions in common to pair them, so each side's session figures are of its own.")
		}
		return sides
	}
	if c.PairedSessions = paired; paired < most {
		note("The session figures are of the %s that every run completed, of up to %d in a run.", english.Plural(paired, "session", ""), most)
	}
	for _, side := range []*input{base, new} {
		for i, run := range side.sessions {
			side.sessions[i] = slices.DeleteFunc(run, func(s measure.Session) bool {
				place, ok := places[s.Name]
				return !ok || seen[place] < len(runs)
			})
			slices.SortFunc(side.sessions[i], func(a, b measure.Session) int { return places[a.Name] - places[b.Name] })
		}
	}
	return sides
}

func (s *sessionSides) estimate(f figure) estimate {
	// Both sides must be cut alike for their blocks to be set against each other.
	fewest := 0
	if s.base.sessions != nil && s.new.sessions != nil {
		fewest = min(len(s.base.sessions[0]), len(s.new.sessions[0]))
	}
	return estimateValues(f, s.base.sessionValues(f), s.new.sessionValues(f), s.base.sessionBlocks(f, fewest), s.new.sessionBlocks(f, fewest))
}

func (s *input) sessionValues(f figure) (values []float64) {
	if s.sessions == nil {
		return s.runValues(f)
	}
	for _, run := range s.sessions {
		if len(run) > 0 {
			values = append(values, float64(f.ofValues(distributionOf(run, f))))
		}
	}
	return values
}

func distributionOf(sessions []measure.Session, f figure) *measure.Distribution {
	d := &measure.Distribution{Exact: len(sessions)}
	for _, s := range sessions {
		d.Add(s.Latency(f.latency))
	}
	return d
}

// sessionBlocks cuts the first run into blocks of whole sessions, as finely as
// the side with the fewest allows.
func (s *input) sessionBlocks(f figure, fewest int) *blocks {
	cut := func(count int) (parts []block) {
		for i, run := 0, s.sessions[0]; i < count && count <= fewest; i++ {
			part := run[i*len(run)/count : (i+1)*len(run)/count]
			parts = append(parts, block{latencies: []blockLatency{{f.latency, distributionOf(part, f)}}})
		}
		return parts
	}
	if fewest < coarseBlocks {
		return nil
	}
	return &blocks{coarse: cut(coarseBlocks), fine: cut(fineBlocks)}
}

// sessionLoadConcern compares the flags that set the load of a replay by sessions.
func sessionLoadConcern(base, new *input) *Concern {
	none := func(figure) bool { return false }
	a, b := base.settings, new.settings
	switch scaleA, scaleB := cmp.Or(a.Scale, 1), cmp.Or(b.Scale, 1); {
	case (a.Users == 0) != (b.Users == 0):
		return &Concern{Kind: "load", Text: "Only one side was replayed with --users.", Remedy: "Use the same --users on both sides."}
	case differs(float64(a.Users), float64(b.Users), loadTolerance):
		return &Concern{
			Kind: "load", Remedy: "Use the same --users on both sides.", effect: workEffect(float64(b.Users)/float64(a.Users), none),
			Text: fmt.Sprintf("The load differs: --users %d against %d.", a.Users, b.Users),
		}
	case differs(scaleA, scaleB, loadTolerance):
		return &Concern{
			Kind: "load", Remedy: "Use the same --scale on both sides.", effect: workEffect(scaleB/scaleA, none),
			Text: fmt.Sprintf("The load differs: --scale %g against %g.", scaleA, scaleB),
		}
	}
	return nil
}
