package steps

import "time"

// Costs are in milliseconds.
type Costs struct {
	// Step is paid by every step, Stream for each stream that decodes in it, and
	// Context for each token that those streams have behind them.
	Step, Stream, Context float64
	// Prompt is paid for each uncached prompt token, and Depth for each such token
	// times its position in its prompt.
	Prompt, Depth float64
	// Request, and RequestToken for each input token, pass between a request's Start
	// and the scheduler seeing it. They hold up no other request.
	Request, RequestToken float64
}

// A Batch is the work of one step.
type Batch struct {
	// Streams decode, and have Context tokens behind them in all.
	Streams, Context int
	// Prompt counts the uncached prompt tokens, and Depth sums their positions.
	Prompt int
	Depth  float64
}

// AddPrompt adds n tokens of a prompt whose first done tokens are cached or computed.
func (b *Batch) AddPrompt(done, n int) {
	b.Prompt += n
	b.Depth += depth(float64(done), float64(n))
}

func depth(done, n float64) float64 { return n * (done + n/2) }

// Time is how long a step takes.
func (c Costs) Time(b Batch) time.Duration {
	return duration(c.Step + c.Stream*float64(b.Streams) + c.Context*float64(b.Context) + c.Prompt*float64(b.Prompt) + c.Depth*b.Depth)
}

// Delay is the time from a request's Start until the scheduler sees it.
func (c Costs) Delay(input int) time.Duration {
	return duration(c.Request + c.RequestToken*float64(input))
}

// Scaled returns the costs of an engine that takes factor times as long.
func (c Costs) Scaled(factor float64) Costs {
	for _, cost := range []*float64{&c.Step, &c.Stream, &c.Context, &c.Prompt, &c.Depth, &c.Request, &c.RequestToken} {
		*cost *= factor
	}
	return c
}

func duration(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

// The sources of a Limit.
const (
	Inferred = "inferred" // the traffic reached it
	FromFlag = "flag"
	Assumed  = "assumed" // the traffic did not reach it, and nobody gave it
	// Unreported is for CacheTokens where the engine gave no cached counts. The fitted
	// cost of a prompt token then has the cache's saving in it already.
	Unreported = "unreported"
)

// A Limit is one of an engine's settings, and how it is known.
type Limit struct {
	// Value is 0 for no limit.
	Value  int
	Source string
}

// Limits are the settings that a user gave. Zero means "not given".
type Limits struct{ Slots, BatchTokens, CacheTokens int }

// Seen is how far the recorded traffic went. Beyond it a profile extrapolates.
type Seen struct {
	// Streams, Context and Prompt are the most that one step had.
	Streams, Context, Prompt int
	// Input is the longest prompt.
	Input int
	// Busy is the share of the time in which the engine had work.
	Busy float64
	// Requests and Steps count what the fit rests on.
	Requests, Steps int
}

// A Profile is what it takes to simulate one engine serving one model.
type Profile struct {
	Model, Upstream string
	Costs           Costs
	// Slots limits the requests that run at once, BatchTokens the tokens of a step,
	// decoded ones included, and CacheTokens the prefix cache.
	Slots, BatchTokens, CacheTokens Limit
	// TokensPerFrame is the mean number of tokens that a stream gains in a step. It is
	// over 1 with speculative decoding.
	TokensPerFrame float64
	// Slow (at least 1) and Fast (at most 1) are factors on the costs. They cover the
	// drift of the engine's speed within the capture, and the fit's own error.
	Slow, Fast float64
	Seen       Seen
}

// A Refusal says why a recording gives no profile.
type Refusal struct {
	Kind RefusalKind
	// Reason is a clause for a person, with the figures behind it.
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

// A RefusalKind names what is wrong with a recording.
type RefusalKind string

// The kinds of Refusal.
const (
	TooLittle  RefusalKind = "too_little_traffic"
	Unstreamed RefusalKind = "unstreamed"
	Buffered   RefusalKind = "buffered"
	NoSteps    RefusalKind = "no_common_steps" // as with several engines behind one address
	Sampled    RefusalKind = "sampled"
	Incomplete RefusalKind = "incomplete"
	NoCounts   RefusalKind = "no_token_counts"
	PoorFit    RefusalKind = "poor_fit"
)
