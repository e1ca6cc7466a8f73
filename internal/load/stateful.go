package load

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/skip"
	"github.com/tokentape/tokentape/internal/store/spool"
)

// A trace holds each stateful turn of the Responses API with its whole history, so
// that it can be counted, copied and sent without the turns before it. A replay takes
// the history off again where the engine has stored it.

const (
	noInput    = "a stateful turn with no input, whose history is not in the source"
	notRebuilt = "a stateful turn whose history is too large or cannot be read"
	noHistory  = "Some turns have a previous_response_id whose reply is not in the source, or is before --since, so their history cannot be rebuilt. " +
		"They are sent without that id, and their conversations' prompts are shorter than they were."
)

// storedReplies holds what the recorded engine stored of the replies that later turns name.
type storedReplies struct {
	replyReader
	// named holds the ids that turns name. It is read at the first Responses request.
	named map[string]bool
	byID  map[string]storedReply
	// live says that the later turns are yet to come, so any reply may be named.
	live bool
}

// wants reports whether a later turn may name x's reply. The first release stored no ids.
func (s *storedReplies) wants(ctx context.Context, x *capture.Exchange) bool {
	if s.live {
		return true
	}
	if s.named == nil {
		s.named, s.byID = map[string]bool{}, map[string]storedReply{}
		query := s.query
		query.RequestBodies, query.ReplyBodies = false, false
		// The caller's own reading meets any error.
		for other, err := range s.reader.ExchangesContext(ctx, query) {
			if err == nil {
				s.named[other.IDs.PreviousReply] = true
			}
		}
	}
	return x.IDs.Reply == "" || s.named[x.IDs.Reply]
}

type storedReply struct {
	requestID, session string
	end                time.Time
	// request has its own history.
	request *Body
	header  []capture.Header
	// partial says that this history lacks its beginning.
	partial bool
	// Of a shape's reply only tokens is known.
	output *Body
	text   spool.Digest
	tokens int
	// spool holds the two bodies.
	spool *Spool
}

// rebuild gives r, the request of x, its history and its parent if it is a stateful
// turn, and reports whether that history lacks its beginning. It must see exchanges in
// order of start, those that are left out too, with the request's body or shape.
func (b *Builder) rebuild(ctx context.Context, stored *storedReplies, x *capture.Exchange, r *Request) (partial bool, err error) {
	if x.Dialect != dialect.Responses.Name() || r.Body == nil {
		return false, nil
	}
	previous, stores := x.IDs.PreviousReply, true
	if r.Body.form == Exact {
		previous, stores = dialect.StoredState(content.RequestOf(x).Body)
	}
	if parent, known := stored.byID[previous]; known && parent.request.form == r.Body.form {
		if r.Parent != parent.requestID {
			r.Parent, r.Think = parent.requestID, max(0, x.Due.Add(x.Lag.Turn).Sub(parent.end))
		}
		r.Session, partial, err = parent.session, parent.partial, b.addHistory(r, parent)
	} else if previous != "" {
		partial, err = true, b.withoutState(r)
	}
	if err == nil && stores && stored.wants(ctx, x) {
		err = stored.add(ctx, b.Spool, x, r, partial)
	}
	return partial, err
}

func (s *storedReplies) add(ctx context.Context, into *Spool, x *capture.Exchange, r *Request, partial bool) (err error) {
	id, own := x.IDs.Reply, storedReply{
		requestID: r.ID, session: r.Session, end: x.Start.Add(measure.End(x)),
		spool: into, header: r.Header, partial: partial, tokens: x.Usage.Output.Tokens - x.Reply.ReasoningTokens,
	}
	if r.Body.form == Exact {
		reply := s.answer(ctx, x)
		if !reply.HasText {
			return nil
		}
		id, own.text = reply.ID, spool.DigestOf([]byte(reply.Text))
		if own.output, err = into.KeepBody(HeldBody(Exact, reply.History())); err != nil {
			return err
		}
	}
	if id != "" {
		r.Body, err = into.KeepBody(r.Body)
		own.request = r.Body
		s.byID[id] = own
	}
	return err
}

func (b *Builder) addHistory(r *Request, parent storedReply) error {
	turn, err := r.Body.load()
	before, beforeErr := parent.request.load()
	output, outputErr := parent.output.Bytes()
	if err := cmp.Or(err, beforeErr, outputErr); err != nil {
		return err
	}
	if parent.partial {
		r.Input = capture.Count{} // the engine counted more than we have
	}
	if r.Stateful, r.ReplyTurn = true, 0; r.Body.form == Shaped {
		return addShapedHistory(r, turn, before, parent.tokens)
	}
	whole, own, err := dialect.WithHistory(r.open(turn).Body, content.Open(nil, parent.header, before).Body, output)
	if err != nil || len(whole) > MaxBody {
		return skip.For(notRebuilt)
	}
	r.Body, r.Header, r.OwnItems = HeldBody(Exact, whole), content.PlainHeader(r.Header), own
	request := r.open(whole)
	if r.Input.Source != capture.FromEngine {
		r.Input = b.count.Prompt(request)
	}
	prompt, _ := request.Prompt()
	for i, t := range slices.Backward(prompt.Turns) {
		if t.Role == "assistant" {
			if text := t.Text(); text != "" && t.Calls() == nil && spool.DigestOf([]byte(text)) == parent.text {
				r.ReplyTurn = i
			}
			break
		}
	}
	return nil
}

func addShapedHistory(r *Request, turn, before []byte, replyTokens int) error {
	s, err := shape.Parse(turn)
	history, historyErr := shape.Parse(before)
	if err = cmp.Or(err, historyErr); err == nil {
		r.OwnItems, err = s.WithHistory(history, replyTokens)
	}
	if err != nil {
		return skip.For(notRebuilt)
	}
	if r.Body = HeldBody(Shaped, s.JSON()); !history.Called {
		r.ReplyTurn = len(history.Turns)
	}
	if r.Input.Source != capture.FromEngine {
		r.Input = capture.Count{Tokens: s.Tokens(), Source: capture.Estimated}
	}
	return nil
}

// dropUnknownState edits a request that still names a recorded reply, for which any
// other engine would refuse it.
func (b *Builder) dropUnknownState(r *Request) error {
	if r.Body == nil || r.Body.form != Exact || dialect.ByPath(r.Target) != dialect.Responses {
		return nil
	}
	body, err := r.Body.load()
	if previous, _ := dialect.StoredState(r.open(body).Body); previous == "" {
		return err
	}
	b.Warnf(noHistory)
	return b.withoutState(r)
}

// withoutState makes a first turn of a stateful one whose history is not known.
func (b *Builder) withoutState(r *Request) error {
	body, err := r.Body.load()
	if r.Input, r.Stateful = (capture.Count{}), false; err != nil || r.Body.form != Exact {
		return err
	}
	alone, items, err := dialect.WithHistory(r.open(body).Body, nil, nil)
	if err != nil || items == 0 {
		return skip.For(noInput)
	}
	r.Body, r.Header = HeldBody(Exact, alone), content.PlainHeader(r.Header)
	r.Input = b.count.Prompt(r.open(alone))
	return nil
}

// Stateful reports whether any request is a stateful turn.
func (t *Trace) Stateful() bool { return t.stateful }
