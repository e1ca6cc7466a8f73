package measure

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
)

// MaxGroups is the most groups that a Grouping may have.
const MaxGroups = 63

// A Grouping sorts exchanges into groups by one field, as report --by does.
type Grouping struct {
	Field string
	// Groups are in the order of a report.
	Groups []Group
	// Of returns an index of Groups.
	Of func(*capture.Exchange) int
}

// A Group is the exchanges that have one value of a field, or one of a range.
type Group struct {
	// Value is empty for those that have none.
	Value string
	// Other marks the group that takes the less common values.
	Other bool
	// From and To differ for a range of numbers, which includes From and not To.
	From, To float64
	// Period marks a stretch of time, whose rates are over its own duration. Those of
	// any other group are over the whole summary's, so that they add up.
	Period bool
	// Summary is set in the groups of a Summary. It has no Breakdown and no Runs.
	Summary *Summary
	// Index is set with it, to the group's place in its Grouping.
	Index int
}

func (t *Tally) addToGroup(group int, x *capture.Exchange) {
	if t.groups[group] == nil {
		t.groups[group] = newTally(t.summary.Runs, Options{Goodput: t.options.Goodput}, exactGroupValues)
	}
	t.groups[group].addExchange(x)
}

// fillGroups leaves out the groups that have no exchange in the figures.
func (t *Tally) fillGroups(s *Summary, onlyOther bool) {
	s.By = t.options.By.Field
	for i, tally := range t.groups {
		if tally == nil || tally.summary.Exchanges() == 0 && !onlyOther {
			continue
		}
		group := t.options.By.Groups[i]
		group.Summary, group.Index = tally.Summary(), i
		if !group.Period {
			group.Summary.Duration = s.Duration
		}
		group.Summary.Breakdown, group.Summary.Runs, group.Summary.Sessions = nil, nil, t.sessions.groups[i]
		// What holds for the whole is said once.
		group.Summary.Warnings = slices.Concat(figureWarnings(group.Summary, tally.counts, tally.spans.paced()), group.Summary.Sessions.warnings())
		s.Groups = append(s.Groups, group)
	}
	var w warnings
	w.add(s.Sessions.split > 0 && s.Sessions.split < s.Sessions.Completed,
		"%s %s requests in several groups of --by. The groups' session times leave such sessions out, and may be too low, since long ones are split more often. Read the session times of the whole or, for replicas, replay with --route session.",
		outOf(s.Sessions.split, s.Sessions.Completed, "completed session"), have(s.Sessions.split))
	s.Warnings = append(s.Warnings, w...)
}
