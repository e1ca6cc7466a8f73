// Package capture holds the Exchange, the one record that the proxy and the
// replay engine both write, and the store that keeps exchanges on disk.
//
// A capture is a folder of segment files. [Create] returns a [Writer], which queues
// exchanges and commits them from a goroutine of its own. [Open] returns a [Reader],
// which merges the segments in order of start, also while they are being written.
package capture

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
)

// An Exchange is one request and what came back.
//
// The times of the reply are offsets from Start, kept to the microsecond. An
// observed one is at least a microsecond, so zero means "not observed".
type Exchange struct {
	// Run is the ID of the run that wrote the exchange.
	Run string
	// Number counts the run's exchanges from 0, in the order that they began.
	Number uint64

	// Due is when the request's head reached the proxy, or its time in the trace.
	Due time.Time
	// Start is when the request's first byte was written to an open connection
	// to the engine. In the proxy it is the arrival of the client's last byte if
	// that is later, but never after the reply's head. For a request that was
	// never written, it is when the attempt ended.
	Start time.Time
	// Lag holds the known parts of Start − Due.
	Lag Lag

	// Dialect names the API, such as "chat". It is empty for an unknown one.
	Dialect string
	// Model is the model that the request named, else the one that the reply did.
	Model string

	Labels []Label
	IDs    IDs
	// Session names the task or conversation that caused the exchange. A replay
	// stores its trace's. The proxy stores none, as finding it can wait for a reader.
	Session string
	// Upstream is the host and port that a replay to several engines chose.
	Upstream string

	Request Request
	Reply   Reply
	Usage   Usage

	Outcome Outcome
	// ErrorType is a short name for the failure, such as "overloaded_error".
	ErrorType string
	// ErrorMessage may quote the prompt. A shape-only capture keeps none.
	ErrorMessage string

	// Origin is the trace request that this exchange repeats; nil in the proxy.
	Origin *Origin
	// Speech is nil unless the request carried audio or asked for it.
	Speech *Speech

	// KernelTimes says that the kernel stamped the chunks as they arrived, and
	// not our clock as they were read.
	KernelTimes bool
	// HeldBack says that the client read so slowly that the proxy stopped reading
	// the engine. The times after that are the client's pace, not the engine's.
	HeldBack bool
	// Masked says where a credential was overwritten in this copy.
	Masked Masked
	// Lost says what was relayed but not kept.
	Lost Lost
}

// ID names the exchange among all others anywhere, as "<Run>/<Number>".
func (x *Exchange) ID() string { return x.Run + "/" + strconv.FormatUint(x.Number, 10) }

// Lag is what an exchange waited for between Due and Start. Whatever these
// parts leave unexplained is our own lateness.
type Lag struct {
	// Upload is the time that the client took to send its body.
	Upload time.Duration
	// Slot is the wait for a place under the concurrency limit.
	Slot time.Duration
	// Turn is the wait for an earlier turn of the conversation.
	Turn time.Duration
	// Connect is the time spent opening a connection to the engine.
	Connect time.Duration
}

// A Header is one header line.
type Header struct {
	Name, Value string
}

// HeaderValue returns the value of the first line with this name, in any letter
// case, or "" if there is none.
func HeaderValue(header []Header, name string) string {
	for _, h := range header {
		if strings.EqualFold(h.Name, name) {
			return h.Value
		}
	}
	return ""
}

// Request is what was sent to the engine.
type Request struct {
	Method string
	// Target is the path, with only the allow-listed query parameters.
	Target string
	// Header holds only the allow-listed lines, so never a credential.
	Header []Header
	// Size is the length of the body as sent, whether or not it was kept.
	Size int64
	// Body is the whole body without transfer framing, or nil: never a part.
	Body []byte
	// Shape stands in for Body in a shape-only capture.
	Shape json.RawMessage
}

// Reply is what the engine answered.
type Reply struct {
	// Status is 0 if no head arrived.
	Status int
	// Header holds only the allow-listed lines.
	Header []Header
	// Size is the length of the body as received, whether or not it was kept.
	Size int64
	// Body has no transfer framing but keeps its Content-Encoding. Where
	// Lost.ReplyBody is set it is nil or the body's beginning.
	Body []byte
	// Chunks cuts the body into the pieces in which it was read.
	Chunks []Chunk

	// Streamed says that the body was a stream of frames: SSE or NDJSON.
	Streamed bool
	// Events are the frames of a streamed reply that carried output.
	Events []Event
	// Textless tells of the tokens that came in frames with no text.
	Textless Textless
	// Empty says that the reply was read to its end and held no output.
	Empty bool
	// ReasoningTokens is the part of Usage.Output that the engine counted as reasoning.
	ReasoningTokens int
	// HiddenReasoning says that the model thought, and that the reply has neither
	// the text of that nor its count.
	HiddenReasoning bool
	// Unread counts the frames that did not parse, or in which nothing was understood.
	Unread int
	// FinishReason is the last one that the engine gave, in its own words.
	FinishReason string

	// Head is when the final response head arrived.
	Head time.Duration
	// FirstFrame is when the first frame of any kind arrived, pings aside.
	FirstFrame time.Duration
	// Finish is when the last frame with output or a finish reason arrived or,
	// if the reply was not streamed, its last byte.
	Finish time.Duration
	// End is when the exchange was over, for whatever reason.
	End time.Duration

	// EngineTimes is what the reply itself said of where its time went.
	EngineTimes EngineTimes
}

