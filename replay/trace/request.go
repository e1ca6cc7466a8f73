package trace

import (
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/load"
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

	// Labels go into the exchanges of a replay.
	Labels []capture.Label
	// ClientIDs says where a replay puts fresh ids of the session and its agents.
	ClientIDs []capture.ClientID

	// Session names the task or conversation that the request is a part of. If it
	// is empty, the Trace fills in that of the request's first link, else its ID.
	Session string
	// SpawnedBy is the ID of the request whose reply started this sub-agent, or empty.
	SpawnedBy string
	// Joins holds the IDs of the sub-agents' last requests, whose results this one
	// carries. Parent, SpawnedBy and Joins are the request's links.
	Joins []string
	// Parent is the ID of the turn before this one in its conversation, or empty.
	// The parent comes earlier in the trace.
	Parent string
	// Think is the time from the last end among its links to this request.
	Think time.Duration
	// ReplyTurn is the index, among the turns of the body, of the one that holds
	// the parent's reply. It is 0 where the recorded history has to be sent, as
	// after a tool call. The replies of earlier ancestors are at their children's
	// ReplyTurn.
	ReplyTurn int
	// Stateful marks a turn of the Responses API that had a previous_response_id. Body
	// has its rebuilt history instead. A replay waits for the parent and, if the engine
	// stored its reply, sends that reply's id and only the last OwnItems of the input.
	Stateful bool
	OwnItems int
	// Conversation is the ID of the conversation's first turn, which is the
	// request's own if it has no parent. The Trace fills it in.
	Conversation string
	// Followers counts the requests that have this one as their Parent. The Trace
	// fills it in.
	Followers int

	// Input and Output are the lengths of the prompt and of the reply, as they
	// were recorded or as the dataset gives them. Either may be absent.
	Input, Output capture.Count
	// Choices is how many answers Output is the sum of, where the request may ask
	// for more than came. Zero is as many as it asks for.
	Choices int
	// HangUp is how long after the start the recorded client left, or 0 if it stayed.
	HangUp time.Duration
	// Reference is the transcript of the request's audio, if it is known. It is the true
	// one, unless RecordedReference says that it is what the recorded engine heard.
	Reference         string
	RecordedReference bool
	// Audio is the length of the request's audio, if it is known.
	Audio time.Duration
}

// A Body is the body of a request. It is built or read each time that it is
// asked for, so a request that is never sent costs next to nothing. It is safe
// for concurrent use, and valid until its trace is closed.
type Body load.Body

// NewBody returns a body that build makes on demand. Build must give the same
// bytes each time, and may be called from several goroutines. Requests with
// equal bodies should share one Body.
func NewBody(build func() ([]byte, error)) *Body { return (*Body)(load.NewBody(build)) }

// Bytes returns the bytes to send, which the caller must not change. A nil Body
// has none.
func (b *Body) Bytes() ([]byte, error) { return (*load.Body)(b).Bytes() }

func (r *Request) internal() *load.Request {
	return &load.Request{Body: (*load.Body)(r.Body), Fields: load.Fields{
		ID: r.ID, At: r.At, Method: r.Method, Target: r.Target, Header: r.Header, NeedsModel: r.NeedsModel,
		Parent: r.Parent, Think: r.Think, ReplyTurn: r.ReplyTurn,
		Input: r.Input, Output: r.Output, Choices: r.Choices, HangUp: r.HangUp, Reference: r.Reference, Audio: r.Audio,
		Session: r.Session, SpawnedBy: r.SpawnedBy, Joins: r.Joins, Labels: r.Labels, ClientIDs: r.ClientIDs,
		Stateful: r.Stateful, OwnItems: r.OwnItems, RecordedReference: r.RecordedReference,
	}}
}

func public(r *load.Request) *Request {
	return &Request{
		ID: r.ID, At: r.At, Method: r.Method, Target: r.Target, Header: r.Header, Body: (*Body)(r.Body), NeedsModel: r.NeedsModel,
		Parent: r.Parent, Think: r.Think, ReplyTurn: r.ReplyTurn, Conversation: r.Conversation, Followers: r.Followers,
		Input: r.Input, Output: r.Output, Choices: r.Choices, HangUp: r.HangUp, Reference: r.Reference, Audio: r.Audio,
		Session: r.Session, SpawnedBy: r.SpawnedBy, Joins: r.Joins, Labels: r.Labels, ClientIDs: r.ClientIDs,
		Stateful: r.Stateful, OwnItems: r.OwnItems, RecordedReference: r.RecordedReference,
	}
}
