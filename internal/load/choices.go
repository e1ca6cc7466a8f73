package load

import (
	"bytes"
	"context"
	"strconv"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// A choiceCounter finds the replies with fewer choices than their requests asked
// for, as Ollama and TGI give. It must see exchanges in the query's order.
type choiceCounter struct{ replyReader }

// describeReply gives r, the request of x, what a replay needs of the recorded reply.
// No exchange is asked for both its choices and its transcript, so they share a reader.
func (c *choiceCounter) describeReply(ctx context.Context, x *capture.Exchange, r *Request) {
	r.Choices, r.Reference = c.ifFewer(ctx, x), c.transcript(ctx, x)
	r.RecordedReference = r.Reference != ""
}

// ifFewer returns how many choices came, or 0 if that is all or is not known.
func (c *choiceCounter) ifFewer(ctx context.Context, x *capture.Exchange) int {
	request, key := content.RequestOf(x), []byte(`"n"`)
	if x.Outcome != capture.OK || request.Dialect == dialect.Transcription || !bytes.Contains(request.Body, key) && !bytes.Contains(x.Request.Shape, key) {
		return 0
	}
	settings := request.Dialect.Settings(request.ContentType, request.Body)
	if s, err := shape.Parse(x.Request.Shape); err == nil {
		settings = s.Settings
	}
	asked, _ := strconv.Atoi(string(settings["n"]))
	if asked < 2 {
		return 0
	}
	if came := c.count(ctx, x); came < asked {
		return came
	}
	return 0
}

func (c *choiceCounter) count(ctx context.Context, x *capture.Exchange) int {
	if x.Reply.Streamed && !x.Lost.Times {
		seen := map[int32]bool{}
		for _, e := range x.Reply.Events {
			seen[e.Choice] = true
		}
		return len(seen)
	}
	return c.answer(ctx, x).Choices
}
