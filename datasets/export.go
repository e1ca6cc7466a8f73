package datasets

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/skip"
)

// exportKind is what `tokentape export` prints, as it is or after an edit.
var exportKind = &kind{
	name:  "export",
	timed: true,
	is:    func(r *row) bool { return r.get("request").has("target") && (r.has("due") || r.has("start")) },
	read:  readExport,
}

// An exportLine has the keys that a trace depends on. docs/reference/captures.md explains them.
type exportLine struct {
	Run, Model, Session, Upstream string
	Number                        *uint64
	Dialect                       *string
	Outcome                       capture.Outcome
	Labels                        map[string]string
	IDs                           struct {
		Request, Trace, Reply string
		PreviousReply         string `json:"previous_reply"`
		Client                []capture.ClientID
	}
	ExtraNS  struct{ Due, Start time.Duration }                  `json:"extra_ns"`
	Sources  struct{ Input, Output, Cached capture.CountSource } `json:"token_sources"`
	LagParts struct {
		Turn milliseconds `json:"turn_ms"`
	} `json:"lag_parts"`
	Speech *struct {
		Seconds float64 `json:"audio_seconds"`
	}
	Lost, Masked []string
	Request      struct {
		exportMessage
		Method, Target string
		Shape          json.RawMessage
	}
	Reply struct {
		exportMessage
		Status       int
		Streamed     bool
		FinishReason string       `json:"finish_reason"`
		Head         milliseconds `json:"head_ms"`
		FirstFrame   milliseconds `json:"first_frame_ms"`
		Finish       milliseconds `json:"finish_ms"`
		End          milliseconds `json:"end_ms"`
		Events       []struct {
			At                   uint64 `json:"at_us"`
			Choice               int32
			Reasoning, Coalesced bool
		}
	}
}

type exportMessage struct {
	Headers [][2]string
	Size    int64
	Body    json.RawMessage
	Binary  []byte `json:"body_base64"`
}

type milliseconds float64

func (ms milliseconds) duration() time.Duration {
	const century = 3e12
	return time.Duration(math.Round(min(max(float64(ms), 0), century) * 1e6))
}

// read takes a body as text, as base64, or as the JSON that jq's fromjson leaves.
func (m *exportMessage) read() (header []capture.Header, body []byte) {
	for _, line := range m.Headers {
		header = append(header, capture.Header{Name: line[0], Value: line[1]})
	}
	var text *string
	switch err := json.Unmarshal(m.Body, &text); {
	case err != nil && m.Body != nil:
		return header, compact(m.Body)
	case text != nil:
		return header, []byte(*text)
	}
	return header, m.Binary
}

func compact(valid json.RawMessage) []byte {
	var out bytes.Buffer
	_ = json.Compact(&out, valid) // it was decoded already
	return out.Bytes()
}

func readExport(dec *rowDecoder, r *row, s *Sample) error {
	var l exportLine
	if err := r.need("request"); err != nil {
		return err
	}
	if err := json.Unmarshal(r.raw, &l); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("%q cannot be this JSON %.40s", wrong.Field, wrong.Value)
		}
		return fmt.Errorf("not a line of `tokentape export`: %w", err)
	}
	x, err := l.exchange(r)
	if err != nil {
		return err
	}
	if x.Run, x.Number = cmp.Or(l.Run, "export"), uint64(s.Row); l.Number != nil {
		x.Number = *l.Number
	}
	// A line that was copied is another exchange.
	x.Run += dec.unique(x.ID())[len(x.ID()):]
	s.At, s.Duration, s.Model = time.Duration(x.Due.UnixNano()), x.Reply.End, x.Model
	if x.Request.Body != nil || x.Request.Shape != nil || x.Request.Size == 0 || x.Lost.RequestBody || x.Dialect == "" {
		s.Exchange = x
		return nil
	}
	// It was exported with --no-bodies.
	if api := dialect.ByName(x.Dialect); api == dialect.Transcription || !api.Generates() {
		return skip.For("the body was not exported")
	}
	s.Session, s.InputTokens, s.OutputTokens = x.Session, x.Usage.Input.Tokens, x.Usage.Output.Tokens
	if x.Reply.Finish > 0 {
		s.Duration = x.Reply.Finish
	}
	return checkLengths(s)
}

