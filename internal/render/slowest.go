package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

// slowestFields are the figures in every table of the slowest requests.
var slowestFields = []string{"input_tokens", "output_tokens", "ttft_ms", "tpot_ms", "e2el_ms"}

// spokenFields take their place where every request asked for speech.
var spokenFields = []string{"input_tokens", "e2el_ms", "ttfs_ms", "underrun_ms", "generated_seconds"}

// slowestSection is the table of report --slowest.
func slowestSection(s *why.Slowest) Section {
	if s == nil || len(s.Requests) == 0 {
		return Section{}
	}
	by, names := PlainName(s.By.Name), slowestFields
	title := "Slowest requests, by "
	if s.By.CountsWordErrors() {
		title, names = "Worst clips, by ", []string{"e2el_ms", "wer"}
	} else if !slices.ContainsFunc(s.Requests, func(r why.Request) bool { return !measure.AsksForSpeech(r.Exchange) }) {
		names = spokenFields
	}
	if !s.By.CountsWordErrors() && !slices.Contains(names, s.By.Name) {
		names = append(slices.Clip(names), s.By.Name)
	}
	rows := make([][]string, 1+len(s.Requests))
	// A column in which every cell would be empty is left out.
	column := func(heading string, cell func(why.Request) string) {
		if !slices.ContainsFunc(s.Requests, func(r why.Request) bool { return cell(r) != "" }) {
			return
		}
		rows[0] = append(rows[0], PlainName(heading))
		for i, r := range s.Requests {
			rows[i+1] = append(rows[i+1], cell(r))
		}
	}
	column("id", func(r why.Request) string { return Plain(r.ID(), messageLength) })
	column("clip", func(r why.Request) string { return Plain(clipName(r.Exchange), messageLength) })
	column("start", func(r why.Request) string { return r.Start.Local().Format(time.RFC3339) })
	column("outcome", func(r why.Request) string { return outcomeCell(r.Exchange) })
	for _, name := range names {
		field := query.FieldNamed(name)
		column(name, func(r why.Request) string { return numberCell(field, r.Exchange) })
	}
	column("word errors", func(r why.Request) string { return wordErrorWords(r.Exchange) })
	column("labels", func(r why.Request) string { return labelsCell(r.Labels) })
	column("why", func(r why.Request) string { return Why(r.Why) })

	section := Section{Title: title + by, Rows: rows}
	if s.Unranked > 0 {
		note := fmt.Sprintf("%d requests have no %s and rank last; the longest of them lasted", s.Unranked, by)
		if s.Unranked == 1 {
			note = fmt.Sprintf("1 request has no %s and ranks last; it lasted", by)
		}
		section.Notes = append(section.Notes, note+" "+shortMilliseconds(measure.Milliseconds(s.LongestUnranked))+".")
	}
	splits := make([]why.Split, len(s.Requests))
	for i, r := range s.Requests {
		splits[i] = r.Why
	}
	section.Notes = append(section.Notes, WhyNotes(splits)...)
	return section
}

// outcomeCell says how long a request lasted if it has no E2EL to say so.
func outcomeCell(x *capture.Exchange) string {
	if x.Outcome == capture.OK {
		return string(x.Outcome)
	}
	return PlainName(string(x.Outcome)) + " after " + shortMilliseconds(measure.Milliseconds(measure.End(x)))
}

func numberCell(field query.Field, x *capture.Exchange) string {
	switch value, ok := field.Number(x); {
	case !ok:
		return absent
	case field.Name == "wer":
		return Decimal(measure.Number(value), 3)
	case field.Name == "generated_seconds":
		return Decimal(measure.Number(value), 2)
	case field.Type() == query.DecimalType:
		return Decimal(measure.Number(value), 1)
	default:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
}

func labelsCell(labels []capture.Label) string {
	pairs := make([]string, len(labels))
	for i, l := range labels {
		pairs[i] = l.Name + "=" + l.Value
	}
	return PlainName(strings.Join(pairs, " "))
}

func slowObject(r why.Request) Object {
	return append(exchangeObject(r.Exchange), Field{"lasted_ms", measure.Milliseconds(measure.End(r.Exchange))}, Field{"why", WhyObject(r.Why)})
}
