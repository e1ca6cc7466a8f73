package filter

import (
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// A shaper makes of a stored exchange what a proxy with --record shape and the same
// key would have stored. The headers of --keep-header are dropped and not hashed, and
// the Origin of a replay's exchange stays.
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
	if api != nil && x.Request.Body != nil {
		request := content.RequestOf(x)
		// A request that cannot be read has no shape, and so is not replayed.
		if draft, begun, err := s.taker.Begin(request, nil); err == nil {
			reply := content.Answer(x)
			x.Request.Shape = draft.Finish(begun, reply.Input.Tokens, reply)
		}
		x.Lost.RequestBody = x.Lost.RequestBody || request.Err != nil
	}
	shape.Strip(api, x)
	s.concealer.Conceal(x, strings.Split(textLabels, ","))
}
