package measure

import (
	"time"

	"github.com/tokentape/tokentape/capture"
)

// Outcomes lists every outcome in the order of a report.
var Outcomes = []capture.Outcome{
	capture.OK, capture.HTTPError, capture.StreamError, capture.Truncated,
	capture.Cancelled, capture.Timeout, capture.Unreachable,
}

// A Summary holds the figures of a set of exchanges. Counts and sums are of
// the ok ones unless their comment says otherwise.
type Summary struct {
	Totals
	// Runs are those that the figures come from.
	Runs []capture.Run
	// Breakdown has the totals of each model and endpoint, the largest first. It is
	// empty unless there are several.
	Breakdown []*BreakdownRow
	// Groups have a summary for each value of the field By, if one was asked for.
	By     string
	Groups []Group

	Sessions Sessions
	// Answers is nil unless they were read.
	Answers *Answers

	Outcomes map[capture.Outcome]int
	// Errors are the kinds of failure, the most common first.
	Errors []Error
	// GaveUp holds the waits of the clients that left before any output.
	GaveUp Distribution
	// Dropped counts the exchanges that the runs served and could not store.
	Dropped int64
	// Lost counts the exchanges, of any outcome and route, that were stored in part.
	Lost Losses
	// WebSockets counts the connections that the runs relayed and did not record.
	WebSockets int64

	// Limits are those behind Goodput.
	Limits Limits
	// PeakOutput is the most streamed output tokens in one second.
	PeakOutput Number
	// PeakConcurrency is the most exchanges, of any outcome, open at one instant.
	PeakConcurrency Number

	// LagParts sums the known parts of the lag, over the exchanges that have a lag.
	LagParts capture.Lag
	// Lateness is the rest of the lag.
	Lateness Distribution

	// Frames counts the output events of the streams whose tokens were counted, and
	// FrameTokens the tokens that those carried.
	Frames, FrameTokens int64
	// Other counts the exchanges of routes that are no inference API. They have rows
	// in Breakdown and are in nothing else. It is 0 if there is nothing but them.
	Other int
	// OnePiece counts the replies whose output came all at once.
	OnePiece int
	Pinned   Pinned
	Speech   Speech
	// SpeechOutput is of the replies that were audio, and Speech of the requests.
	SpeechOutput SpeechOutput
	// Engine is nil unless the engine's own metrics were read.
	Engine *EnginePeaks

	// Warnings say in plain words what makes the figures misleading.
	Warnings []string
}

// Totals are the figures that a summary and each row of its breakdown have.
type Totals struct {
	// Duration is the time that the runs covered. A row's is the summary's, so
	// that the rows' rates add up.
	Duration time.Duration

	Completed, Failed, Cancelled int
	// Good counts the exchanges that met the goodput limits.
	Good          int
	Input, Output Tokens
	Cache         Cache
	// Latency has an entry for each of Figures. A row's has only rowFigures.
	Latency map[Figure]*Distribution
	// inOrder holds the same, at their places in Figures.
	inOrder []*Distribution
}

// A BreakdownRow is the exchanges of one model at one endpoint.
type BreakdownRow struct {
	Model, Endpoint string
	// Other marks the row that takes all that came after the first maxRows.
	Other bool
	Totals

	// promptsWithUsage sums the prompts that the engine counted itself.
	promptsWithUsage int64
}

// Tokens sums one kind of token count.
type Tokens struct {
	Sum int64
	// These count exchanges, by where their count came from.
	FromEngine, FromTokenizer, Estimated int
}

// Counted is the number of exchanges that have a count.
func (t Tokens) Counted() int { return t.FromEngine + t.FromTokenizer + t.Estimated }

// Total is the sum, or Absent if no exchange has a count.
func (t Tokens) Total() Number {
	if t.Counted() == 0 {
		return Absent
	}
	return Number(t.Sum)
}

// Cache says how much of the prompts the engine's prefix cache held.
type Cache struct {
	// Tokens were cached, of Prompts tokens that the engine could have said so of.
	Tokens, Prompts int64
	// Reported counts the replies that gave a cached count.
	Reported int
	// FromCounters says that none did, and the engine's metrics gave the sums.
	FromCounters bool
}

// Total is the number of cached tokens, or Absent if the engine gave none.
func (c Cache) Total() Number {
	if c.Reported == 0 && !c.FromCounters {
		return Absent
	}
	return Number(c.Tokens)
}

// Share is the cached part of the prompts, from 0 to 1.
func (c Cache) Share() Number { return Ratio(c.Tokens, c.Prompts) }

// Pinned counts the replies that were asked for a length.
type Pinned struct {
	Asked, Obeyed int
	// Unchecked counts those whose own length the engine did not give.
	Unchecked int
	// Estimated counts those whose recorded length was an estimate.
	Estimated int
}

// An Error is one kind of failure.
type Error struct {
	Outcome capture.Outcome
	// Status is 0 if no head arrived.
	Status int
	Type   string
	Count  int
	// Message is the first of this kind. It may quote a prompt.
	Message string
}

// Exchanges counts the exchanges of every outcome.
func (t *Totals) Exchanges() int { return t.Completed + t.Failed + t.Cancelled }

// Seconds is the duration, or Absent if there is no exchange.
func (t *Totals) Seconds() Number {
	if t.Duration <= 0 {
		return Absent
	}
	return Number(t.Duration.Seconds())
}

// RequestThroughput is ok requests per second.
func (t *Totals) RequestThroughput() Number { return Number(t.Completed) / t.Seconds() }

// OutputThroughput is output tokens per second.
func (t *Totals) OutputThroughput() Number { return t.Output.Total() / t.Seconds() }

// InputThroughput is input tokens per second. It is Absent unless the engine
// counted some, since nothing else can count the tokens of audio.
func (t *Totals) InputThroughput() Number {
	if t.Input.FromEngine == 0 {
		return Absent
	}
	return t.Input.Total() / t.Seconds()
}

// TotalThroughput is input and output tokens per second. An embedding has no
// output, but every request has input, so without that count there is no total.
func (t *Totals) TotalThroughput() Number {
	return (t.Input.Total() + Number(t.Output.Sum)) / t.Seconds()
}

// Goodput is the ok requests per second that met the limits, if there are any.
func (s *Summary) Goodput() Number {
	if !s.Limits.Any() {
		return Absent
	}
	return Number(s.Good) / s.Seconds()
}

// TokensPerFrame is above 1 where an engine decodes speculatively or sends in batches.
func (s *Summary) TokensPerFrame() Number { return Ratio(s.FrameTokens, s.Frames) }

// RTFx is seconds of audio per second: of that which was sent or, with none, made.
func (s *Summary) RTFx() Number {
	if s.Speech.Requests == 0 {
		return s.OutputRTFx()
	}
	return s.Speech.Seconds() / s.Seconds()
}

// MeanLag gives the mean of one of LagParts, in milliseconds.
func (s *Summary) MeanLag(part time.Duration) Number {
	return Ratio(Milliseconds(part), Number(s.Latency[FigureLag].Count()))
}
