// Package workload describes the load that a trace puts on an engine.
package workload

import (
	"cmp"
	"context"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/replay/trace"
)

// A Description holds the figures of a trace.
type Description struct {
	trace *trace.Trace
	// gaps are those between requests, and before the first if it waits.
	gaps          measure.Distribution
	input, output counts
	// turns has the number of requests of each conversation.
	turns       counts
	followUps   int
	hangUps     int
	audio       time.Duration
	cachedShare measure.Number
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
	for r, err := range t.Requests() {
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
