package render

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

// TailSection says where the tail's time went. It is empty if that is not known.
func TailSection(t *why.Tail) Section {
	if t == nil || t.Explained == 0 {
		return Section{}
	}
	s, m := Section{Title: "Where the tail's time went", Rows: [][]string{{"part", "mean_ms", "share"}}}, t.Mean
	rest := t.E2EL
	add := func(name string, ms measure.Number) {
		if ms.Known() {
			s.Rows = append(s.Rows, []string{name, Decimal(ms, 1), Decimal(100*ms/t.E2EL, 0) + "%"})
			rest -= ms
		}
	}
	add("queue", m.Queue)
	add("prefill", m.Prefill)
	add("decode", m.Decode)
	add("stalled", m.Stalled)
	if rest > t.E2EL/100 {
		add("not known", rest)
	}
	note := fmt.Sprintf("The tail is the %s slowest of %s requests, which took %s or more.",
		humanize.Comma(int64(t.Requests)), humanize.Comma(int64(t.Of)), shortMilliseconds(measure.Milliseconds(t.From)))
	if t.Explained < t.Requests {
		note += fmt.Sprintf(" The means are of %d of them.", t.Explained)
	}
	s.Notes = []string{note + " Source: " + whySource(m) + "."}
	if len(m.StalledBy) > 0 {
		s.Notes = append(s.Notes, "Stalled most by "+strings.Join(m.StalledBy, ", ")+".")
	}
	switch {
	case m.Reason == "":
	case m.Stalled.Known():
		s.Notes = append(s.Notes, "Some are left out: "+m.Reason+".")
	default:
		s.Notes = append(s.Notes, "Stalls are not told from decode: "+m.Reason+".")
	}
	return s
}

func tailObject(t *why.Tail) Object {
	return Object{
		{"requests", t.Requests},
		{"from_e2el_ms", measure.Milliseconds(t.From)},
		{"explained", t.Explained},
		{"e2el_ms", t.E2EL},
		{"why", WhyObject(t.Mean)},
	}
}
