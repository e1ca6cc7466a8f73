package render

import (
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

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
	if len(s.StalledBy) > 0 {
		words += " by " + Plain(strings.Join(s.StalledBy, ", "), messageLength)
	}
	return words
}

func shortMilliseconds(ms measure.Number) string {
	if ms >= 100 {
		return Decimal(ms, 0) + " ms"
	}
	return Decimal(ms, 1) + " ms"
}

// WhyObject is a Split as JSON. It always has the same keys, with null for what cannot be told.
func WhyObject(s why.Split) Object {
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
	}
}
