package measure

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
)

// MaxParts is the most parts that a Grouping may have.
const MaxParts = 63

// A Grouping sorts exchanges into parts by one field, as report --by does.
type Grouping struct {
	Field string
	// Parts are in the order of a report.
	Parts []Part
	// Of returns an index of Parts.
	Of func(*capture.Exchange) int
}

// A Part is the exchanges that have one value of a field, or one of a range.
type Part struct {
	// Value is empty for those that have none.
	Value string
	// Other marks the part that takes the less common values.
	Other bool
	// From and To differ for a range of numbers, which includes From and not To.
	From, To float64
	// Period marks a stretch of time, whose rates are over its own duration. Those of
	// any other part are over the whole summary's, so that they add up.
	Period bool
	// Summary is set in the parts of a Summary. It has no Groups and no Runs.
	Summary *Summary
	// Index is set with it, to the part's place in its Grouping.
	Index int
}

func (t *Tally) addToPart(part int, x *capture.Exchange) {
	if t.parts[part] == nil {
		t.parts[part] = newTally(t.summary.Runs, Options{Goodput: t.options.Goodput}, exactGroupValues)
	}
	t.parts[part].addExchange(x)
}

// fillParts leaves out the parts that have no exchange in the figures.
func (t *Tally) fillParts(s *Summary, onlyOther bool) {
	s.By = t.options.By.Field
	for i, tally := range t.parts {
		if tally == nil || tally.summary.Exchanges() == 0 && !onlyOther {
			continue
		}
		part := t.options.By.Parts[i]
		part.Summary, part.Index = tally.Summary(), i
		if !part.Period {
			part.Summary.Duration = s.Duration
		}
		part.Summary.Groups, part.Summary.Runs, part.Summary.Sessions = nil, nil, t.sessions.parts[i]
		// What holds for the whole is said once.
		part.Summary.Warnings = slices.Concat(figureWarnings(part.Summary, tally.counts, tally.spans.paced()), part.Summary.Sessions.warnings())
		s.Parts = append(s.Parts, part)
	}
	var w warnings
	w.add(s.Sessions.split > 0 && s.Sessions.split < s.Sessions.Completed,
		"%d of %d completed sessions have requests in several groups of --by. They are in no group's session time, which may so be too low: long sessions are split more often.",
		s.Sessions.split, s.Sessions.Completed)
	s.Warnings = append(s.Warnings, w...)
}
