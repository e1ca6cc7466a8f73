package filter

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// A shaper makes of a stored exchange what a proxy with --record shape and the same
// key would have stored.
type shaper struct {
	taker     *shape.Taker
	concealer identity.Concealer
}

func newShaper(key []byte) *shaper {
	return &shaper{shape.NewTaker(key, nil), identity.NewConcealer(key)}
}

// dropContent leaves readable the labels that textLabels names, between commas.
func (s *shaper) dropContent(x *capture.Exchange, textLabels string) {
	api := dialect.ByName(x.Dialect)
	x.ErrorMessage, x.ErrorType, x.Reply.FinishReason = "", shape.Label(x.ErrorType), shape.Label(x.Reply.FinishReason)
	if api == nil {
		x.Model, x.ErrorType = "", ""
	} else if x.Request.Body != nil {
		request := content.RequestOf(x)
		// A request that cannot be read has no shape, and so is not replayed.
		if draft, begun, err := s.taker.Begin(request, nil); err == nil {
			reply := content.Answer(x)
			x.Request.Shape = draft.Finish(begun, reply.Input.Tokens, reply)
		}
		x.Lost.RequestBody = x.Lost.RequestBody || request.Err != nil
	}
	x.Request.Target, x.Request.Header = shape.Target(api, x.Request.Target), shape.Header(api, x.Request.Header)
	x.Request.Body, x.Reply.Body, x.Reply.Header = nil, nil, nil
	if speech := x.Speech; speech != nil {
		speech.Reference, speech.Transcript, speech.Clip = "", "", ""
	}
	x.Masked, x.Lost.ReplyBody = capture.Masked{}, false

	ids := &x.IDs
	for _, id := range []*string{&x.Session, &ids.Request, &ids.Trace, &ids.Reply, &ids.PreviousReply} {
		*id = s.concealer.Value(*id)
	}
	ids.Client = s.concealer.ClientIDs(ids.Client)
	for i, label := range x.Labels {
		if !slices.Contains(strings.Split(textLabels, ","), label.Name) {
			x.Labels[i].Value = s.concealer.Value(label.Value)
		}
	}
}
