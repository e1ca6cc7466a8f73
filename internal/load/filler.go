package load

import (
	"errors"
	"fmt"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// A filler stands for the body of a request of which only lengths are known.
type filler struct {
	Backend dialect.Backend `json:"backend"`
	Model   string          `json:"model,omitempty"`
	// Tokens is the length of the prompt's text, and MaxTokens the reply's cap.
	Tokens    int `json:"tokens"`
	MaxTokens int `json:"max_tokens,omitempty"`
	// HashIDs name the prompt's first blocks. Equal ids give equal text.
	BlockTokens int     `json:"block_tokens,omitempty"`
	HashIDs     []int64 `json:"hash_ids,omitempty"`
	// Preamble is how many of the first tokens stand for tools and a system prompt.
	Preamble int `json:"preamble_tokens,omitempty"`
	// Seed names the text after those blocks.
	Seed int64 `json:"seed,omitempty"`
}

// maxFillerTokens keeps a few digits in a file from asking for gigabytes.
const maxFillerTokens = 1 << 24

func parseFiller(data []byte) (filler, error) {
	var f filler
	if err := strictjson.Unmarshal(data, &f); err != nil {
		return filler{}, fmt.Errorf(`in "filler": %w`, err)
	}
	return f, f.check()
}

// FillerBody returns the body that the JSON of a filler stands for.
func FillerBody(encoded []byte) (*Body, error) {
	f, err := parseFiller(encoded)
	if err != nil {
		return nil, err
	}
	return f.body()
}

func (f *filler) check() error {
	if known, err := dialect.ParseBackend(string(f.Backend)); err != nil || known != f.Backend {
		return fmt.Errorf("the filler's backend %.40q is unknown", f.Backend)
	}
	switch {
	case f.Tokens < 1 || f.Tokens > maxFillerTokens:
		return fmt.Errorf("a prompt of %d tokens cannot be built; it must have from 1 to %d", f.Tokens, maxFillerTokens)
	case f.Preamble < 0 || f.Preamble > f.Tokens:
		return errors.New(`the filler's "preamble_tokens" must be from 0 to its "tokens"`)
	case f.MaxTokens < 0 || len(f.HashIDs) > 0 && f.BlockTokens < 1:
		return errors.New(`the filler has a negative cap, or "hash_ids" without "block_tokens"`)
	}
	return Text("").Check(f.Backend)
}

func (f *filler) body() (*Body, error) {
	data, err := strictjson.Marshal(f)
	return HeldBody(Filled, data), err
}

// shorten keeps the prompt's beginning, and so what it shares with others.
func (f *filler) shorten(tokens int) {
	f.Tokens, f.Preamble = tokens, min(f.Preamble, tokens)
	if len(f.HashIDs) > 0 {
		f.HashIDs = f.HashIDs[:min(len(f.HashIDs), (tokens-1)/f.BlockTokens+1)]
	}
}

// stretches yields the seed and the length of each stretch of the prompt.
func (f *filler) stretches(yield func(seed uint64, tokens int) bool) {
	left := f.Tokens
	for _, id := range f.HashIDs {
		tokens := min(left, f.BlockTokens)
		if left -= tokens; tokens == 0 || !yield(prefix.Chain(0, uint64(id)), tokens) {
			return
		}
	}
	if left > 0 {
		yield(prefix.Chain(1, uint64(f.Seed)), left)
	}
}

func (f *filler) blocks() []prefix.Block {
	var blocks []prefix.Block
	var last uint64
	for seed, tokens := range f.stretches {
		last = prefix.Chain(last, seed)
		blocks = append(blocks, prefix.Block{Hash: last, Tokens: tokens})
	}
	return blocks
}

func (f *filler) build(words *shape.Filler) ([]byte, error) {
	// Most words take fewer bytes than this.
	text := make([]byte, 0, 7*f.Tokens)
	for seed, tokens := range f.stretches {
		text = words.Append(text, seed, tokens)
	}
	prompt := Text(string(text))
	prompt.MaxTokens = f.MaxTokens
	return prompt.Body(f.Backend, dialect.Style{Model: f.Model})
}
