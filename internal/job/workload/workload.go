// Package workload describes the load that a trace puts on an engine.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/version"
	"github.com/tokentape/tokentape/replay/trace"
)

// A Description holds the figures of a trace.
type Description struct {
	trace *trace.Trace
	// gaps are those between requests, and before the first if it waits.
	gaps          measure.Distribution
	input, output counts
	// turns has the number of requests of each conversation.
	turns counts
	// sessions has the number of requests of each session.
	sessions         counts
	subAgents, joins int
	followUps        int
	hangUps          int
	audio            time.Duration
	cachedShare      measure.Number
}

// counts is a distribution of whole numbers. It holds each as that many
// milliseconds, which is the unit of a Distribution's statistics.
type counts struct {
	measure.Distribution
	total, estimates int
}

func (c *counts) add(n int) {
	c.Add(time.Duration(n) * time.Millisecond)
	c.total += n
}

func (c *counts) addTokens(count capture.Count) {
	if count.Source == capture.Estimated {
		c.estimates++
	}
	if count.Source != "" {
		c.add(count.Tokens)
	}
}

func (c *counts) sum() measure.Number {
	if c.Count() == 0 {
		return measure.Absent
	}
	return measure.Number(c.total)
}

// Describe reads the trace once.
func Describe(ctx context.Context, t *trace.Trace) (*Description, error) {
	d := &Description{trace: t}
	type conversation struct{ turns, awaited int }
	open := map[string]conversation{}
	var previous time.Duration
	isFirst := true
	for r, err := range (*load.Trace)(t).Requests() {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		if !isFirst || r.At > 0 {
			d.gaps.Add(r.At - previous)
		}
		previous, isFirst = r.At, false
		d.input.addTokens(r.Input)
		d.output.addTokens(r.Output)
		d.audio += r.Audio
		if r.HangUp > 0 {
			d.hangUps++
		}
		if r.Place == 0 {
			d.sessions.add(r.SessionLen)
		}
		if r.SpawnedBy != "" {
			d.subAgents++
		}
		d.joins += len(r.Joins)

		c := open[r.Conversation]
		c.turns, c.awaited = c.turns+1, c.awaited+r.Followers
		if r.Parent != "" {
			c.awaited--
			d.followUps++
		}
		if c.awaited > 0 {
			open[r.Conversation] = c
		} else {
			delete(open, r.Conversation)
			d.turns.add(c.turns)
		}
	}
	share, err := t.CachedShare(ctx)
	d.cachedShare = measure.Number(share)
	return d, err
}

// rate is in requests a second. It is absent if all come at once.
func (d *Description) rate() measure.Number {
	return measure.Ratio(float64(d.gaps.Count()), d.trace.Span().Seconds())
}

// burstiness is the shape of the gamma distribution that has the mean and the
// variance of the gaps, so it means what --burstiness does. It is absent where
// the gaps do not vary.
func (d *Description) burstiness() measure.Number {
	// Times are rounded to the microsecond, so even constant gaps vary by that.
	if d.gaps.Std() <= measure.Milliseconds(time.Microsecond) {
		return measure.Absent
	}
	ratio := d.gaps.Mean() / d.gaps.Std()
	return ratio * ratio
}

// Object returns the figures under their JSON keys.
func (d *Description) Object() render.Object {
	var sources []render.Object
	for _, s := range d.trace.Sources() {
		sources = append(sources, render.Object{{Key: "name", Value: s.Name}, {Key: "kind", Value: s.Kind}, {Key: "skipped", Value: s.Skipped}})
	}
	var o render.Object
	o.Set("tokentape_version", version.Number)
	o.Set("sources", sources)
	o.Set("fingerprint", d.trace.Fingerprint())
	o.Set("requests", d.trace.Len())
	o.Set("repeats", d.trace.Repeats())
	o.Set("hang_ups", d.hangUps)
	o.Set("span", d.trace.Span().Seconds())
	o.Set("request_rate", d.rate())
	o.Set("burstiness", d.burstiness())
	o.Set("total_input_tokens", d.input.sum())
	d.input.setStatistics(&o, "input_tokens")
	o.Set("estimated_inputs", d.input.estimates)
	o.Set("total_output_tokens", d.output.sum())
	d.output.setStatistics(&o, "output_tokens")
	o.Set("estimated_outputs", d.output.estimates)
	o.Set("conversations", d.turns.Count())
	d.turns.setStatistics(&o, "turns")
	o.Set("sessions", d.sessions.Count())
	d.sessions.setStatistics(&o, "session_requests")
	o.Set("sub_agents", d.subAgents)
	o.Set("joins", d.joins)
	if x := d.trace.Scale(); x != 0 {
		o.Set("scale", x)
	}
	if n := d.trace.Users(); n != 0 {
		o.Set("users", n)
	}
	o.Set("cached_share", d.cachedShare)
	if d.audio > 0 {
		o.Set("audio_seconds", d.audio.Seconds())
	}
	o.Set("warnings", d.warnings())
	return o
}

