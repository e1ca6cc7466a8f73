// Package why says where a request's time went.
//
// It prefers the times that the engine reported. What those leave open it infers from
// the engine's steps, which package steps finds and fits in a window of the traffic
// around the request, so that the work does not grow with the capture. What a step
// took beyond its decode cost goes to the waiting prompts, in order of arrival. Where
// replies give no cached count, prompts count as uncached in the fit.
package why

import (
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// The sources of a Split.
const (
	FromEngine = "engine"   // the times in the reply
	Inferred   = "inferred" // the steps in the chunks of all streams
)

// A Split says where a request's time went. What cannot be told is measure.Absent.
type Split struct {
	// Source is empty if nothing is known. Stalled is inferred whatever it says.
	Source string
	// These are in milliseconds.
	Queue, Prefill, Decode, Stalled measure.Number
	// Load is the part of Queue in which the request waited for the model to be in memory.
	Load measure.Number
	// StalledBy has the ids of the prompts that held the request up.
	StalledBy []string
	// Reason is a clause that says why nothing was inferred.
	Reason string
}

// Unknown is the Split that tells nothing.
func Unknown() Split {
	return Split{Queue: measure.Absent, Prefill: measure.Absent, Decode: measure.Absent, Stalled: measure.Absent, Load: measure.Absent}
}

// Reported splits a request's time by what the engine said of it.
func Reported(x *capture.Exchange) Split {
	t, s := x.Reply.EngineTimes, Unknown()
	if t == (capture.EngineTimes{}) || !fits(t, max(x.Reply.End, x.Reply.Finish)) {
		return s
	}
	s.Source = FromEngine
	s.Queue, s.Load, s.Prefill, s.Decode = reported(t.Queue), reported(t.Load), reported(t.Prefill), reported(t.Decode)
	if t.Queue == 0 && t.Prefill > 0 {
		s.Queue = waitBeforePrefill(x)
	}
	return s
}

func reported(d time.Duration) measure.Number {
	if d <= 0 {
		return measure.Absent
	}
	return measure.Milliseconds(d)
}

// fits reports whether the times can be this request's. A gateway that answers from
// its cache repeats those of an earlier one.
func fits(t capture.EngineTimes, lasted time.Duration) bool {
	slack := 5*time.Millisecond + lasted/100 // the two clocks may differ
	return t.Queue+t.Load+t.Prefill+t.Decode <= lasted+slack
}

// waitBeforePrefill counts back from the first output and from the end. Either can
// only come out too long, as the first does where an engine holds back a tool call
// until it is whole, so the shorter is taken.
func waitBeforePrefill(x *capture.Exchange) measure.Number {
	t, events := x.Reply.EngineTimes, x.Reply.Events
	fromEnd, ended := measure.End(x)-t.Prefill-t.Decode, x.Outcome == capture.OK && t.Decode > 0
	paced := len(events) > 0 && !measure.OnePiece(x)
	// Ollama leaves sampling out of its decode time, and that would pass for a queue.
	api := dialect.ByName(x.Dialect)
	wholeDecode := api != dialect.OllamaChat && api != dialect.OllamaGenerate
	var wait time.Duration
	switch {
	case len(events) > 0 && ended && (paced || wholeDecode):
		wait = min(events[0].At-t.Prefill, fromEnd)
	case paced:
		wait = events[0].At - t.Prefill
	case ended && wholeDecode:
		wait = fromEnd
	default:
		return measure.Absent
	}
	return measure.Milliseconds(max(wait, t.Load))
}
