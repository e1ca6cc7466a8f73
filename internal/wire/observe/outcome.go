package observe

import (
	"cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A replyState is what a reply's content says about its end. With the Ending,
// which is what the connection says, it decides the outcome.
type replyState uint8

const (
	// unfinished stops before the end of an answer.
	unfinished replyState = iota
	// oversized stops inside something that was too large to read.
	oversized
	// failed holds an error.
	failed
	// undecided may be whole. Only the HTTP framing can tell.
	undecided
	// finished holds every answer, so a client that leaves has missed nothing.
	finished
	// closed has the frame after which its API sends no more.
	closed
)

func (t *Tap) stateOf(req request, reply dialect.Reply, followed bool) replyState {
	switch {
	case reply.Failed:
		return failed
	case t.x.Reply.Status == 0:
		return unfinished
	case reply.Streamed && reply.Closed:
		return closed
	case reply.Unended:
		return oversized
	case !followed, reply.Endless && !reply.Finished:
		return undecided
	case !reply.Closed && (!reply.Streamed || !reply.Finished):
		return unfinished
	case !reply.Streamed && t.dialect == dialect.Transcription:
		return undecided // any text is a whole transcript
	case reply.Streamed && (t.ending == ClientLeft || reply.Renumbered):
		// A choice that the client asked for may not even have begun.
		switch {
		case reply.Choices >= req.choices():
		case reply.Renumbered:
			return unfinished // they were several after all, and only one ended
		default:
			return undecided
		}
	}
	return finished
}

// succeeded reports whether the client got all of a reply that held no error.
func (s replyState) succeeded(how Ending) bool {
	return s == closed || s == finished && how == ClientLeft || s >= undecided && how == Complete
}

func (t *Tap) setOutcome(state replyState, reply dialect.Reply) {
	x := t.x
	x.ErrorType, x.ErrorMessage = reply.ErrorType, cmp.Or(reply.ErrorMessage, t.endMessage)
	switch status := x.Reply.Status; {
	case t.ending == Unreachable:
		x.Outcome = capture.Unreachable
	case status != 0 && status/100 != 2:
		x.Outcome = capture.HTTPError
	case state == failed:
		x.Outcome = capture.StreamError
	case state.succeeded(t.ending):
		x.Outcome, x.ErrorMessage = capture.OK, ""
	case t.ending == ClientLeft:
		x.Outcome, x.ErrorMessage = capture.Cancelled, ""
	case t.ending == TimedOut:
		x.Outcome = capture.Timeout
	case t.ending == Broken:
		x.Outcome = capture.Truncated
	case state == oversized:
		x.Outcome, x.ErrorType = capture.Truncated, "too_large"
		x.ErrorMessage = "the reply was relayed but recorded as cut short: it unzips without bound, or ends inside a frame too large to read"
	default:
		x.Outcome, x.ErrorType = capture.Truncated, "unfinished"
		x.ErrorMessage = "the reply's body ended before it was a whole answer of this API"
	}
}