// EngineTimes are lengths of time by the engine's own clock. Zero means "not reported".
type EngineTimes struct {
	// Queue is the wait for a place in a batch.
	Queue time.Duration
	// Load is the wait for the model to be in memory.
	Load time.Duration
	// Prefill went into the prompt, and Decode into the output.
	Prefill, Decode time.Duration
}

// Textless counts the frames with no text that the engine's usage shows to be
// tokens, as special tokens are. Each field is summed over the choices.
type Textless struct {
	// Before came before a choice's first event, and After after its last.
	Before, After int
	// Wait is the time from that last event to the last of After.
	Wait time.Duration
}

// A Chunk is the body bytes that one read returned.
type Chunk struct {
	At   time.Duration
	Size int
}

// An Event is a frame that carried generated output for one choice.
type Event struct {
	// At is when the frame's last byte arrived.
	At time.Duration
	// Choice tells apart the answers of a request that asked for several.
	Choice int32
	// Reasoning says that the frame held reasoning and no other output.
	Reasoning bool
	// Coalesced says that a later event of the same choice came in the same
	// read, so At is only an upper bound.
	Coalesced bool
}

// Usage holds an exchange's token counts.
type Usage struct {
	// Input is the whole prompt, cached tokens included.
	Input Count
	// Output is summed over the choices and includes reasoning.
	Output Count
	// Cached is the part of Input that the engine's prefix cache held.
	Cached Count
}

// A Count is a number of tokens and how it is known. The zero Count is absent,
// which differs from a count of 0.
type Count struct {
	Tokens int
	Source CountSource
}

// CountSource says where a Count came from.
type CountSource string

// The sources of a Count, best first.
const (
	FromEngine    CountSource = "engine"
	FromTokenizer CountSource = "tokenizer"
	Estimated     CountSource = "estimate"
)

// Outcome says how an exchange ended.
type Outcome string

// Every outcome but OK and Cancelled is a failure.
const (
	OK          Outcome = "ok"
	HTTPError   Outcome = "http_error"   // a status outside 2xx
	StreamError Outcome = "stream_error" // an error frame inside a 200
	Truncated   Outcome = "truncated"    // broken off, or ended without its dialect's finish
	Cancelled   Outcome = "cancelled"    // the client left first
	Timeout     Outcome = "timeout"
	Unreachable Outcome = "unreachable"
)

// Origin ties a replayed exchange to its trace.
type Origin struct {
	// ID is the trace request's. A trace made of a capture names each request
	// by its exchange's ID, so a replay can be paired with what it repeats.
	ID string
	// Loop counts the passes through the trace from 0.
	Loop int
	// Pinned is the length that the reply was asked to have, summed over its
	// choices. It is absent if the length was not pinned.
	Pinned Count
	// SessionLen is the number of requests that the trace has in this one's session,
	// if there are several. A run with fewer did not play that session whole.
	SessionLen int
	// Resumed marks a turn whose history the engine had not seen, since its session
	// was taken up part-way.
	Resumed bool
	// RecordedReference says that Speech counts its edits from the transcript that was
	// recorded, which has errors of its own.
	RecordedReference bool
}

// Speech holds what is known of a request's audio and its transcription, or of
// the audio in a reply.
type Speech struct {
	// Duration is zero if the audio's format gave none.
	Duration time.Duration
	// Edits is the edit distance from the reference transcript, which has Words
	// words. Both are zero where there was no reference or no transcript.
	Edits, Words int
	// Substitutions, Deletions and Insertions add up to Edits, except in captures
	// from before they were counted, where they are zero.
	Substitutions, Deletions, Insertions int
	// Normalizer names the rules by which both texts became words. It is empty if
	// nothing was scored, and in those older captures.
	Normalizer string
	// Reference and Transcript are the words that were compared, with a space between
	// them. They are empty in a capture of shapes, and where the reply was masked.
	Reference, Transcript string
	// Clip is the name of the file that was scored. It is empty in a capture of shapes.
	Clip string

	// Output is the length of the audio in the reply, and zero if that is unknown.
	Output time.Duration
	// FirstSound is the time from the exchange's start to the first of that audio,
	// not counting a bare header. It is zero if none came.
	FirstSound time.Duration
	// Underrun is the furthest that the audio fell behind a player that began at FirstSound.
	Underrun time.Duration
	// AssumedRate is the rate in Hz at which audio with no header was taken for
	// 16-bit PCM. It is zero where nothing was assumed.
	AssumedRate int
}

// Masked says which parts of an exchange held a credential. What was relayed
// still had it.
type Masked struct {
	// Request covers the target, the header and the body, and so what a replay sends.
	Request bool
	// Reply covers the body and the error's message and type.
	Reply bool
}

// Lost says which parts of an exchange were not kept because a limit was
// reached. A shape-only capture leaves out bodies by choice and loses nothing.
type Lost struct {
	// RequestBody is also set when the upload itself never finished.
	RequestBody bool
	ReplyBody   bool
	// Times says that Chunks and Events stop before the reply did.
	Times bool
}
