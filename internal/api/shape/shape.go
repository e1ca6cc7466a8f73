// Package shape keeps what a request costs an engine and nothing of what it says,
// and builds requests of filler that cost the same. A Shape is stored as its JSON.
//
// Its hashes are HMAC-SHA256 cut to 48 bits, but for those of phrases: see phraseHash.
package shape

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A Shape stands in for a request's body.
type Shape struct {
	Dialect  string           `json:"dialect"`
	Model    string           `json:"model,omitempty"`
	Settings dialect.Settings `json:"settings,omitempty"`
	// Batch says that each turn is a prompt of its own.
	Batch bool `json:"batch,omitempty"`
	// Repeated counts the first parts of a stateful turn: its tools and instructions.
	Repeated int `json:"repeated,omitempty"`
	// Turns has one entry for each of the request's, and of its fill's.
	Turns []Turn `json:"turns"`

	// Adjust is how many tokens the blocks lack, going by the engine's count. It
	// is applied at the prompt's end, so a later turn does not share that end: set
	// it to 0 where the later turn is to find the engine's own reply in the cache.
	Adjust int `json:"adjust,omitempty"`
	// Next is the Key that a turn holding the recorded reply would have after the
	// last of Turns, or 0 if the reply is not known.
	Next uint64 `json:"next,omitempty"`
	// Called says that this reply called a tool.
	Called bool `json:"called,omitempty"`
	// Links is nil in a trace, and for a prompt that is not made of messages.
	Links *Links `json:"links,omitempty"`
}

// A Turn is one message.
type Turn struct {
	Role string `json:"role,omitempty"`
	// Key is a keyed hash of the conversation up to and including this turn,
	// without reasoning and the space around each text.
	Key   uint64 `json:"key"`
	Parts []Part `json:"parts,omitempty"`
}

// A Part is text or token ids, which have Blocks, or media, which have the rest.
type Part struct {
	// Kind is Text, TokenIDs, Image, Audio or Other. Whatever PartKind.IsText is Text.
	Kind   dialect.PartKind `json:"kind"`
	Blocks []Block          `json:"blocks,omitempty"`

	// Hash is a keyed hash of the content alone: engines cache media apart from
	// what comes before them.
	Hash    uint64  `json:"hash,omitempty"`
	Size    int     `json:"bytes,omitempty"`
	Width   int     `json:"width,omitempty"`
	Height  int     `json:"height,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
}

// A Block is 60 to 100 bytes of a prompt's text, or 16 token ids: its hash, bytes and
// tokens. It is an array because a prompt has hundreds.
type Block [3]uint64

// Hash is equal for two blocks only if their prompts are equal up to their ends.
func (b Block) Hash() uint64 { return b[0] }

// Size is the block's length in bytes.
func (b Block) Size() int { return int(b[1]) }

// Tokens is counted by a tokenizer if there was one, else estimated.
func (b Block) Tokens() int { return int(b[2]) }

// Tokens returns the length of the prompt's text, without any chat template.
func (s *Shape) Tokens() int {
	n := s.Adjust
	for _, t := range s.Turns {
		for _, p := range t.Parts {
			for _, b := range p.Blocks {
				n += b.Tokens()
			}
		}
	}
	return n
}

// A shape may come from anyone's file, so what it can make us build is limited.
const (
	maxFill   = 256 << 20
	maxPixels = 1 << 28
)

var errTooLarge = fmt.Errorf("the shape describes a request of more than %d MiB", maxFill>>20)

// Parse reads a stored shape.
func Parse(data []byte) (*Shape, error) {
	var s Shape
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("reading a shape: %w", err)
	}
	if dialect.ByName(s.Dialect) == nil {
		return nil, fmt.Errorf("the shape is of the API %q, which this version does not know", s.Dialect)
	}
	if _, err := s.fillSize(); err != nil {
		return nil, err
	}
	return &s, nil
}

// fillSize returns about how large the fill is, or why there can be none.
func (s *Shape) fillSize() (float64, error) {
	// Floats do not overflow, whatever the file says.
	size := max(float64(s.Adjust), 0) * usualWord
	for _, t := range s.Turns {
		for _, p := range t.Parts {
			if p.Size < 0 || p.Width < 0 || p.Height < 0 || p.Seconds < 0 {
				return 0, errors.New("the shape has a negative size")
			}
			pixels := max(float64(p.Width), 1) * max(float64(p.Height), 1)
			if pixels > maxPixels {
				return 0, fmt.Errorf("the shape has an image of %d × %d pixels, which is too large to build", p.Width, p.Height)
			}
			perToken := float64(usualWord)
			switch p.Kind {
			case dialect.TokenIDs:
				perToken = 32 // each is a number and a string before it is JSON
			case dialect.Image, dialect.Audio:
				// One of no known size is filled too, with about a second's worth.
				size += max(float64(p.Size), max(p.Seconds, 1)*audioByteRate, pixels/8)
			}
			for _, b := range p.Blocks {
				size += max(float64(b[1]), perToken*float64(b[2]))
			}
		}
	}
	if size > maxFill {
		return 0, errTooLarge
	}
	return size, nil
}
