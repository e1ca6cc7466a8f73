package render

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

// namedPrompts caps the ids on a line. JSON has more.
const namedPrompts = 2

// Why words a Split on one line: "queue 1690 ms, prefill 24.0 ms, decode 310 ms". It is
// empty if nothing is known.
func Why(s why.Split) string {
	if s.Source == "" {
		return ""
	}
	var parts []string
	add := func(name string, ms measure.Number) {
		if ms.Known() {
			parts = append(parts, name+" "+shortMilliseconds(ms))
		}
	}
	add("queue", s.Queue)
	if !s.Queue.Known() {
		add("model load", s.Load)
	} else if s.Load > 0 {
		parts[0] += " (model load " + shortMilliseconds(s.Load) + ")"
	}
	add("prefill", s.Prefill)
	add("decode", s.Decode)
	add("stalled", s.Stalled)
	words := strings.Join(parts, ", ")
	if named := min(len(s.StalledBy), namedPrompts); named > 0 {
		words += " by " + Plain(strings.Join(s.StalledBy[:named], ", "), messageLength)
		if len(s.StalledBy) > named {
			words += " and others"
		}
	}
	return words
}

// whySource says what a Split rests on.
func whySource(s why.Split) string {
	if s.Source == why.FromEngine && s.Stalled.Known() {
		return "engine, with inferred stalls"
	}
	return s.Source
}

// WhyNotes say what the splits of a table rest on, and why any are missing.
func WhyNotes(splits []why.Split) (notes []string) {
	if slices.ContainsFunc(splits, func(s why.Split) bool { return s.Source == why.Inferred }) {
		notes = append(notes, "Where the engine reported no times, the split is inferred from the chunks of all streams.")
	} else if slices.ContainsFunc(splits, func(s why.Split) bool { return s.Stalled.Known() }) {
		notes = append(notes, "Stalls are inferred from the chunks of all streams. The other times are the engine's.")
	}
	// Reasons hold figures, so a long table could have one for each row.
	const most = 3
	for _, s := range splits {
		note := "Where stalls are not told from decode: " + s.Reason + "."
		if s.Source == "" {
			note = "Where the time is not split: the engine reported no times, and " + s.Reason + "."
		}
		if s.Reason != "" && len(notes) < most && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}

func shortMilliseconds(ms measure.Number) string {
	if ms >= 100 {
		return Decimal(ms, 0) + " ms"
	}
	return Decimal(ms, 1) + " ms"
}

// WhyObject is a Split as JSON. It always has the same keys, with null for what cannot be told.
func WhyObject(s why.Split) Object {
	reason := s.Reason
	if s.Source == "" {
		s = why.Unknown()
	}
	return Object{
		{"source", OrNull(s.Source)},
		{"queue_ms", s.Queue},
		{"load_ms", s.Load},
		{"prefill_ms", s.Prefill},
		{"decode_ms", s.Decode},
		{"stalled_ms", s.Stalled},
		{"stalled_by", s.StalledBy},
		{"reason", OrNull(reason)},
	}
}
