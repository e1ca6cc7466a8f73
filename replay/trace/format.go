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

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// formatVersion is the newest that this package reads. It writes the oldest that
// holds the trace. docs/reference/trace-format.md describes them.
const formatVersion = 2

// A head is the first line of a trace file.
type head struct {
	Version int `json:"tokentape_trace"`
	// Scale, Seed and Users are of format 2.
	Scale    float64  `json:"scale,omitempty"`
	Seed     uint32   `json:"seed,omitempty"`
	Users    int      `json:"users,omitempty"`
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
	HangUp     seconds  `json:"hang_up,omitempty"`
	Reference  text     `json:"reference,omitempty"`
	Audio      seconds  `json:"audio,omitempty"`

	// The rest is of format 2.
	Session   text       `json:"session,omitempty"`
	SpawnedBy text       `json:"spawned_by,omitempty"`
	Joins     []text     `json:"joins,omitempty"`
	Labels    labels     `json:"labels,omitempty"`
	ClientIDs []clientID `json:"client_ids,omitempty"`
	Stateful  bool       `json:"stateful,omitempty"`
	OwnItems  int        `json:"own_items,omitempty"`
	Choices   int        `json:"choices,omitempty"`

	RecordedReference bool `json:"recorded_reference,omitempty"`
}

// version returns the oldest format that has all of f's keys.
func (f *fields) version() int {
	if len(f.Session)+len(f.SpawnedBy)+len(f.Joins)+len(f.Labels)+len(f.ClientIDs)+f.OwnItems+f.Choices > 0 || f.Stateful || f.RecordedReference {
		return 2
	}
	return 1
}

// fillerVersion returns the oldest format that has all of a filler's keys.
func fillerVersion(filler []byte) int {
	if gjson.GetBytes(filler, "preamble_tokens").Exists() {
		return 2
	}
	return 1
}

func fieldsOf(r *load.Request) fields {
	f := fields{
		ID: text(r.ID), At: seconds(r.At), Target: text(r.Target), NeedsModel: r.NeedsModel,
		Parent: text(r.Parent), Think: seconds(r.Think), ReplyTurn: r.ReplyTurn, Choices: r.Choices,
		Input: count(r.Input), Output: count(r.Output),
		HangUp: seconds(r.HangUp), Reference: text(r.Reference), Audio: seconds(r.Audio),
		Session: text(r.Session), SpawnedBy: text(r.SpawnedBy), Labels: r.Labels, Stateful: r.Stateful, OwnItems: r.OwnItems,
		RecordedReference: r.RecordedReference,
	}
	for _, id := range r.Joins {
		f.Joins = append(f.Joins, text(id))
	}
	for _, id := range r.ClientIDs {
		f.ClientIDs = append(f.ClientIDs, clientID(id))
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
		Session: string(f.Session), SpawnedBy: string(f.SpawnedBy), Labels: f.Labels, Stateful: f.Stateful, OwnItems: f.OwnItems,
		RecordedReference: f.RecordedReference,
	}}
	for _, id := range f.Joins {
		r.Joins = append(r.Joins, string(id))
	}
	for _, id := range f.ClientIDs {
		r.ClientIDs = append(r.ClientIDs, capture.ClientID(id))
	}
	if f.Headers != nil {
		r.Header = f.Headers.Lines
	}
	return r
}

type count struct {
	Tokens int                 `json:"tokens"`
	Source capture.CountSource `json:"source"`
}

type clientID struct {
	Role  capture.IDRole `json:"role"`
	Place string         `json:"place"`
	Hash  string         `json:"hash"`
}

// labels is written as an object, in its order.
type labels []capture.Label

func (l labels) MarshalJSON() ([]byte, error) {
	members := make([]string, len(l))
	for i, label := range l {
		// A string always encodes.
		name, _ := strictjson.Marshal(label.Name)
		value, _ := text(label.Value).MarshalJSON()
		members[i] = string(name) + ":" + string(value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func (l *labels) UnmarshalJSON(data []byte) error {
	object := gjson.ParseBytes(data)
	if object.Type == gjson.Null {
		return nil
	}
	valid := object.IsObject()
	object.ForEach(func(name, encoded gjson.Result) bool {
		var value text
		valid = valid && value.UnmarshalJSON([]byte(encoded.Raw)) == nil
		*l = append(*l, capture.Label{Name: name.Str, Value: string(value)})
		return valid
	})
	if !valid {
		return errors.New(`"labels" is not an object of strings, such as {"tenant":"acme"}`)
	}
	return nil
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
