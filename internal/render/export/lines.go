// Package export writes a capture's exchanges in forms that other tools read.
package export

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/render"
)

// A line is one exchange. docs/reference/captures.md explains its keys. What was not
// observed is null, and what does not apply is left out.
type line struct {
	Run      string            `json:"run"`
	Number   uint64            `json:"number"`
	ID       string            `json:"id"`
	Session  *string           `json:"session"`
	Due      timestamp         `json:"due"`
	Start    timestamp         `json:"start"`
	Dialect  string            `json:"dialect"`
	Model    string            `json:"model"`
	Path     string            `json:"path"`
	Upstream string            `json:"upstream,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	IDs      givenIDs          `json:"ids,omitzero"`

	Outcome      capture.Outcome `json:"outcome"`
	Status       *int            `json:"status"`
	FinishReason string          `json:"finish_reason,omitempty"`
	Error        failure         `json:"error,omitzero"`

	InputTokens     *int         `json:"input_tokens"`
	OutputTokens    *int         `json:"output_tokens"`
	CachedTokens    *int         `json:"cached_tokens"`
	ReasoningTokens int          `json:"reasoning_tokens,omitempty"`
	TokenSources    tokenSources `json:"token_sources"`

	TTFT     *float64 `json:"ttft_ms"`
	TPOT     *float64 `json:"tpot_ms"`
	E2EL     *float64 `json:"e2el_ms"`
	Lag      *float64 `json:"lag_ms"`
	LagParts lagParts `json:"lag_parts,omitzero"`
	ExtraNS  extraNS  `json:"extra_ns,omitzero"`

	TTFS      *float64 `json:"ttfs_ms,omitempty"`
	Underrun  *float64 `json:"underrun_ms,omitempty"`
	Generated *float64 `json:"generated_seconds,omitempty"`

	Origin      *origin  `json:"origin,omitempty"`
	Speech      *speech  `json:"speech,omitempty"`
	KernelTimes bool     `json:"kernel_times"`
	HeldBack    bool     `json:"held_back"`
	Lost        []string `json:"lost,omitempty"`
	Masked      []string `json:"masked,omitempty"`

	Request request `json:"request"`
	Reply   reply   `json:"reply"`
}

type givenIDs struct {
	Request       string     `json:"request,omitempty"`
	Trace         string     `json:"trace,omitempty"`
	Reply         string     `json:"reply,omitempty"`
	PreviousReply string     `json:"previous_reply,omitempty"`
	Client        []clientID `json:"client,omitempty"`
}

type clientID struct {
	Role  capture.IDRole `json:"role"`
	Place string         `json:"place"`
	Hash  string         `json:"hash"`
}

type failure struct {
	Type    string `json:"type,omitempty"`
	Message string `json:"message,omitempty"`
}

type tokenSources struct {
	Input  capture.CountSource `json:"input,omitempty"`
	Output capture.CountSource `json:"output,omitempty"`
	Cached capture.CountSource `json:"cached,omitempty"`
}

type lagParts struct {
	Upload  float64 `json:"upload_ms,omitempty"`
	Slot    float64 `json:"slot_ms,omitempty"`
	Turn    float64 `json:"turn_ms,omitempty"`
	Connect float64 `json:"connect_ms,omitempty"`
}

// extraNS is what the timestamps leave off. With it an export gives its capture's own trace.
type extraNS struct {
	Due   int `json:"due"`
	Start int `json:"start"`
}

type origin struct {
	ID     string `json:"id"`
	Loop   int    `json:"loop"`
	Pinned *int   `json:"pinned_tokens,omitempty"`
}

type speech struct {
	Seconds *float64 `json:"audio_seconds"`
	Edits   int      `json:"word_edits"`
	Words   int      `json:"reference_words"`
	// Recorded says that the edits are from another engine's transcript, not the true one.
	Recorded bool `json:"recorded_reference,omitempty"`

	Substitutions int    `json:"substitutions,omitempty"`
	Deletions     int    `json:"deletions,omitempty"`
	Insertions    int    `json:"insertions,omitempty"`
	Normalizer    string `json:"normalizer,omitempty"`
	Clip          string `json:"clip,omitempty"`
	AssumedRate   int    `json:"assumed_rate,omitempty"`
}

// A message is what a request and a reply have in common.
type message struct {
	Headers [][2]string `json:"headers"`
	Size    int64       `json:"size"`
	Text    *string     `json:"body,omitempty"`
	Binary  []byte      `json:"body_base64,omitempty"`
}

type request struct {
	Method string `json:"method"`
	Target string `json:"target"`
	message
	Shape json.RawMessage `json:"shape,omitempty"`
}

type reply struct {
	Status       *int     `json:"status"`
	Streamed     bool     `json:"streamed"`
	FinishReason string   `json:"finish_reason,omitempty"`
	Unread       int      `json:"unread_frames,omitempty"`
	Head         *float64 `json:"head_ms"`
	FirstFrame   *float64 `json:"first_frame_ms"`
	Finish       *float64 `json:"finish_ms"`
	End          *float64 `json:"end_ms"`
	Chunks       []chunk  `json:"chunks"`
	Events       []event  `json:"events"`
	message
}

type chunk struct {
	At   int64 `json:"at_us"`
	Size int   `json:"size"`
}

type event struct {
	At        int64 `json:"at_us"`
	Choice    int32 `json:"choice,omitempty"`
	Reasoning bool  `json:"reasoning,omitempty"`
	Coalesced bool  `json:"coalesced,omitempty"`
}

// A timestamp has a fixed width, so that sorting the text sorts the times.
type timestamp time.Time

const timestampLayout = "2006-01-02T15:04:05.000000Z"

func (t timestamp) MarshalText() ([]byte, error) {
	return time.Time(t).UTC().AppendFormat(nil, timestampLayout), nil
}

// Lines writes each exchange as one line of JSON, and returns how many it wrote.
func Lines(w io.Writer, exchanges iter.Seq2[*capture.Exchange, error]) (written int, err error) {
	out := newOutput(w)
	chunks, events := []chunk{}, []event{}
	for x, err := range exchanges {
		if err != nil {
			return written, out.finish(err)
		}
		chunks, events = chunks[:0], events[:0]
		for _, c := range x.Reply.Chunks {
			chunks = append(chunks, chunk{c.At.Microseconds(), c.Size})
		}
		for _, e := range x.Reply.Events {
			events = append(events, event{e.At.Microseconds(), e.Choice, e.Reasoning, e.Coalesced})
		}
		l := lineOf(x)
		l.Reply.Chunks, l.Reply.Events = chunks, events
		if err := out.Encode(l); err != nil {
			return written, err
		}
		written++
	}
	return written, out.finish(nil)
}

type output struct {
	*json.Encoder
	buffer *bufio.Writer
}

func newOutput(w io.Writer) output {
	buffer := bufio.NewWriterSize(w, 256<<10)
	return output{render.NewEncoder(buffer), buffer}
}

// finish flushes even after an error, so that the output ends on a whole line.
func (o output) finish(err error) error { return cmp.Or(err, o.buffer.Flush()) }

func lineOf(x *capture.Exchange) *line {
	usage, r := &x.Usage, &x.Reply
	l := &line{
		Run: x.Run, Number: x.Number, Due: timestamp(x.Due), Start: timestamp(x.Start),
		ID: x.ID(), Session: render.OrNull(x.Session), Path: query.Path(x), Upstream: x.Upstream, Labels: labelsOf(x), IDs: idsOf(x),
		Status: render.OrNull(r.Status), FinishReason: r.FinishReason,
		Dialect: x.Dialect, Model: x.Model, Outcome: x.Outcome, Error: failure{x.ErrorType, x.ErrorMessage},
		InputTokens: tokens(usage.Input), OutputTokens: tokens(usage.Output), CachedTokens: tokens(usage.Cached), ReasoningTokens: r.ReasoningTokens,
		TokenSources: tokenSources{usage.Input.Source, usage.Output.Source, usage.Cached.Source},
		TTFT:         figure(measure.TTFT(x)), TPOT: figure(measure.TPOT(x)), E2EL: figure(measure.E2EL(x)), Lag: figure(measure.Lag(x)),
		LagParts:    lagParts{millis(x.Lag.Upload), millis(x.Lag.Slot), millis(x.Lag.Turn), millis(x.Lag.Connect)},
		KernelTimes: x.KernelTimes, HeldBack: x.HeldBack, Lost: lost(x.Lost), Masked: masked(x.Masked),
		Request: request{x.Request.Method, x.Request.Target, messageOf(x.Request.Header, x.Request.Size, x.Request.Body), x.Request.Shape},
		Reply: reply{
			Status: known(r.Status, r.Status != 0), Streamed: r.Streamed, FinishReason: r.FinishReason, Unread: r.Unread,
			Head: observed(r.Head), FirstFrame: observed(r.FirstFrame), Finish: observed(r.Finish), End: observed(r.End),
			message: messageOf(r.Header, r.Size, r.Body),
		},
	}
	l.ExtraNS = extraNS{x.Due.Nanosecond() % 1000, x.Start.Nanosecond() % 1000}
	if o := x.Origin; o != nil {
		l.Origin = &origin{o.ID, o.Loop, tokens(o.Pinned)}
	}
	if s := x.Speech; s != nil {
		l.Speech = &speech{
			Seconds: known(s.Duration.Seconds(), s.Duration > 0), Edits: s.Edits, Words: s.Words, Recorded: x.Origin != nil && x.Origin.RecordedReference,
			Substitutions: s.Substitutions, Deletions: s.Deletions, Insertions: s.Insertions, Normalizer: s.Normalizer, Clip: s.Clip,
			AssumedRate: s.AssumedRate,
		}
		length, timed := measure.GeneratedAudio(x)
		l.TTFS, l.Underrun, l.Generated = figure(measure.TTFS(x)), figure(measure.Underrun(x)), known(length.Seconds(), timed)
	}
	return l
}

func labelsOf(x *capture.Exchange) map[string]string {
	if len(x.Labels) == 0 {
		return nil
	}
	labels := make(map[string]string, len(x.Labels))
	for _, l := range x.Labels {
		labels[l.Name] = l.Value
	}
	return labels
}

func idsOf(x *capture.Exchange) givenIDs {
	ids := givenIDs{Request: x.IDs.Request, Trace: x.IDs.Trace, Reply: x.IDs.Reply, PreviousReply: x.IDs.PreviousReply}
	for _, id := range x.IDs.Client {
		ids.Client = append(ids.Client, clientID(id))
	}
	return ids
}

func messageOf(header []capture.Header, size int64, body []byte) message {
	m := message{Headers: make([][2]string, len(header)), Size: size}
	for i, h := range header {
		m.Headers[i] = [2]string{h.Name, h.Value}
	}
	// Silence in an audio file is valid UTF-8, but it is no text.
	if body != nil && utf8.Valid(body) && bytes.IndexByte(body, 0) < 0 {
		m.Text = new(string(body))
	} else {
		m.Binary = body
	}
	return m
}

func lost(l capture.Lost) (parts []string) {
	if l.RequestBody {
		parts = append(parts, "request_body")
	}
	if l.ReplyBody {
		parts = append(parts, "reply_body")
	}
	if l.Times {
		parts = append(parts, "times")
	}
	return parts
}

func masked(m capture.Masked) (parts []string) {
	if m.Request {
		parts = append(parts, "request")
	}
	if m.Reply {
		parts = append(parts, "reply")
	}
	return parts
}

func known[T any](value T, ok bool) *T {
	if !ok {
		return nil
	}
	return &value
}

func millis(d time.Duration) float64           { return float64(measure.Milliseconds(d)) }
func figure(d time.Duration, ok bool) *float64 { return known(millis(d), ok) }
func observed(d time.Duration) *float64        { return figure(d, d != 0) }
func tokens(c capture.Count) *int              { return known(c.Tokens, c.Source != "") }
