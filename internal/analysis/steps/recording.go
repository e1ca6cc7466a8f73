package steps

import (
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A Recording holds the steps and the requests of one engine, without their bodies.
// Its zero value is ready for Add. It is not safe for concurrent use.
type Recording struct {
	// Model and Upstream are copied to the profile.
	Model, Upstream string
}

// Add takes the engine's next exchange, whatever its outcome, in order of Start.
// It keeps no part of x. Nothing may be added after Fit or Explain.
func (r *Recording) Add(x *capture.Exchange) {}

// Fit fits a profile to the times for which window is true, or to all if it is nil.
// Its error is a *Refusal.
func (r *Recording) Fit(known Limits, window func(time.Time) bool) (Profile, error) {
	return Profile{}, &Refusal{TooLittle, "no steps were found"}
}

// A Split says where a request's time went. The four parts add up to the time from
// its Start to its last output.
type Split struct {
	// Queue lasts until the step that began its prompt, and Prefill from there to its
	// first output. Stalled is what other prompts added to its steps after that, and
	// Decode is the rest.
	Queue, Prefill, Decode, Stalled time.Duration
	// StalledBy has the ids of the prompts behind most of Stalled, the worst first.
	StalledBy []string
}

// Explain splits the time of the exchange with this ID, if its steps were seen.
func (r *Recording) Explain(p Profile, id string) (Split, bool) { return Split{}, false }
