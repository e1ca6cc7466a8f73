package export

import (
	"hash/maphash"
	"io"
	"iter"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

const (
	// blockTokens is the block size that Mooncake's format implies.
	blockTokens = 512
	// maxInput keeps an engine's absurd count from becoming a line of gigabytes.
	maxInput    = 1 << 26
	maxUnzipped = 256 << 20
)

type mooncakeLine struct {
	Timestamp    int64 `json:"timestamp"`
	InputLength  int   `json:"input_length"`
	OutputLength int   `json:"output_length"`
	HashIDs      []int `json:"hash_ids"`
}

// MooncakeCounts says what became of the exchanges.
type MooncakeCounts struct {
	Written int
	// Skipped counts those that failed or generated nothing, and those whose
	// prompt has no known length.
	Skipped int
	// Estimated counts the written ones with a length that is an estimate, and
	// Unshared those whose prompt was not kept, so that it shares no block.
	Estimated, Unshared int
}

// Mooncake writes the exchanges, with their request bodies or shapes, as a trace
// in the form of the Mooncake project's: times, lengths, and an id for each block
// of the prompt that is equal where prompts are equal up to the block's end.
func Mooncake(w io.Writer, exchanges iter.Seq2[*capture.Exchange, error]) (MooncakeCounts, error) {
	var (
		out         = newOutput(w)
		counts      MooncakeCounts
		first, last time.Time
		ids         = blockIDs{seed: maphash.MakeSeed()}
		// The key need not be secret: no hash is written.
		taker = shape.NewTaker([]byte("mooncake"), nil)
	)
	for x, err := range exchanges {
		if err != nil {
			return counts, out.finish(err)
		}
		input, output := x.Usage.Input, x.Usage.Output
		if output.Tokens <= 0 || x.Outcome != capture.OK && x.Outcome != capture.Cancelled {
			counts.Skipped++
			continue
		}
		prompt := shapeOf(x, taker)
		if input.Source == "" && prompt != nil {
			input = capture.Count{Tokens: prompt.Tokens(), Source: capture.Estimated}
		}
		if input.Tokens <= 0 || input.Tokens > maxInput {
			counts.Skipped++
			continue
		}
		if input.Source == capture.Estimated || output.Source == capture.Estimated {
			counts.Estimated++
		}
		if prompt == nil {
			counts.Unshared++
		}
		if counts.Written == 0 {
			first = x.Due
		}
		// A slow upload starts after requests that were due later, and readers of the
		// format want times in order.
		if x.Due.After(last) {
			last = x.Due
		}
		line := mooncakeLine{last.Sub(first).Milliseconds(), input.Tokens, output.Tokens, ids.of(x.Model, prompt, input.Tokens)}
		if err := out.Encode(line); err != nil {
			return counts, err
		}
		counts.Written++
	}
	return counts, out.finish(nil)
}

// shapeOf returns nil if the prompt was not kept or cannot be read.
func shapeOf(x *capture.Exchange, taker *shape.Taker) *shape.Shape {
	r := &x.Request
	var s *shape.Shape
	var err error
	switch {
	case r.Shape != nil:
		s, err = shape.Parse(r.Shape)
	case r.Body != nil:
		source := shape.Source{Dialect: dialect.ByName(x.Dialect), ContentType: capture.HeaderValue(r.Header, "Content-Type")}
		if source.Body, err = dialect.Unzip(capture.HeaderValue(r.Header, "Content-Encoding"), r.Body, maxUnzipped); err == nil {
			s, err = taker.Take(source)
		}
	}
	if err != nil || s == nil || len(s.Turns) == 0 {
		return nil
	}
	return s
}

// generationSize makes memory flat. A block gets a new id after this many other
// blocks at the least, which is 268 million tokens: far past any cache.
const generationSize = 1 << 19

// blockIDs numbers blocks from 0 in the order that they first appear.
type blockIDs struct {
	seed          maphash.Seed
	recent, older map[uint64]int
	next          int
}

// A blockKey gives an id one position, one predecessor and one length.
type blockKey struct {
	model            string
	previous, length int
	content          uint64
}

// of returns the ids of a prompt that the engine took for so many tokens.
func (b *blockIDs) of(model string, prompt *shape.Shape, tokens int) []int {
	ids := make([]int, (tokens+blockTokens-1)/blockTokens)
	if prompt == nil {
		for i := range ids {
			ids[i] = b.fresh()
		}
		return ids
	}
	// The shape's blocks are far smaller than ours and chained, so the one that
	// holds a block's last token stands for all of the prompt up to there.
	small, covered, previous := prompt.Blocks(), 0, -1
	for i := range ids {
		key := blockKey{model, previous, min(blockTokens, tokens-i*blockTokens), prompt.Turns[len(prompt.Turns)-1].Key}
		for len(small) > 0 && covered+small[0].Tokens() < (i+1)*blockTokens {
			covered, small = covered+small[0].Tokens(), small[1:]
		}
		if len(small) > 0 && key.length == blockTokens {
			key.content = small[0].Hash()
		}
		ids[i] = b.id(maphash.Comparable(b.seed, key))
		previous = ids[i]
	}
	return ids
}

func (b *blockIDs) id(hash uint64) int {
	id, known := b.recent[hash]
	if known {
		return id
	}
	if id, known = b.older[hash]; !known {
		id = b.fresh()
	}
	if b.recent == nil || len(b.recent) == generationSize {
		b.older, b.recent = b.recent, map[uint64]int{}
	}
	b.recent[hash] = id
	return id
}

func (b *blockIDs) fresh() int {
	b.next++
	return b.next - 1
}
