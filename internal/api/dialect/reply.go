package dialect

import (
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A Reply is what a Decoder learned from a reply's body.
type Reply struct {
	// Streamed says that the body was a stream of frames.
	Streamed bool
	Model    string
	// ID is the reply's own, such as "chatcmpl-1", or "" past MaxReplyID bytes.
	ID string

	// Text is the answer of choice 0 and Reasoning what it thought first. Rest is
	// all other output: tool calls and further choices. All three are empty
	// unless HasText.
	Text, Reasoning string
	Rest            []string
	HasText         bool
	// TextSize is the length in bytes of all output, kept or not.
	TextSize int
	// ToolCall says that choice 0 called a tool.
	ToolCall bool
	// Calls names the tools, if HasText. CallIDs and Arguments have an entry for each.
	Calls, CallIDs, Arguments []string

	// Items holds the JSON of a Responses reply's output, less its reasoning, if HasText.
	Items []string

	// Choices counts the answers that began.
	Choices int
	// Renumbered says that the frames of one answer came under several indexes, or
	// under one that is not 0. The Outputs all belong to choice 0.
	Renumbered bool
	// Finished says that every one of them ended. Closed says that the frame came
	// after which the dialect sends no more, or that a plain body was whole.
	Finished, Closed bool
	FinishReason     string
	// Endless says that the stream is of a kind that has no last frame.
	Endless bool
	// These are as in capture.Reply.
	Empty, HiddenReasoning  bool
	ReasoningTokens, Unread int

	// Failed says that the body held an error. ErrorType, like FinishReason, is
	// a short identifier or empty, never free text.
	Failed                  bool
	ErrorType, ErrorMessage string

	// These are the counts that the engine gave, as in capture.Usage.
	Input, Output, Cached capture.Count
	// Audio is the exact length of the upload, where the engine gave it.
	Audio time.Duration
	// SampleRate is that of a reply's speech, where an event gave it.
	SampleRate int
	// Times are the engine's own. A reply with several choices has none.
	Times capture.EngineTimes

	// Partial says that something past MaxFrame was skipped.
	Partial bool
	// Unended says that the body stopped in the middle of that.
	Unended bool
	// Foreign says that the body was of some other API with the same path.
	Foreign bool
}

// An Output is a frame's generated output for one choice.
type Output struct {
	Choice int32
	// Reasoning says that it was reasoning and nothing else.
	Reasoning bool
	// Blank, if not 0, says that the frame had the place of a token and no text.
	Blank Blank
}

// A Blank is a kind of frame without text.
type Blank uint8

// The kinds of Blank.
const (
	// BlankToken is what engines send for a special token, or a part of a character.
	BlankToken Blank = iota + 1
	// BlankOpening is a choice's first frame, with its role. It is seldom a token.
	BlankOpening
)

// Progress tells of the frames that one piece of a stream completed.
type Progress struct {
	// Frame says that there was one, pings aside.
	Frame bool
	// Work says that one told of the engine's work, and did not just keep the
	// connection open.
	Work bool
	// Finish says that one had output or a finish reason.
	Finish bool
	// Outputs is valid until the next call of the Decoder.
	Outputs []Output
	// Sound is the audio that came, of a Speech reply. It is valid as long as the piece is.
	Sound []byte
}
