package compare

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/store/unpack"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// These are far above a result file with the texts of 100,000 replies.
const (
	maxFileSize = 1 << 30
	freeValues  = 1 << 21
	maxRuns     = 1000
)

// A result is one object of a result file: one run.
type result struct {
	// numbers holds the keys whose values are numbers.
	numbers map[string]float64

	Version        string         `json:"tokentape_version"`
	Model          string         `json:"model_id"`
	Backend        any            `json:"backend"`
	Normalizer     any            `json:"normalizer"`
	Outcomes       map[string]int `json:"outcomes"`
	Warnings       []string       `json:"warnings"`
	RequestRate    any            `json:"request_rate"`
	MaxConcurrency float64        `json:"max_concurrency"`
	Runs           []savedRun     `json:"runs"`
	GaveUp         struct {
		Count int `json:"count"`
	} `json:"gave_up"`
	LagParts struct {
		Mean *float64 `json:"mean_lateness_ms"`
		P99  *float64 `json:"p99_lateness_ms"`
	} `json:"lag_parts"`

	// These have an entry for each request, with times in seconds and 0 for none.
	InputLens  []int       `json:"input_lens"`
	OutputLens []int       `json:"output_lens"`
	TTFTs      []float64   `json:"ttfts"`
	ITLs       [][]float64 `json:"itls"`
	Errors     []string    `json:"errors"`
	StartTimes []float64   `json:"start_times"`
	Latencies  []float64   `json:"latencies"`
}

type savedRun struct {
	ID       string            `json:"id"`
	Kind     capture.RunKind   `json:"kind"`
	Trace    string            `json:"trace"`
	Settings map[string]string `json:"settings"`
	Shard    *struct {
		Group string `json:"group"`
	} `json:"shard"`
}

// FromFile reads the results that tokentape or vllm bench serve saved: one JSON
// object, several one after another, or an array of them. Each is one run.
func FromFile(ctx context.Context, name, path string) (Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return Source{}, err
	}
	defer file.Close()
	// A pipe may keep a read waiting.
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	results, err := readResultFile(ctx, file)
	if err != nil {
		return Source{}, cmp.Or(context.Cause(ctx), fmt.Errorf("%s: %w", name, err))
	}
	return Source{name: name, results: results, ctx: ctx}, nil
}

var errNotResult = errors.New("this is neither a capture nor a result file, such as --json and --save-result write")

// readText returns the content of a result file, as JSON.
func readText(ctx context.Context, file io.Reader) ([]byte, error) {
	text, err := unpack.Open(ctx, file)
	if err != nil {
		return nil, err
	}
	if bytes.IndexAny(bytes.TrimSpace(text.Head), "{[") != 0 {
		return nil, errNotResult
	}
	var whole unpack.Buffer
	defer whole.Close()
	var counter strictjson.Counter
	for line := 1; ; {
		piece, readErr := text.ReadSlice('\n')
		if whole.Len()+len(piece) > maxFileSize {
			return nil, fmt.Errorf("line %d: a result file may have 1 GiB at most", line)
		}
		counter.Add(piece)
		if err := cmp.Or(counter.CheckDensity(freeValues), whole.Append(piece)); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		switch {
		case readErr == nil:
			line++
		case errors.Is(readErr, io.EOF):
			return whole.Bytes()
		case !errors.Is(readErr, bufio.ErrBufferFull):
			return nil, readErr
		}
	}
}

// replaceWithNull replaces a word that Python writes for a number that JSON lacks.
// It may overwrite data.
func replaceWithNull(data []byte, word string) []byte {
	n := bytes.Count(data, []byte(word))
	if n == 0 {
		return data
	}
	out := data[:0]
	if len(word) < len("null") {
		out = make([]byte, 0, len(data)+n)
	}
	for {
		before, after, found := bytes.Cut(data, []byte(word))
		lead := bytes.TrimRight(before, " \t\r\n")
		isValue := len(lead) > 0 && strings.IndexByte(":,[", lead[len(lead)-1]) >= 0
		if out, data = append(out, before...), after; !found {
			return out
		}
		if isValue {
			out = append(out, "null"...)
		} else {
			out = append(out, word...)
		}
	}
}

func readResultFile(ctx context.Context, file io.Reader) ([]*result, error) {
	data, err := readText(ctx, file)
	if err != nil {
		return nil, err
	}
	for _, word := range []string{"-Infinity", "Infinity", "NaN"} {
		data = replaceWithNull(data, word)
	}
	decoder := json.NewDecoder(unpack.Interruptible(ctx, bytes.NewReader(data)))
	more := func() bool { return len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 }
	if bytes.TrimSpace(data)[0] == '[' {
		_, _ = decoder.Token()
		more = decoder.More
	}
	var results []*result
	for more() {
		begin := len(data) - len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n,"))
		var r *result
		if err = decoder.Decode(new(skipped)); err != nil {
			err = fmt.Errorf("the JSON that starts here is broken: %w", err)
		} else {
			r, err = parseResult(ctx, data[begin:decoder.InputOffset()])
		}
		if err == nil && len(results) == maxRuns {
			err = fmt.Errorf("a result file may have %d runs at most", maxRuns)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:begin], []byte("\n")), err)
		}
		results = append(results, r)
	}
	if len(results) == 0 {
		return nil, errNotResult
	}
	return results, nil
}

// skipped lets a decoder check a value without copying it.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// parseResult takes valid JSON. It decodes "itls", which is most of a large file, a
// request at a time, so that it can be interrupted.
func parseResult(ctx context.Context, object []byte) (*result, error) {
	if object[0] != '{' {
		return nil, errNotResult
	}
	r := &result{numbers: map[string]float64{}}
	var itls gjson.Result
	rest, timed := []byte("{"), false
	for key, v := range gjson.Parse(unsafe.String(&object[0], len(object))).ForEach {
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		timed = timed || key.Str == "duration"
		if key.Str == "itls" && v.IsArray() {
			itls = v
			continue
		}
		rest = append(append(append(append(rest, key.Raw...), ':'), v.Raw...), ',')
		var number json.Number
		// json.Number also takes a number in quotes.
		if v.Type == gjson.JSON || json.Unmarshal([]byte(v.Raw), &number) != nil {
			continue
		}
		if value, err := number.Float64(); err == nil && value >= 0 {
			r.numbers[strings.Clone(key.Str)] = value
		}
	}
	if _, counted := r.numbers["completed"]; !counted || !timed {
		return nil, fmt.Errorf(`no "completed" and "duration": %w`, errNotResult)
	}
	rest[len(rest)-1] = '}'
	if err := json.Unmarshal(rest, r); err != nil {
		return nil, explainType(err, "")
	}
	for _, item := range itls.ForEach {
		var gaps []float64
		if err := cmp.Or(context.Cause(ctx), json.Unmarshal([]byte(item.Raw), &gaps)); err != nil {
			return nil, explainType(err, "itls")
		}
		r.ITLs = append(r.ITLs, gaps)
	}
	count := r.detailed()
	for _, length := range []int{len(r.InputLens), len(r.OutputLens), len(r.ITLs), len(r.Errors), len(r.StartTimes), len(r.Latencies)} {
		if count > 0 && length > 0 && length != count {
			return nil, fmt.Errorf("the per-request arrays differ in length: %d and %d", count, length)
		}
	}
	return r, nil
}

func explainType(err error, field string) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%q holds a JSON %s, which no result file has there", cmp.Or(field, wrong.Field), wrong.Value)
	}
	return err
}

// detailed counts the requests that the result has times of.
func (r *result) detailed() int { return cmp.Or(len(r.TTFTs), len(r.Latencies)) }
