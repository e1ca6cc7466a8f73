package datasets

import (
	"cmp"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/skip"
	"github.com/tokentape/tokentape/internal/wire/observe"
)

// A call is a request and its reply as another tool recorded them.
type call struct {
	interval
	target string
	// header and replyHeader are "Name: value\r\n" lines.
	header, replyHeader []byte
	body                []byte
	// status is 0, and reply nil, where they are not known.
	status int
	reply  []byte
	// input and output are the counts that the source states beside the reply.
	input, output int
}

const jsonHeader = "Content-Type: application/json\r\n"

// record fills s with the exchange that the proxy would have stored of c: with the
// same allow-lists of headers and parameters, the same ids, and credentials masked.
func (dec *rowDecoder) record(c *call, s *Sample) {
	if dec.recorder == nil {
		dec.exchanges = make(chan *capture.Exchange, 1)
		dec.recorder = observe.NewRecorder(observe.Options{Buffer: 16 * maxRowBytes, Sink: func(x *capture.Exchange) { dec.exchanges <- x }})
	}
	start, end := time.Unix(0, int64(c.start)).UTC(), time.Unix(0, int64(c.end)).UTC()
	tap := dec.recorder.Begin(observe.Request{
		Due: start, Method: http.MethodPost, Target: c.target, Header: c.header,
		Done: func(*capture.Exchange, dialect.Reply) {}, // which has the exchange decoded at once
	})
	tap.RequestBody(c.body)
	tap.RequestDone()
	tap.Start(start, capture.Lag{})
	if c.status != 0 {
		tap.Head(end, c.status, c.replyHeader)
		tap.Body(end, false, c.reply)
	}
	tap.End(end, observe.Complete, "")
	x := <-dec.exchanges

	x.Run, x.Number = dec.kind.name, uint64(s.Row)
	if c.status/100 == 2 && len(c.reply) == 0 {
		x.Outcome, x.ErrorType, x.ErrorMessage, x.Lost.ReplyBody, x.Usage.Output = capture.OK, "", "", true, capture.Count{}
	}
	if c.input > 0 {
		x.Usage.Input = capture.Count{Tokens: c.input, Source: capture.FromEngine}
	}
	if c.output > 0 {
		x.Usage.Output = capture.Count{Tokens: c.output, Source: capture.FromEngine}
	}
	s.Exchange, s.Model, s.At, s.Duration = x, x.Model, c.start, c.end-c.start
}

// onlyLengths fills s for a call whose prompt was not recorded.
func (c *call) onlyLengths(s *Sample) error {
	s.At, s.Duration, s.InputTokens, s.OutputTokens = c.start, c.end-c.start, c.input, c.output
	if cmp.Or(c.input, c.output) == 0 {
		return skip.For("neither a prompt nor token counts")
	}
	return checkLengths(s)
}

// hashed returns what stands for the id of a live session, which may be a secret.
func hashed(id value) string {
	if id.label() == "" {
		return ""
	}
	return identity.Hash(id.label())
}
