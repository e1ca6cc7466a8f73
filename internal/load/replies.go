package load

import (
	"context"
	"iter"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A replyReader gives the replies of a query that may not have asked for their bodies.
type replyReader struct {
	reader exchangeReader
	query  capture.Query
	// next reads the query again with the replies' bodies. Few captures need it.
	next func() (*capture.Exchange, error, bool)
	stop func()
}

// answer is content.Answer. It must see exchanges in the query's order, each once at most.
func (r *replyReader) answer(ctx context.Context, x *capture.Exchange) dialect.Reply {
	if r.query.ReplyBodies {
		return content.Answer(x)
	}
	if r.next == nil {
		query := r.query
		query.RequestBodies, query.ReplyBodies = false, true
		r.next, r.stop = iter.Pull2(r.reader.ExchangesContext(ctx, query))
	}
	for {
		whole, err, ok := r.next()
		if !ok || err != nil {
			return dialect.Reply{}
		}
		if whole.Run == x.Run && whole.Number == x.Number {
			return content.Answer(whole)
		}
	}
}

// describeReply gives request, which is x's, what a replay needs of the recorded reply.
// No exchange is asked for both its choices and its transcript.
func (r *replyReader) describeReply(ctx context.Context, x *capture.Exchange, request *Request) {
	request.Choices, request.Reference = r.fewerChoices(ctx, x), r.transcript(ctx, x)
	request.RecordedReference = request.Reference != ""
}

// transcript returns what a recogniser heard in x's audio, or "". A translation is
// none, and a shape has no audio to hear again.
func (r *replyReader) transcript(ctx context.Context, x *capture.Exchange) string {
	if x.Outcome != capture.OK || x.Dialect != dialect.Transcription.Name() || x.Request.Shape != nil ||
		strings.HasSuffix(dialect.BarePath(x.Request.Target), "/translations") {
		return ""
	}
	return strings.TrimSpace(r.answer(ctx, x).Text)
}

func (r *replyReader) close() {
	if r.stop != nil {
		r.stop()
	}
}
