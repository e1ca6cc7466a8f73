package load

import (
	"math"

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
	const tolerance = 0.02
	length := factor * float64(f.BlockTokens)
	switch {
	case len(f.HashIDs) == 0:
	case length >= smallBlock && math.Abs(math.Round(length)-length) <= tolerance*length:
		factor, f.BlockTokens = math.Round(length)/float64(f.BlockTokens), int(math.Round(length))
	default:
		f.recut(length)
	}
	f.Preamble = int(factor * float64(f.Preamble))
	f.shorten(max(1, int(math.Round(factor*float64(f.Tokens)))))
}

// smallBlock is the fewest tokens that tell one block of filler from all others.
const smallBlock = 4

// recut is for blocks whose new length is far from a whole number of tokens. Small
// blocks take their place, each named after the old one in which it ends.
func (f *filler) recut(length float64) {
	old := f.blocks()
	named := min(len(f.HashIDs), len(old))
	f.HashIDs, f.BlockTokens = nil, smallBlock
	for end := smallBlock; float64(end) <= length*float64(named); end += smallBlock {
		within := min(int(math.Ceil(float64(end)/length)), named) - 1
		f.HashIDs = append(f.HashIDs, mixID(int64(end), old[within].Hash))
	}
	f.Seed = mixID(0, old[len(old)-1].Hash)
}

// mixID returns a new id or seed of filler, within what jq's numbers hold.
func mixID(id int64, with uint64) int64 {
	return int64(prefix.Chain(prefix.Chain(0, uint64(id)), with) >> 11)
}
