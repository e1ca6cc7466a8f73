package trace

import (
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A Request is one request of a trace.
type Request struct {
	// ID is unique in the trace. A request that repeats an exchange of a capture
	// is named "<Run>/<Number>".
	ID string
	// At is when the request is due, counted from the start of the trace.
	At time.Duration

	// Method is POST if empty.
	Method string
	// Target is the path and query.
	Target string
	// Header holds no credential and nothing about framing or the host. Requests
	// may share it, so it must not be changed.
	Header []capture.Header
	// Body is nil for a request without one.
	Body *Body
	// NeedsModel says that the body was made without knowing the engine, and that
	// whoever sends it has to name a model in it.
	NeedsModel bool

	// Parent is the ID of the turn before this one in its conversation, or empty.
	// The parent comes earlier in the trace.
	Parent string
	// Think is the time from the end of the parent's reply to this request.
	Think time.Duration
	// ReplyTurn is the index, among the turns of the body, of the one that holds
	// the parent's reply. It is 0 where the recorded history has to be sent, as
	// after a tool call. The replies of earlier ancestors are at their children's
	// ReplyTurn.
	ReplyTurn int
	// Conversation is the ID of the conversation's first turn, which is the
	// request's own if it has no parent. The Trace fills it in.
	Conversation string
	// Followers counts the requests that have this one as their Parent. The Trace
	// fills it in.
	Followers int

	// Input and Output are the lengths of the prompt and of the reply, as they
	// were recorded or as the dataset gives them. Either may be absent.
	Input, Output capture.Count
	// HangUp is how long after the start the recorded client left, or 0 if it stayed.
	HangUp time.Duration
	// Reference is the true transcript of the request's audio, if it is known.
	Reference string
	// Audio is the length of the request's audio, if it is known.
	Audio time.Duration
}
