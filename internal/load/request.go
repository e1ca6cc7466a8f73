package load

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A Request is trace.Request, where its fields are explained.
type Request struct {
	Fields
	Body *Body
}

// Fields is a request without its body.
type Fields struct {
	ID, Method, Target, Parent, Conversation, Reference string
	At, Think, HangUp, Audio                            time.Duration
	Header                                              []capture.Header
	NeedsModel                                          bool
	ReplyTurn, Followers, Choices                       int
	Input, Output                                       capture.Count

	Session, SpawnedBy string
	Joins              []string
	Labels             []capture.Label
	ClientIDs          []capture.ClientID
	Stateful           bool
	OwnItems           int
	RecordedReference  bool

	// The Trace fills in the rest. Dependents counts the links to the request, and
	// Place, from 0, says which of its session's SessionLen requests it is.
	Dependents, Place, SessionLen int
}

// Links yields the IDs of the requests that f waits for.
func (f *Fields) Links() iter.Seq[string] {
	return func(yield func(string) bool) {
		if f.Parent != "" && !yield(f.Parent) || f.SpawnedBy != "" && !yield(f.SpawnedBy) {
			return
		}
		slices.Values(f.Joins)(yield)
	}
}

// hasLinks reports whether f waits for any request.
func (f *Fields) hasLinks() bool { return f.Parent != "" || f.SpawnedBy != "" || len(f.Joins) > 0 }

// rename changes the request's ID, and those of its links, its session and its
// client alike.
func (f *Fields) rename(change func(id string) string) {
	f.Joins = slices.Clone(f.Joins)
	for i, id := range f.Joins {
		f.Joins[i] = change(id)
	}
	f.ClientIDs = slices.Clone(f.ClientIDs)
	for i, id := range f.ClientIDs {
		f.ClientIDs[i].Hash = change(id.Hash)
	}
	for _, id := range []*string{&f.ID, &f.Parent, &f.SpawnedBy, &f.Session, &f.Conversation} {
		if *id != "" {
			*id = change(*id)
		}
	}
}

// JSONHeader is the header that nearly every request has.
var JSONHeader = []capture.Header{{Name: "Content-Type", Value: "application/json"}}

// open undoes the encoding of body, which is r's.
func (r *Request) open(body []byte) *content.Request {
	return content.Open(dialect.ByPath(r.Target), r.Header, body)
}

// Check refuses a request that could not be written as one HTTP request.
func (r *Request) Check() error {
	switch {
	case r.ID == "":
		return errors.New("it has no id")
	case r.At < 0 || r.Think < 0 || r.HangUp < 0 || r.Audio < 0:
		return errors.New("it has a negative time")
	case r.ReplyTurn < 0 || r.OwnItems < 0 || r.Choices < 0 || r.Input.Tokens < 0 || r.Output.Tokens < 0:
		return errors.New("it has a negative count")
	case r.Method != "" && !isToken(r.Method):
		return fmt.Errorf("%.40q is not an HTTP method", r.Method)
	case !strings.HasPrefix(r.Target, "/") || strings.ContainsFunc(r.Target, func(c rune) bool { return c <= ' ' || c == unicode.MaxASCII }):
		return fmt.Errorf("the target %.200q is not a path such as /v1/chat/completions", r.Target)
	}
	for _, l := range r.Labels {
		if l.Name == "" || !utf8.ValidString(l.Name) {
			return fmt.Errorf("%.40q is not the name of a label", l.Name)
		}
	}
	for _, id := range r.ClientIDs {
		name, inHeader := strings.CutPrefix(id.Place, "header:")
		placed := inHeader && isToken(name) || strings.HasPrefix(id.Place, "body:")
		if id.Role == "" || id.Hash == "" || !placed {
			return fmt.Errorf(`the client id at %.80q needs a role, a hash and a place such as "header:x-session-id"`, id.Place)
		}
	}
	for _, h := range r.Header {
		if !isToken(h.Name) || strings.ContainsAny(h.Value, "\r\n\x00") {
			return fmt.Errorf("the header %.80q is not valid", h.Name)
		}
		if isSendersHeader(h.Name) {
			return fmt.Errorf("the header %s is for the sender to set", h.Name)
		}
	}
	return nil
}

// isToken reports whether s is a token of RFC 9110.
func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(c rune) bool {
		return c <= ' ' || c >= unicode.MaxASCII || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	})
}

// isSendersHeader reports whether a header is about the connection or the framing.
func isSendersHeader(name string) bool {
	switch strings.ToLower(name) {
	case "host", "content-length", "transfer-encoding", "connection", "expect":
		return true
	}
	return false
}