func (l *exportLine) exchange(r *row) (x *capture.Exchange, err error) {
	request, reply := &l.Request, &l.Reply
	x = &capture.Exchange{
		Model: l.Model, Session: l.Session, Upstream: l.Upstream, IDs: capture.IDs(l.IDs), Outcome: cmp.Or(l.Outcome, capture.OK),
		Dialect: *cmp.Or(l.Dialect, new(dialect.ByPath(request.Target).Name())), Lag: capture.Lag{Turn: l.LagParts.Turn.duration()},
		Request: capture.Request{Method: request.Method, Target: request.Target, Size: request.Size},
		Reply: capture.Reply{
			Status: reply.Status, Size: reply.Size, Streamed: reply.Streamed, FinishReason: reply.FinishReason,
			Head: reply.Head.duration(), FirstFrame: reply.FirstFrame.duration(), Finish: reply.Finish.duration(), End: reply.End.duration(),
		},
		Masked: capture.Masked{Request: slices.Contains(l.Masked, "request"), Reply: slices.Contains(l.Masked, "reply")},
		Lost: capture.Lost{
			RequestBody: slices.Contains(l.Lost, "request_body"), ReplyBody: slices.Contains(l.Lost, "reply_body"), Times: slices.Contains(l.Lost, "times"),
		},
	}
	x.Request.Header, x.Request.Body = request.read()
	x.Reply.Header, x.Reply.Body = reply.read()
	for _, name := range slices.Sorted(maps.Keys(l.Labels)) {
		x.Labels = append(x.Labels, capture.Label{Name: name, Value: l.Labels[name]})
	}
	for _, e := range reply.Events {
		at := milliseconds(e.At) / 1000
		x.Reply.Events = append(x.Reply.Events, capture.Event{At: at.duration(), Choice: e.Choice, Reasoning: e.Reasoning, Coalesced: e.Coalesced})
	}
	if l.Speech != nil {
		x.Speech = &capture.Speech{Duration: milliseconds(1000 * l.Speech.Seconds).duration()}
	}
	if len(request.Shape) > 0 && string(request.Shape) != "null" {
		x.Request.Shape = compact(request.Shape)
		if _, err := shape.Parse(x.Request.Shape); err != nil {
			return nil, err
		}
	}
	var errs [5]error
	x.Due, errs[0] = exportTime(r, l.ExtraNS.Due, "due", "start")
	x.Start, errs[1] = exportTime(r, l.ExtraNS.Start, "start", "due")
	x.Usage.Input, errs[2] = exportCount(r, "input_tokens", l.Sources.Input)
	x.Usage.Output, errs[3] = exportCount(r, "output_tokens", l.Sources.Output)
	x.Usage.Cached, errs[4] = exportCount(r, "cached_tokens", l.Sources.Cached)
	return x, cmp.Or(errs[:]...)
}

func exportTime(r *row, extra time.Duration, name, otherwise string) (time.Time, error) {
	if !r.hasAny(name) && r.hasAny(otherwise) {
		name = otherwise
	}
	at, err := r.instant(name, time.Second)
	return time.Unix(0, int64(at+extra%time.Microsecond)).UTC(), err
}

func exportCount(r *row, name string, source capture.CountSource) (capture.Count, error) {
	if !r.hasAny(name) {
		return capture.Count{}, nil
	}
	if !slices.Contains([]capture.CountSource{capture.FromTokenizer, capture.Estimated}, source) {
		source = capture.FromEngine
	}
	tokens, err := r.count(name)
	return capture.Count{Tokens: tokens, Source: source}, err
}
