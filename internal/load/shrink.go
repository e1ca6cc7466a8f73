package load

import (
	"math"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/shape"
)

const minInputScale = 0.001

// shrinks reports whether InputScale changes anything.
func (o *Options) shrinks() bool { return o.InputScale != 0 && o.InputScale != 1 }

// shrink applies InputScale.
func (b *Builder) shrink(r *Request) error {
	switch {
	case r.Body == nil:
		return nil
	case r.Body.generated:
		return optionsError("--input-scale is for filler and shapes; --input-len sets the length of a synthetic prompt")
	case r.Body.form == Exact:
		return optionsError("it has a real prompt, and --input-scale shortens only filler and shapes; `tokentape import --anonymize --input-scale` makes shorter filler of it")
	case r.Body.form == Filled:
		return editFiller(r, func(f *filler) {
			before := f.Tokens
			f.shrink(b.InputScale)
			r.Input.Tokens = int(math.Round(float64(r.Input.Tokens) * float64(f.Tokens) / float64(before)))
		})
	}
	data, err := r.Body.load()
	if err != nil {
		return err
	}
	s, err := shape.Parse(data)
	if err != nil {
		return err
	}
	// The chat template and the media stay as long as they were.
	rest := max(0, r.Input.Tokens-s.Tokens())
	s.Shrink(b.InputScale)
	if r.Body = HeldBody(Shaped, s.JSON()); r.Input.Source != "" {
		r.Input = capture.Count{Tokens: max(1, s.Tokens()+rest), Source: capture.Estimated}
	}
	return nil
}

// shrink makes the prompt and its blocks about factor times as long.
func (f *filler) shrink(factor float64) {
	if len(f.HashIDs) == 0 {
		f.Tokens = max(1, int(math.Round(factor*float64(f.Tokens))))
		return
	}
	// Blocks are joined until their new length is a few tokens, and nearly whole.
	const shortest, tolerance = 4, 0.02
	joined, length := 1, factor*float64(f.BlockTokens)
	for length < shortest || math.Abs(math.Round(length)-length) > tolerance*length {
		joined++
		length = factor * float64(f.BlockTokens) * float64(joined)
	}
	blocks := float64(f.Tokens) / float64(f.BlockTokens)
	var ids []int64
	for group := range slices.Chunk(f.HashIDs, joined) {
		id := group[0]
		for _, next := range group[1:] {
			id = mixID(id, uint64(next))
		}
		if len(group) < joined && float64(len(f.HashIDs)) < blocks {
			f.Seed = mixID(f.Seed, uint64(id))
		} else {
			ids = append(ids, id)
		}
	}
	f.HashIDs, f.BlockTokens = ids, int(math.Round(length))
	f.shorten(max(1, min(f.Tokens, int(math.Round(blocks/float64(joined)*float64(f.BlockTokens))))))
}

// mixID returns a new id or seed of filler, within what jq's numbers hold.
func mixID(id int64, with uint64) int64 {
	return int64(prefix.Chain(prefix.Chain(0, uint64(id)), with) >> 11)
}
