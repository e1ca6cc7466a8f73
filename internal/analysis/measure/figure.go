// Package measure turns exchanges into figures. It reads no file and no clock.
//
// A [Figure], such as TTFT, is defined for one exchange. A [Tally] takes exchanges one
// at a time and gives their [Summary], with a [Distribution] of each figure. What was
// not observed is [Absent], and never zero.
package measure

import (
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A Figure is a kind of latency, by its name in flags and JSON keys.
type Figure string

// The figures. docs/reference/metrics.md defines them.
const (
	FigureTTFT Figure = "ttft"
	FigureTPOT Figure = "tpot"
	FigureITL  Figure = "itl"
	FigureE2EL Figure = "e2el"
	FigureTTFC Figure = "ttfc"
	FigureTTFA Figure = "ttfa"
	FigureLag  Figure = "lag"
)

// Figures lists every figure in the order of a report.
var Figures = []Figure{FigureTTFT, FigureTPOT, FigureITL, FigureE2EL, FigureTTFC, FigureTTFA, FigureLag}

// The wait for a slot, and E2EL with that wait, by vLLM's names.
const (
	FigureQueue      Figure = "client_queue_time"
	FigureQueuedE2EL Figure = "e2el_including_client_queue"
)

// QueueFigures are in a summary only if bench, asked for them, puts them there.
var QueueFigures = []Figure{FigureQueue, FigureQueuedE2EL}

// Of returns the exchange's value of the figure, or false if it has none. ITL
// has many values, so it is only to be had from AppendGaps.
func (f Figure) Of(x *capture.Exchange) (time.Duration, bool) {
	switch f {
	case FigureTTFT:
		return TTFT(x)
	case FigureTPOT:
		return TPOT(x)
	case FigureE2EL:
		return E2EL(x)
	case FigureTTFC:
		return TTFC(x)
	case FigureTTFA:
		return TTFA(x)
	case FigureTTFS:
		return TTFS(x)
	case FigureUnderrun:
		return Underrun(x)
	case FigureLag:
		return Lag(x)
	case FigureQueue:
		return x.Lag.Slot, x.Outcome == capture.OK
	case FigureQueuedE2EL:
		e2el, ok := E2EL(x)
		return x.Lag.Slot + e2el, ok
	default:
		return 0, false
	}
}

// onePieceSpan is the spread of output below which there is no pace to measure.
const onePieceSpan = time.Millisecond

// Failed reports whether the outcome is neither ok nor cancelled.
func Failed(x *capture.Exchange) bool {
	return x.Outcome != capture.OK && x.Outcome != capture.Cancelled
}

// TTFT is the time to the first output of a streamed reply, ok or cancelled.
func TTFT(x *capture.Exchange) (time.Duration, bool) {
	if Failed(x) || !x.Reply.Streamed || len(x.Reply.Events) == 0 {
		return 0, false
	}
	return x.Reply.Events[0].At, true
}

// TTFC is the time to the first frame of any kind.
func TTFC(x *capture.Exchange) (time.Duration, bool) {
	_, hasOutput := TTFT(x)
	if !hasOutput && x.Outcome != capture.OK || !x.Reply.Streamed {
		return 0, false
	}
	return x.Reply.FirstFrame, x.Reply.FirstFrame > 0
}

// TTFA is the time to the first output that is not reasoning.
func TTFA(x *capture.Exchange) (time.Duration, bool) {
	if _, ok := TTFT(x); !ok {
		return 0, false
	}
	for i, event := range x.Reply.Events {
		if event.Reasoning {
			continue
		}
		// A client can only hold back what follows the first output.
		if x.HeldBack && i > 0 {
			break
		}
		return event.At, true
	}
	return 0, false
}

// E2EL is the time to the end of an ok reply that no client held back.
func E2EL(x *capture.Exchange) (time.Duration, bool) {
	if x.Outcome != capture.OK || x.HeldBack {
		return 0, false
	}
	at := finish(x)
	return at, at > 0
}

// finish is when an ok reply was complete. The end of the exchange stands in
// where the last frames were not decoded.
func finish(x *capture.Exchange) time.Duration {
	reply := &x.Reply
	undecoded := x.Lost.Times && len(reply.Events) > 0 && reply.Finish <= reply.Events[len(reply.Events)-1].At
	if reply.Finish == 0 || undecoded {
		return reply.End
	}
	return reply.Finish
}

// End is when the exchange was over for its client. The API ends an ok reply,
// though the server may leave its body open.
func End(x *capture.Exchange) time.Duration {
	if x.Outcome == capture.OK {
		return finish(x)
	}
	return max(x.Reply.End, x.Reply.Finish)
}

// noOutput reports whether an ok generation held no output. The transcript of
// silence is rightly empty.
func noOutput(x *capture.Exchange) bool {
	r := &x.Reply
	if x.Outcome != capture.OK || len(r.Events) > 0 || x.Speech != nil || x.Dialect == "" {
		return false
	}
	// Captures of 0.1.0 have no Empty.
	return r.Empty || r.Streamed && r.FirstFrame > 0 && !x.Lost.Times && !pooling(x) || x.Usage.Output.Source != "" && x.Usage.Output.Tokens == 0
}

// TPOT is the time per output token after the first, of an ok reply that no
// client held back.
func TPOT(x *capture.Exchange) (time.Duration, bool) {
	if x.Outcome != capture.OK || x.HeldBack {
		return 0, false
	}
	return paceOf(x).perToken()
}

func outputSpan(x *capture.Exchange) time.Duration {
	events := x.Reply.Events
	if !x.Reply.Streamed || len(events) == 0 {
		return 0
	}
	return events[len(events)-1].At - events[0].At
}

func oneChoice(events []capture.Event) bool {
	for i := range events {
		if events[i].Choice != events[0].Choice {
			return false
		}
	}
	return true
}

// AppendGaps appends the exchange's values of ITL: the times between consecutive
// output events of one choice.
func AppendGaps(gaps []time.Duration, x *capture.Exchange) []time.Duration {
	if Failed(x) || x.HeldBack || outputSpan(x) <= onePieceSpan {
		return gaps
	}
	events := x.Reply.Events
	if oneChoice(events) {
		for i := 1; i < len(events); i++ {
			gaps = append(gaps, events[i].At-events[i-1].At)
		}
		return gaps
	}
	last := map[int32]time.Duration{}
	for _, event := range events {
		if before, ok := last[event.Choice]; ok {
			gaps = append(gaps, event.At-before)
		}
		last[event.Choice] = event.At
	}
	return gaps
}

// OnePiece reports whether an ok reply's output came all at once, streamed or
// not. A reply that generates nothing, such as an embedding, has no pieces.
func OnePiece(x *capture.Exchange) bool {
	if x.Outcome != capture.OK || AsksForSpeech(x) {
		return false
	}
	if !x.Reply.Streamed {
		return x.Usage.Output.Tokens > 0 || x.Speech != nil
	}
	return len(x.Reply.Events) > 0 && !x.Lost.Times && paceOf(x).onePiece()
}

// GaveUp returns how long a client waited, if it left before any output.
func GaveUp(x *capture.Exchange) (time.Duration, bool) {
	reply := &x.Reply
	// Without events to go by, any byte of the body may have been output.
	undecoded := x.Dialect == "" || x.Lost.Times || !reply.Streamed && !AsksForSpeech(x)
	_, sounded := TTFS(x)
	if x.Outcome != capture.Cancelled || len(reply.Events) > 0 || sounded || undecoded && reply.Size > 0 {
		return 0, false
	}
	return reply.End, true
}

// Lag is the time from when an ok or cancelled request was due to its start.
func Lag(x *capture.Exchange) (time.Duration, bool) {
	if Failed(x) || x.Due.IsZero() {
		return 0, false
	}
	return max(x.Start.Sub(x.Due), 0), true
}

// Lateness is the part of the lag that is tokentape's own doing.
func Lateness(x *capture.Exchange) (time.Duration, bool) {
	lag, ok := Lag(x)
	// With no reply, Start may be when an attempt was abandoned.
	if !ok || x.Outcome != capture.OK && x.Reply.Status == 0 {
		return 0, false
	}
	return max(lag-x.Lag.Upload-x.Lag.Slot-x.Lag.Turn-x.Lag.Connect, 0), true
}
