package observe

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// keepShapeOnly takes all content out of the exchange.
func (t *Tap) keepShapeOnly(req *content.Request, reply dialect.Reply) {
	x := t.x
	x.Request.Body, x.ErrorMessage = nil, ""
	x.Request.Target = shape.Target(t.dialect, x.Request.Target)
	x.Request.Header = append(shape.Header(t.dialect, x.Request.Header), unreadableMark(x.Request.Header)...)
	x.Reply.Header = unreadableMark(x.Reply.Header)
	x.ErrorType, x.Reply.FinishReason = shape.Label(x.ErrorType), shape.Label(x.Reply.FinishReason)
	if t.dialect == nil {
		x.Model, x.ErrorType = "", ""
		return
	}
	// A request that cannot be read has no shape, and so is not replayed.
	if s, err := t.recorder.shapes.Take(shape.Source{Request: req, PromptTokens: reply.Input.Tokens, Reply: reply}); err == nil {
		x.Request.Shape = s.JSON()
	}
	x.Lost.RequestBody = x.Lost.RequestBody || req.Err != nil
}

// unreadableMark keeps, for the report's warning, the fact that we could not read
// an encoding. Its name is the client's or the engine's text, and is not kept.
func unreadableMark(header []capture.Header) []capture.Header {
	if content.Readable(header) {
		return nil
	}
	return []capture.Header{{Name: "Content-Encoding", Value: "unknown"}}
}
