package shape

import (
	"math/bits"
	"math/rand/v2"
	"slices"
)

// usualWord is the bytes per token of English, the space included.
const usualWord = 5

// A Filler makes text and requests that say nothing. What it makes depends only
// on its arguments and its tokenizer. It is safe for concurrent use.
type Filler struct {
	// count may be nil.
	count func(text string) int
	// words each begin with a space. bySize groups them by their length, and has
	// no empty group from the shortest on.
	words  []string
	bySize [][]string
	// addsSpace says that the tokenizer puts a space of its own before a text.
	addsSpace bool
}

// NewFiller returns a Filler that writes one word for each token. With a count
// of tokens, which may be nil, it uses only the words of which that is true.
func NewFiller(count func(text string) int) *Filler {
	f := &Filler{count: count}
	for _, w := range vocabulary {
		f.words = append(f.words, " "+w)
	}
	if count != nil {
		one := count("the")
		single := slices.DeleteFunc(slices.Clone(f.words), func(w string) bool { return count("the"+w) != one+1 })
		// Too few words would make different prompts begin alike.
		const fewest = 20
		if len(single) >= fewest {
			f.words = single
		}
		f.addsSpace = count(f.words[0]) == 2 && count(f.words[0][1:]) == 1
	}
	for _, w := range f.words { // shortest first
		for len(f.bySize) <= len(w) {
			f.bySize = append(f.bySize, nil)
		}
		f.bySize[len(w)] = append(f.bySize[len(w)], w)
	}
	for size := len(f.bySize) - 2; size >= 0; size-- {
		if f.bySize[size] == nil {
			f.bySize[size] = f.bySize[size+1]
		}
	}
	return f
}

// source gives the numbers of a seed. PCG's are the same in every release of Go.
func source(seed uint64) *rand.PCG { return rand.NewPCG(seed, seed*0x9e3779b97f4a7c15+1) }

func below(r *rand.PCG, n int) int {
	high, _ := bits.Mul64(r.Uint64(), uint64(n))
	return int(high)
}

// Append adds so many tokens of the seed's text to dst, which is empty or holds
// earlier ones. Fewer tokens of a seed are a prefix of more. The text is lowercase
// ASCII letters and spaces, so JSON needs no escapes for it.
func (f *Filler) Append(dst []byte, seed uint64, tokens int) []byte {
	r := source(seed)
	dst = slices.Grow(dst, max(0, tokens)*(usualWord+2))
	for range tokens {
		dst = f.appendWord(dst, f.words[below(r, len(f.words))])
	}
	return dst
}

func (f *Filler) appendWord(dst []byte, word string) []byte {
	if len(dst) == 0 && f.addsSpace {
		word = word[1:]
	}
	return append(dst, word...)
}

// appendBlock also meets the block's size where words can, so that a tokenizer
// which has not all of them still counts about what it did for the original.
func (f *Filler) appendBlock(dst []byte, b Block) []byte {
	r := source(b.Hash())
	room := b.Size()
	for left := b.Tokens(); left > 0; left-- {
		size := (room + left/2) / left
		if left > 2 {
			size += below(r, 3) - 1
		}
		group := f.bySize[min(max(size, 0), len(f.bySize)-1)]
		word := group[below(r, len(group))]
		dst, room = f.appendWord(dst, word), room-len(word)
	}
	return dst
}
