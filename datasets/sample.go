package datasets

import (
	"encoding/json"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// Sample is one row of a dataset, free of any API. It has one of five forms:
// Turns, Audio, a Body, an Exchange, or only lengths. Copies of a Sample share its
// slices and media, so repeating one costs no memory; treat them as read-only.
type Sample struct {
	// Row is the row's place in the source, from 0, skipped rows included. Where
	// a row holds several requests, as a whole session does, each counts as a row.
	Row int
	// ID is the source's own name for the row, if any. It need not be unique.
	ID string

	// System is a system prompt that the source keeps apart from the turns. It
	// goes before them.
	System string
	// Turns are in the source's order: the first may be the assistant's, and
	// several of the user's may follow each other, as in MT-bench.
	Turns []Turn
	// History is how many of Turns the source gives as the past of its prompt, as
	// Alpaca's "history" does. They are sent with the prompt, not asked themselves.
	History int
	// Tools is a JSON array of {"type":"function","function":{...}}, or nil.
	Tools json.RawMessage

	// Audio is the clip to transcribe.
	Audio *Audio

	// Path and Body are the request that a row spells out.
	Path string
	Body json.RawMessage

	// Exchange is a recorded request and what is known of its reply. Its Run and
	// Number are unique within the source.
	Exchange *capture.Exchange

	// InputTokens is the prompt's length where the source states it: in a
	// production trace, which has no text, and in a synthetic dataset.
	InputTokens int
	// OutputTokens is the reply's length where the source states it, else 0.
	OutputTokens int
	// HashIDs name the prompt's blocks of BlockSize tokens, of which the last
	// may be partial. Equal ids stand for equal text.
	HashIDs   []int64
	BlockSize int
	// PreambleTokens is how much of such a prompt is the tools and the system
	// prompt that it begins with, where the source states it.
	PreambleTokens int
	// NumImages is how many images a prompt of only lengths carried.
	NumImages int
	// Model is the model that a production trace recorded, if any.
	Model string
	// Parent is the ID of the turn before this one. A sampled trace may lack it.
	Parent string
	// At is the time since the source's first row, if the Dataset is Timed. It
	// steps back where the source is not sorted.
	At time.Duration

	// Session is the same for requests that follow each other, in order of At. A
	// sub-agent has its own, and ParentSession is that of the agent that started it.
	Session, ParentSession string
	// Duration is how long the recorded reply took, or 0 if that is not known.
	Duration time.Duration
	// Think is the pause after the previous reply of the same Session, or nil if the
	// source does not state it.
	Think *time.Duration
}

// Role says who speaks a turn.
type Role string

// The roles, under which the names that datasets use (human, gpt, observation
// and so on) are gathered.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Turn is one message of a conversation.
type Turn struct {
	Role Role
	// Text is as the source has it, with any <image> markers.
	Text   string
	Images []*Media
	// Clips are the turn's audio. Their <audio> markers are not in Text.
	Clips []Clip
	// Reasoning is what the assistant thought before Text, where the source keeps it
	// apart. It is part of the reply's length, and is not sent back.
	Reasoning string
	// ToolCalls are the calls that an assistant's turn makes. Where the source
	// writes them as the turn's text, Text holds that too and TextIsCalls is set.
	ToolCalls   []ToolCall
	TextIsCalls bool
	// ToolCallID is the call that a tool's turn answers.
	ToolCallID string
}

// HasMedia reports whether the turn has an image or a clip.
func (t Turn) HasMedia() bool { return len(t.Images)+len(t.Clips) > 0 }

// ToolCall is a call of a function. It is given an ID if the source has none.
type ToolCall struct {
	ID, Name string
	// Arguments is JSON text.
	Arguments string
}

// Media is an image or a clip, encoded as the source has it.
type Media struct {
	// Name is a file name without a folder, with the format's extension.
	Name string
	// MIME is the type that the content has, whatever its name says.
	MIME string
	// Size is the length of Bytes.
	Size int64
	// URL is set, alone, for media that the source only links to. It is for
	// the engine to fetch: this package never does.
	URL string

	load func() ([]byte, error)
	path string // of the local file that load reads, if any
}

// Bytes returns the content, which the caller must not change. A file is read
// at each call; media inside a dataset is held by the Media. It may be called
// from any goroutine, also after the Dataset is closed.
func (m *Media) Bytes() ([]byte, error) {
	if m.load == nil {
		return nil, nil
	}
	return m.load()
}

// Audio is a clip of speech.
type Audio struct {
	Media
	// Duration is measured from the clip itself.
	Duration time.Duration
	// Transcript is what is said, or "" if the source does not tell.
	Transcript string
	// Language is the spoken language as the source names it, or "".
	Language string
}