var statisticNames = []string{"mean", "median", "p90", "p99", "max"}

func (c *counts) statistics() []measure.Number {
	return []measure.Number{c.Mean(), c.Median(), c.Percentile(90), c.Percentile(99), c.Max()}
}

func (c *counts) setStatistics(o *render.Object, name string) {
	for i, value := range c.statistics() {
		o.Set(statisticNames[i]+"_"+name, value)
	}
}

func (c *counts) row(label string) []string {
	row := []string{label, render.Decimal(c.sum(), 0)}
	for _, value := range c.statistics() {
		row = append(row, strings.TrimSuffix(render.Decimal(value, 1), ".0"))
	}
	return row
}

// Table writes the figures for a person.
func (d *Description) Table(w io.Writer) error {
	rows := [][]string{{"Requests:", strconv.Itoa(d.trace.Len())}}
	add := func(label, value string) { rows = append(rows, []string{label + ":", value}) }
	if n := d.trace.Repeats(); n > 0 {
		add("  repeats", strconv.Itoa(n))
	}
	if d.hangUps > 0 {
		add("  that hang up", strconv.Itoa(d.hangUps))
	}
	if d.followUps > 0 {
		add("  follow-up turns", strconv.Itoa(d.followUps))
		add("Conversations", strconv.Itoa(d.turns.Count()))
	}
	if d.sessions.Count() < d.trace.Len() || d.trace.Scale() != 0 || d.trace.Users() != 0 {
		add("Sessions", strconv.Itoa(d.sessions.Count()))
	}
	if d.subAgents+d.joins > 0 {
		add("  sub-agents", strconv.Itoa(d.subAgents))
		add("  results waited for", strconv.Itoa(d.joins))
	}
	if x := d.trace.Scale(); x != 0 {
		add("Scale", strconv.FormatFloat(x, 'g', 6, 64))
	}
	if n := d.trace.Users(); n != 0 {
		add("Users", strconv.Itoa(n))
	}
	if span := d.trace.Span(); span == 0 {
		add("Span", "0s (all at once)")
	} else {
		add("Span", max(span.Round(time.Millisecond), time.Millisecond).String())
		add("Rate (req/s)", render.Decimal(d.rate(), 3))
		add("Burstiness (Poisson is 1, less is burstier)", render.Decimal(d.burstiness(), 3))
	}
	if d.audio > 0 {
		add("Audio (s)", render.Decimal(measure.Number(d.audio.Seconds()), 2))
	}
	add("Prompt tokens an unbounded cache hits (%)", render.Decimal(100*d.cachedShare, 1))
	add("Fingerprint", d.trace.Fingerprint())

	lengths := [][]string{
		append([]string{"", "total"}, statisticNames...),
		d.input.row("Input tokens"), d.output.row("Output tokens"), d.turns.row("Turns"),
	}
	if d.sessions.Count() != d.turns.Count() {
		lengths = append(lengths, d.sessions.row("Requests a session"))
	}
	text := render.Columns(rows) + "\n" + render.Columns(lengths)
	for i, warning := range d.warnings() {
		if i == 0 {
			text += "\nWarnings:\n"
		}
		text += "- " + render.PlainWarning(warning) + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

func (d *Description) warnings() []string {
	warnings := append([]string{}, d.trace.Warnings()...)
	if d.input.estimates+d.output.estimates > 0 {
		warnings = append(warnings, fmt.Sprintf("Of the lengths, %s and %s are estimates; --tokenizer counts text, though not images or recorded replies.",
			english.Plural(d.input.estimates, "input", ""), english.Plural(d.output.estimates, "output", "")))
	}
	for _, side := range []struct {
		name string
		*counts
	}{{"input", &d.input}, {"output", &d.output}} {
		if missing := d.trace.Len() - side.Count(); missing > 0 && side.Count() > 0 {
			warnings = append(warnings, fmt.Sprintf("The %s length is unknown for %d of the requests, and its figures leave those out.", side.name, missing))
		}
	}
	return warnings
}
