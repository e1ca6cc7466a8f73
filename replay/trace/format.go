package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// formatVersion is that of the files that this package writes, and the newest
// that it reads. docs/trace-format.md describes it.
const formatVersion = 1

// A head is the first line of a trace file.
type head struct {
	Version  int      `json:"tokentape_trace"`
	Warnings []string `json:"warnings,omitempty"`
}

// A line is any later one: a request, a part or the end.
type line struct {
	*fields
	// Body is a string, or an array of strings and pieces.
	Body   json.RawMessage `json:"body,omitempty"`
	Shape  json.RawMessage `json:"shape,omitempty"`
	Filler json.RawMessage `json:"filler,omitempty"`

	piece
	End bool `json:"end,omitempty"`
}

// A piece is bytes, or the name of a part. A part's own line has both.
type piece struct {
	Part   string `json:"part,omitempty"`
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
}

func pieceOf(data []byte) piece {
	if utf8.Valid(data) {
		return piece{Text: string(data)}
	}
	return piece{Base64: data}
}

func (p piece) bytes() []byte { return append(p.Base64, p.Text...) }

// fields is a request without its body.
type fields struct {
	ID     text    `json:"id"`
	At     seconds `json:"at"`
	Method string  `json:"method,omitempty"`
	Target text    `json:"target"`
	// Headers is nil for load.JSONHeader, which nearly every request has.
	Headers    *headers `json:"headers,omitempty"`
	NeedsModel bool     `json:"needs_model,omitempty"`
	Parent     text     `json:"parent,omitempty"`
	Think      seconds  `json:"think,omitempty"`
	ReplyTurn  int      `json:"reply_turn,omitempty"`
	Input      count    `json:"input,omitzero"`
	Output     count    `json:"output,omitzero"`
	Choices    int      `json:"choices,omitempty"`
	HangUp     seconds  `json:"hang_up,omitempty"`
	Reference  text     `json:"reference,omitempty"`
	Audio      seconds  `json:"audio,omitempty"`
}

func fieldsOf(r *load.Request) fields {
	f := fields{
		ID: text(r.ID), At: seconds(r.At), Target: text(r.Target), NeedsModel: r.NeedsModel,
		Parent: text(r.Parent), Think: seconds(r.Think), ReplyTurn: r.ReplyTurn, Choices: r.Choices,
		Input: count(r.Input), Output: count(r.Output),
		HangUp: seconds(r.HangUp), Reference: text(r.Reference), Audio: seconds(r.Audio),
	}
	if r.Method != http.MethodPost {
		f.Method = r.Method
	}
	if !slices.Equal(r.Header, load.JSONHeader) {
		f.Headers = &headers{r.Header}
	}
	return f
}

func (f *fields) request() *load.Request {
	r := &load.Request{Fields: load.Fields{
		ID: string(f.ID), At: time.Duration(f.At), Method: f.Method, Target: string(f.Target),
		Header: load.JSONHeader, NeedsModel: f.NeedsModel,
		Parent: string(f.Parent), Think: time.Duration(f.Think), ReplyTurn: f.ReplyTurn, Choices: f.Choices,
		Input: capture.Count(f.Input), Output: capture.Count(f.Output),
		HangUp: time.Duration(f.HangUp), Reference: string(f.Reference), Audio: time.Duration(f.Audio),
	}}
	if f.Headers != nil {
		r.Header = f.Headers.Lines
	}
	return r
}

type count struct {
	Tokens int                 `json:"tokens"`
	Source capture.CountSource `json:"source"`
}

// headers is written as an array of name and value pairs.
type headers struct{ Lines []capture.Header }

func (h *headers) MarshalJSON() ([]byte, error) {
	pairs := make([][2]text, len(h.Lines))
	for i, line := range h.Lines {
		pairs[i] = [2]text{text(line.Name), text(line.Value)}
	}
	return strictjson.Marshal(pairs)
}

func (h *headers) UnmarshalJSON(data []byte) error {
	var pairs [][]text
	if json.Unmarshal(data, &pairs) != nil || slices.ContainsFunc(pairs, func(p []text) bool { return len(p) != 2 }) {
		return errors.New(`"headers" is not an array of [name, value] pairs`)
	}
	for _, pair := range pairs {
		h.Lines = append(h.Lines, capture.Header{Name: string(pair[0]), Value: string(pair[1])})
	}
	return nil
}

// A text is written as a string or, if a string would change its bytes, as a piece.
type text string

func (t text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return strictjson.Marshal(string(t))
	}
	return strictjson.Marshal(piece{Base64: []byte(t)})
}

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var p piece
	err := json.Unmarshal(data, &p)
	*t = text(p.bytes())
	return err
}

// seconds is written as a decimal number that is exact to the nanosecond.
type seconds time.Duration

func (s seconds) MarshalJSON() ([]byte, error) {
	number := fmt.Sprintf("%d.%09d", s/1e9, s%1e9)
	return []byte(strings.TrimSuffix(strings.TrimRight(number, "0"), ".")), nil
}

// maxSeconds is some 30 years. It tells an offset from a Unix time.
const maxSeconds = 1e9

func (s *seconds) UnmarshalJSON(data []byte) error {
	number, err := strconv.ParseFloat(string(data), 64)
	if err != nil || number < 0 || number > maxSeconds {
		return fmt.Errorf("%.40s is not a number of seconds between 0 and 30 years", data)
	}
	exact, err := time.ParseDuration(string(data) + "s")
	if err != nil {
		// It has an exponent, as jq writes small numbers.
		exact = time.Duration(math.Round(number * 1e9))
	}
	*s = seconds(exact)
	return nil
}
