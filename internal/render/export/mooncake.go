package export

import (
	"io"
	"iter"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/shape"
)

const (
	// blockTokens is the block size that Mooncake's format implies.
	blockTokens = 512
	// maxInput keeps an engine's absurd count from becoming a line of gigabytes.
	maxInput = 1 << 26
)

type mooncakeLine struct {
	Timestamp    int64 `json:"timestamp"`
	InputLength  int   `json:"input_length"`
	OutputLength int   `json:"output_length"`
	HashIDs      []int `json:"hash_ids"`
}

// A namedLine adds the keys that tie a line to export's other formats.
type namedLine struct {
	mooncakeLine
	ID      string            `json:"id"`
	Session string            `json:"session,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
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
		ids         prefix.Numbers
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
		var blocks []prefix.Block
		if prompt != nil {
			blocks = prefix.For(x.Model, prefix.OfShape(prompt))
		} else {
			counts.Unshared++
		}
		if len(blocks) == 0 {
			blocks = []prefix.Block{{Hash: uint64(counts.Written)}} // like no other
		}
		if counts.Written == 0 {
			first = x.Due
		}
		// A slow upload starts after requests that were due later, and readers of the
		// format want times in order.
		if x.Due.After(last) {
			last = x.Due
		}
		line := mooncakeLine{last.Sub(first).Milliseconds(), input.Tokens, output.Tokens, ids.Add(prefix.Regroup(blocks, input.Tokens, blockTokens))}
		if err := out.Encode(namedLine{line, x.ID(), x.Session, labelsOf(x)}); err != nil {
			return counts, err
		}
		counts.Written++
	}
	return counts, out.finish(nil)
}

// shapeOf returns nil if the prompt was not kept or cannot be read.
func shapeOf(x *capture.Exchange, taker *shape.Taker) *shape.Shape {
	s, err := shape.Parse(x.Request.Shape)
	if x.Request.Body != nil {
		s, err = taker.Take(shape.Source{Request: content.RequestOf(x)})
	}
	if err != nil || len(s.Turns) == 0 {
		return nil
	}
	return s
}
