package compare

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tokentape/tokentape/capture"
)

// maxFileSize is far above a result file with the texts of 100,000 replies.
const maxFileSize = 1 << 30

// A result is one object of a result file: one run.
type result struct {
	// numbers holds the keys whose values are numbers.
	numbers map[string]float64

	Version        string         `json:"tokentape_version"`
	Model          string         `json:"model_id"`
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
func FromFile(name, path string) (Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return Source{}, err
	}
	defer file.Close()
	results, err := readResultFile(file)
	if err != nil {
		return Source{}, fmt.Errorf("%s: %w", name, err)
	}
	return Source{name: name, results: results}, nil
}

var errNotResult = errors.New("this is neither a capture nor a result file, such as --json and --save-result write")

// pythonNumber matches what Python writes for a number that JSON has no word for.
var pythonNumber = regexp.MustCompile(`([:,\[]\s*)(?:-?Infinity|NaN)\b`)

func readResultFile(file io.Reader) ([]*result, error) {
	text := bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if head, _ := text.Peek(512); bytes.IndexAny(bytes.TrimSpace(head), "{[") != 0 {
		return nil, errNotResult
	}
	data, err := io.ReadAll(io.LimitReader(text, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, errors.New("a result file may have 1 GiB at most")
	}
	if bytes.Contains(data, []byte("Infinity")) || bytes.Contains(data, []byte("NaN")) {
		data = pythonNumber.ReplaceAll(data, []byte("${1}null"))
	}

	decoder := json.NewDecoder(bytes.NewReader(data))
	more := func() bool { return len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 }
	if bytes.TrimSpace(data)[0] == '[' {
		_, _ = decoder.Token()
		more = decoder.More
	}
	var results []*result
	for more() {
		begin := len(data) - len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n,"))
		var object json.RawMessage
		var r *result
		if err = decoder.Decode(&object); err != nil {
			err = fmt.Errorf("the JSON that starts here is broken: %w", err)
		} else {
			r, err = parseResult(object)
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

func parseResult(object []byte) (*result, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return nil, errNotResult
	}
	r := &result{numbers: map[string]float64{}}
	for key, raw := range fields {
		var number json.Number
		// json.Number also takes a number in quotes.
		if json.Unmarshal(raw, &number) != nil {
			continue
		}
		if value, err := number.Float64(); err == nil && value >= 0 {
			r.numbers[key] = value
		}
	}
	if _, counted := r.numbers["completed"]; !counted || fields["duration"] == nil {
		return nil, fmt.Errorf(`no "completed" and "duration": %w`, errNotResult)
	}
	if err := json.Unmarshal(object, r); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("%q holds a JSON %s, which no result file has there", wrong.Field, wrong.Value)
		}
		return nil, err
	}
	count := r.detailed()
	for _, length := range []int{len(r.InputLens), len(r.OutputLens), len(r.ITLs), len(r.Errors), len(r.StartTimes), len(r.Latencies)} {
		if count > 0 && length > 0 && length != count {
			return nil, fmt.Errorf("the per-request arrays differ in length: %d and %d", count, length)
		}
	}
	return r, nil
}

// detailed counts the requests that the result has times of.
func (r *result) detailed() int { return cmp.Or(len(r.TTFTs), len(r.Latencies)) }
