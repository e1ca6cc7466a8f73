package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/render"
)

const dateLayout = "20060102-150405"

// A ResultFile is what --save-result and its companions ask for.
type ResultFile struct {
	Dir, Name string
	// Append adds a line to the file.
	Append bool
	// Backend is the name as the user spelled it: "vllm" or "openai".
	Backend, Label string
	// Metadata holds pairs written as KEY=VALUE.
	Metadata []string
}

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

// heading returns the lines that vLLM prints before it sends.
func (b *Benchmark) heading() string {
	a, process, limit := b.Arrivals, "Gamma distribution", "None"
	traffic := "Traffic request rate: " + pythonFloat(a.Rate)
	if a.Ramp != "" {
		traffic = fmt.Sprintf("Traffic ramp-up strategy: %s, from %.0f to %.0f RPS", a.Ramp, a.Rate, a.EndRate)
	}
	if a.Burstiness == 1 {
		process = "Poisson process"
	}
	if b.Replay.MaxConcurrency > 0 {
		limit = strconv.Itoa(b.Replay.MaxConcurrency)
	}
	return fmt.Sprintf("%s\nBurstiness factor: %s (%s)\nMaximum request concurrency: %s\n", traffic, pythonFloat(a.Burstiness), process, limit)
}

func (b *Benchmark) resultPath(f ResultFile, run capture.Run) string {
	name := f.Name
	if name == "" {
		pace := pythonFloat(b.Arrivals.Rate) + "qps"
		if a := b.Arrivals; a.Ramp != "" {
			pace = fmt.Sprintf("ramp-up-%s-%.0fqps-%.0fqps", a.Ramp, a.Rate, a.EndRate)
		}
		if b.Replay.MaxConcurrency > 0 {
			pace += "-concurrency" + strconv.Itoa(b.Replay.MaxConcurrency)
		}
		model := path.Base(filepath.ToSlash(b.Model))
		name = fmt.Sprintf("%s-%s-%s-%s.json", cmp.Or(f.Label, f.Backend), pace, model, run.Ended.Local().Format(dateLayout))
	}
	return f.inDir(name)
}

// inDir joins as Python does: an absolute name ignores the folder.
func (f ResultFile) inDir(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.Dir, name)
}

// Prepare makes the file's folder and tries it, before a long run is spent.
func (f ResultFile) Prepare() error {
	name := f.inDir(cmp.Or(f.Name, f.Label+"-.json"))
	if info, err := os.Stat(name); err == nil {
		if info.IsDir() {
			return fmt.Errorf("the result file %s is a folder", name)
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return fmt.Errorf("making the folder for the result: %w", err)
	}
	probe, err := os.CreateTemp(filepath.Dir(name), ".tokentape-")
	if err != nil {
		return fmt.Errorf("trying the folder for the result: %w", err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Save writes a result on one line, and returns the file's path.
func (b *Benchmark) Save(f ResultFile, run capture.Run, result render.Object) (string, error) {
	line, err := result.MarshalJSON()
	if err != nil {
		return "", err
	}
	name, mode := b.resultPath(f, run), os.O_TRUNC
	if f.Append {
		mode = os.O_APPEND
		if info, err := os.Stat(name); err == nil && info.Size() > 0 {
			line = append([]byte("\n"), line...)
		}
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err == nil {
		_, err = file.Write(line)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return "", fmt.Errorf("saving the result: %w", err)
	}
	return name, nil
}
