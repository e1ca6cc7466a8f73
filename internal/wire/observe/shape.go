package observe

import (
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// keepShapeOnly takes all content out of the exchange.
func (t *Tap) keepShapeOnly(req *request, reply dialect.Reply) {
	x := t.x
	x.Request.Body, x.ErrorMessage = nil, ""
	x.Request.Target, x.Request.Header = shape.Target(t.dialect, x.Request.Target), shape.Header(t.dialect, x.Request.Header)
	x.Reply.Header = nil
	x.ErrorType, x.Reply.FinishReason = shape.Label(x.ErrorType), shape.Label(x.Reply.FinishReason)
	if t.dialect == nil {
		x.Model, x.ErrorType = "", ""
		return
	}
	// A request that cannot be read has no shape, and so is not replayed.
	s, err := t.recorder.shapes.Take(shape.Source{
		Dialect: t.dialect, ContentType: req.contentType, Body: req.body,
		PromptTokens: reply.Input.Tokens, Reply: reply,
	})
	if err == nil {
		x.Request.Shape = s.JSON()
	}
}
