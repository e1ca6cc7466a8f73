package capture

// A Label is a name and a short value on an exchange, such as tenant=acme.
type Label struct {
	Name, Value string
}

// IDs are the names that the client and the engine gave an exchange. In a
// shape-only capture each is a keyed hash.
type IDs struct {
	// Request is the X-Request-Id of the request, else of the reply.
	Request string
	// Trace is the trace id in the request's traceparent.
	Trace string
	// Reply is the id in the reply's body, such as "chatcmpl-1" or "resp_1".
	Reply string
	// PreviousReply is the request's previous_response_id.
	PreviousReply string
	// Client says which session and agent sent the request.
	Client []ClientID
}

// A ClientID is an id of a session or an agent, and where the request had it.
type ClientID struct {
	Role IDRole
	// Place is "header:" and a name in lower case, or "body:" and a JSON path.
	Place string
	// Hash stands for the id, which may be a secret. It depends on neither Role nor Place.
	Hash string
}

// IDRole says what a ClientID names.
type IDRole string

// The roles.
const (
	SessionID IDRole = "session" // all agents of one task
	AgentID   IDRole = "agent"   // one thread of turns
	ParentID  IDRole = "parent"  // the agent that spawned this one
)
