// Package identity finds who sent a request: its labels, its own ids, and those
// of its session and agent. It also writes fresh ids where a request had them.
package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/credential"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

const (
	// RequestIDHeader names a request, in its own head or in its reply's.
	RequestIDHeader = "x-request-id"
	traceHeader     = "traceparent"
	previousMember  = "previous_response_id"

	hashBytes    = 8
	maxRequestID = 256
)

// Hash returns what a full capture stores for the id of a session or an agent:
// the first 16 digits of its SHA-256.
func Hash(id string) string {
	sum := sha256.Sum256([]byte(id))
	var digits [2 * hashBytes]byte
	hex.Encode(digits[:], sum[:hashBytes])
	return string(digits[:])
}

// Of returns the hash of the id that has a role, or "". Where clients disagree,
// as behind a gateway that adds its own, the first counts.
func Of(ids []capture.ClientID, role capture.IDRole) string {
	for _, id := range ids {
		if id.Role == role {
			return id.Hash
		}
	}
	return ""
}

func (r *Request) ids() (ids capture.IDs) {
	if len(r.header)+len(r.members) == 0 {
		return ids
	}
	ids.Request = RequestID(headerValue(r.header, RequestIDHeader))
	ids.Trace = traceID(headerValue(r.header, traceHeader))
	if id := r.member(previousMember).Str; len(id) <= dialect.MaxReplyID {
		ids.PreviousReply = strings.Clone(id)
	}
	ids.Client = r.clientIDs()
	return ids
}

// RequestID returns what is stored of the value of an X-Request-Id.
func RequestID(value string) string {
	if len(value) > maxRequestID {
		return ""
	}
	return credential.MaskValue(value)
}

// traceID takes the second field of a W3C traceparent. One of all zeros is invalid.
func traceID(traceparent string) string {
	const from, to = len("00-"), len("00-") + 32
	if len(traceparent) <= to || traceparent[from-1] != '-' || traceparent[to] != '-' {
		return ""
	}
	id := traceparent[from:to]
	if strings.Trim(id, "0123456789abcdef") != "" || strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

func (r *Request) clientIDs() []capture.ClientID {
	var (
		found  = make([]capture.ClientID, 0, 16)
		values = make([]string, 0, 16) // of found
		// Places that follow each other often share a holder.
		holder string
		last   *place
	)
	for i := range places {
		p := &places[i]
		if p.echo && len(found) == 0 {
			break
		}
		if last == nil || p.header != last.header || p.member != last.member || p.inner != last.inner {
			holder, last = r.holder(p), p
		}
		if holder == "" {
			continue
		}
		id := p.idIn(holder)
		switch same := slices.Index(values, id); {
		case id == "", p.echo && same < 0:
			continue
		case p.echo:
			found = append(found, capture.ClientID{Role: found[same].Role, Place: p.name, Hash: found[same].Hash})
		case same >= 0:
			found = append(found, capture.ClientID{Role: p.role, Place: p.name, Hash: found[same].Hash})
		default:
			found = append(found, capture.ClientID{Role: p.role, Place: p.name, Hash: Hash(id)})
		}
		values = append(values, id)
	}
	return append([]capture.ClientID(nil), found...)
}

// holder returns the header's value or the body's string that a place lies in.
func (r *Request) holder(p *place) string {
	if p.header != "" {
		return headerValue(r.header, p.header)
	}
	return p.holderIn(r.member(p.member))
}

// headerValue is capture.HeaderValue, but compares lengths first.
func headerValue(header []capture.Header, name string) string {
	for i := range header {
		if h := &header[i]; len(h.Name) == len(name) && (h.Name == name || strings.EqualFold(h.Name, name)) {
			return h.Value
		}
	}
	return ""
}
