package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/render"
)

// A detail is one request's entry in each array of --save-detailed. Its times
// are in seconds.
type detail struct {
	number                       int
	input, output                measure.Number
	ttft, latency, start, queued measure.Number
	itls                         []measure.Number
	text                         *string
	failure                      string
}

// Details returns the arrays of --save-detailed for a run. The
// engine's error messages, which may quote prompts, are in them only if asked for.
func (b *Benchmark) Details(run capture.Run, messages bool) ([]render.Field, error) {
	reader, err := capture.Open(b.Replay.Out)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var details []detail
	var origin time.Time
	for x, err := range reader.Exchanges(capture.Query{Runs: []string{run.ID}, ReplyBodies: !b.Pooling()}) {
		if err != nil {
			return nil, err
		}
		if origin.IsZero() {
			origin = x.Start
		}
		details = append(details, detailOf(x, origin, messages))
	}
	for _, warning := range measure.DamageWarnings(reader.Damage()) {
		b.Notef("Warning: %s", warning) // the summary reads no bodies, and may not have met it
	}
	slices.SortFunc(details, func(a, b detail) int { return cmp.Compare(a.number, b.number) })

	inputs := column("input_lens", details, func(d detail) measure.Number { return d.input })
	failures := column("errors", details, func(d detail) string { return d.failure })
	if b.Pooling() {
		return []render.Field{inputs, failures}, nil
	}
	return []render.Field{
		inputs,
		column("output_lens", details, func(d detail) measure.Number { return d.output }),
		column("ttfts", details, func(d detail) measure.Number { return d.ttft }),
		column("itls", details, func(d detail) []measure.Number { return d.itls }),
		column("generated_texts", details, func(d detail) *string { return d.text }),
		failures,
		column("start_times", details, func(d detail) measure.Number { return d.start }),
		column("queue_times", details, func(d detail) measure.Number { return d.queued }),
		column("latencies", details, func(d detail) measure.Number { return d.latency }),
	}, nil
}

func column[T any](key string, details []detail, of func(detail) T) render.Field {
	values := make([]T, len(details))
	for i, d := range details {
		values[i] = of(d)
	}
	return render.Field{Key: key, Value: values}
}

func detailOf(x *capture.Exchange, origin time.Time, messages bool) detail {
	d := detail{
		number: numberOf(x), input: tokens(x.Usage.Input), itls: []measure.Number{},
		ttft: seconds(measure.TTFT(x)), latency: seconds(measure.E2EL(x)),
		start: seconds(x.Start.Sub(origin), true), queued: seconds(x.Lag.Slot, true),
	}
	for _, gap := range measure.AppendGaps(nil, x) {
		d.itls = append(d.itls, seconds(gap, true))
	}
	if !x.Lost.ReplyBody && content.Readable(x.Reply.Header) {
		d.text = new(content.Answer(x).Text)
	}
	if x.Outcome == capture.OK {
		d.output = tokens(x.Usage.Output)
		return d
	}
	d.failure = string(x.Outcome)
	if x.Outcome == capture.HTTPError {
		d.failure += fmt.Sprintf(" %d", x.Reply.Status)
	}
	d.failure = strings.TrimSpace(d.failure + " " + x.ErrorType)
	if messages && x.ErrorMessage != "" {
		d.failure += ": " + x.ErrorMessage
	}
	return d
}

func seconds(d time.Duration, known bool) measure.Number {
	if !known {
		return measure.Absent
	}
	return measure.Number(d.Seconds())
}

func tokens(c capture.Count) measure.Number {
	if c.Source == "" {
		return measure.Absent
	}
	return measure.Number(c.Tokens)
}
