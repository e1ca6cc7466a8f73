package bench

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/render"
)

const dateLayout = "20060102-150405"

// Result returns the object of vLLM's result file: the settings, then figures.
func (b *Benchmark) Result(f ResultFile, run capture.Run, figures render.Object) render.Object {
	var object render.Object
	object.Set("date", run.Ended.Local().Format(dateLayout))
	object.Set("endpoint_type", f.Backend)
	object.Set("backend", f.Backend)
	object.Set("label", render.OrNull(f.Label))
	object.Set("model_id", b.Model)
	object.Set("tokenizer_id", render.OrNull(b.Tokenizer))
	object.Set("num_prompts", b.NumPrompts)
	for _, pair := range f.Metadata {
		key, value, _ := strings.Cut(pair, "=")
		object.Set(strings.TrimSpace(key), strings.TrimSpace(value))
	}
	object.Set("request_rate", floatOrInf(b.RequestRate()))
	object.Set("burstiness", floatOrInf(b.Arrivals.Burstiness))
	object.Set("max_concurrency", render.OrNull(b.Replay.MaxConcurrency))
	if a := b.Arrivals; a.Ramp != "" {
		object.Set("ramp_up_strategy", a.Ramp)
		object.Set("ramp_up_start_rps", a.Rate)
		object.Set("ramp_up_end_rps", a.EndRate)
		figures = slices.Clone(figures)
		figures.InsertAfter("max_concurrent_requests", render.Field{Key: "rps_change_events", Value: b.rateChanges(run)})
	}
	for _, field := range figures {
		object.Set(field.Key, field.Value)
		if field.Key == "max_concurrent_requests" {
			object.Set("rtfx", nil) // vLLM has it here in every run; with audio, the value follows
		}
	}
	return object
}

// RequestRate is --request-rate, which a ramp leaves infinite.
func (o *Options) RequestRate() float64 {
	if o.Arrivals.Ramp != "" {
		return math.Inf(1)
	}
	return o.Arrivals.Rate
}

type rateChange struct {
	RPS       int    `json:"rps"`
	Timestamp string `json:"timestamp"`
}

// rateChanges says when a ramp reached each whole rate.
func (b *Benchmark) rateChanges(run capture.Run) []rateChange {
	var changes []rateChange
	reached := int(b.Arrivals.Rate) - 1
	reach := func(rate float64, at time.Duration) {
		for ; reached < int(rate); reached++ {
			changes = append(changes, rateChange{reached + 1, run.Began.Add(at).Local().Format("2006-01-02T15:04:05.000000")})
		}
	}
	reach(b.Arrivals.Rate, 0)
	number := 0
	for r, err := range b.Trace.Requests() {
		if err != nil || run.Began.Add(r.At).After(run.Ended) {
			break
		}
		reach(b.Arrivals.RateOf(number, b.Trace.Len()), r.At)
		number++
	}
	return changes
}

// pythonFloat writes a rate as Python does: 10.0, 0.5 or inf.
func pythonFloat(x float64) string {
	if math.IsInf(x, 1) {
		return "inf"
	}
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func floatOrInf(x float64) json.RawMessage {
	if math.IsInf(x, 1) {
		return []byte(`"inf"`)
	}
	return []byte(pythonFloat(x))
}
