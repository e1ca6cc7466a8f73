package observe

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/credential"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// maskAndIdentify does both in one pass over the request's body. The same pass
// tells whether the conversation may hold audio, so that no other is parsed for it.
// A request whose body was lost has only the ids and labels of its header.
func (t *Tap) maskAndIdentify(req request) (found identity.Found, mayHaveAudio bool) {
	if t.early != nil {
		return t.early.found, true // only a shape is taken early, and that needs no mask
	}
	inConversation := false
	visit := func(name, json []byte) {
		if json == nil {
			mayHaveAudio = mayHaveAudio || inConversation
			return
		}
		inConversation = string(name) == "messages" || string(name) == "input"
		t.identity.Member(name, json)
	}
	open := req.(openRequest)
	if t.recorder.masks() {
		t.sent.Mask(t.x, open.Body, visit)
	} else {
		credential.Visit(open.Body, visit)
	}
	return t.finishIdentity(open), mayHaveAudio
}

func (t *Tap) finishIdentity(req openRequest) identity.Found {
	t.identity.Form(req.ContentType, req.Body)
	return t.identity.Finish(t.recorder.masks())
}

func (t *Tap) setIdentity(found identity.Found, reply dialect.Reply) {
	x := t.x
	ofReply := x.IDs.Request
	x.IDs = found.IDs
	if x.IDs.Reply = reply.ID; x.IDs.Request == "" {
		x.IDs.Request = identity.RequestID(ofReply)
	}
	x.Labels = slices.Concat(x.Labels, found.Labels)
}

// storeIdentity adds the headers that the rules keep and, for a shape, hashes those,
// the ids and the labels.
func (t *Tap) storeIdentity(found identity.Found) {
	o, x := &t.recorder.options, t.x
	// Those of the allow-list are stored by its rules.
	kept := slices.DeleteFunc(found.Header, func(h capture.Header) bool {
		return slices.ContainsFunc(requestHeaders, func(name string) bool { return strings.EqualFold(name, h.Name) })
	})
	if o.ShapeKey != nil {
		c := identity.NewConcealer(o.ShapeKey)
		c.Conceal(x, o.Identity.TextLabels())
		for i, h := range kept {
			kept[i].Value = c.Value(h.Value)
		}
	}
	x.Request.Header = append(x.Request.Header, kept...)
}

// requestIDIn takes the raw header of a reply. Anthropic's API leaves out the X-.
func requestIDIn(header []byte) string {
	const name = identity.RequestIDHeader + ":"
	for line := range bytes.Lines(header) {
		for _, name := range [...]string{name, name[len("x-"):]} {
			if len(line) > len(name) && line[len(name)-1] == ':' && strings.EqualFold(string(line[:len(name)]), name) {
				value := bytes.TrimSpace(line[len(name):])
				return string(value[:min(len(value), maxHeaderValue)])
			}
		}
	}
	return ""
}
