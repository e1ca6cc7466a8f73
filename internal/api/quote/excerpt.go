package quote

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An Excerpt is what a text is known by where it is quoted: the phrases at its ends.
type Excerpt struct {
	// Call counts a reply's tool calls from 0, if the text is an argument of one.
	Call    int      `json:"call,omitempty"`
	Size    int      `json:"bytes"`
	Phrases []uint64 `json:"phrases"`
}

// Reach is how many bytes at each end of a text make its Excerpt.
const Reach = 512

// Excerpt returns that of a text. One that is too short has no phrases.
func (h Hash) Excerpt(text string) Excerpt {
	return Excerpt{Size: len(text), Phrases: h.Ends(nil, text, Reach)}
}

// Found counts the excerpt's phrases that are among sorted ones, and reports
// whether that makes a quote. Half do, as a client may cut a long text.
func (e Excerpt) Found(sorted []uint64) (count int, quoted bool) {
	for _, phrase := range e.Phrases {
		if _, ok := slices.BinarySearch(sorted, phrase); ok {
			count++
		}
	}
	return count, count > 0 && 2*count >= len(e.Phrases)
}

// A reply's arguments give at most maxExcerpts, from JSON of at most maxDepth.
const (
	maxExcerpts = 128
	maxDepth    = 4
)

// Arguments returns an excerpt of each string that could be a task, given the
// arguments of each of a reply's tool calls.
func (h Hash) Arguments(calls []string) []Excerpt {
	var excerpts []Excerpt
	for call, arguments := range calls {
		var add func(v gjson.Result, depth int) bool
		add = func(v gjson.Result, depth int) bool {
			switch {
			case len(excerpts) == maxExcerpts:
				return false
			case v.Type == gjson.JSON && depth < maxDepth:
				v.ForEach(func(_, v gjson.Result) bool { return add(v, depth+1) })
			case v.Type == gjson.String && !isPath(v.Str):
				if e := h.Excerpt(v.Str); len(e.Phrases) > 0 {
					e.Call = call
					excerpts = append(excerpts, e)
				}
			}
			return true
		}
		if v := gjson.Parse(arguments); v.Type == gjson.JSON {
			add(v, 0)
		} else { // a custom tool takes free text
			add(gjson.Result{Type: gjson.String, Str: arguments}, 0)
		}
	}
	return excerpts
}

// isPath is true of a path, pattern or URL, which the prompts of many sessions name.
func isPath(s string) bool {
	return strings.ContainsAny(s, `/.\`) && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}

// A Calls tells apart replies that have the same text and call the same tools.
// It is the sum of the hashes of each call's id, and of its arguments.
type Calls [2]uint64

// Call returns the Calls of one. Spaces do not count, as clients respell JSON.
func (h Hash) Call(id, arguments string) Calls {
	packed := make([]byte, 0, min(len(arguments), Reach))
	for i := 0; i < len(arguments) && len(packed) < Reach; i++ {
		if arguments[i] > ' ' {
			packed = append(packed, arguments[i])
		}
	}
	// The line break keeps these from being the hash of any phrase.
	return Calls{}.Plus(Calls{h("\n" + id), h("\n" + string(packed))})
}

// Calls returns the sum of a reply's, given the id and the arguments of each.
func (h Hash) Calls(ids, arguments []string) (sum Calls) {
	for i, id := range ids {
		sum = sum.Plus(h.Call(id, arguments[i]))
	}
	return sum
}

// Plus keeps 48 bits, which survive tools that read JSON numbers as floats.
func (c Calls) Plus(d Calls) Calls {
	const mask = 1<<48 - 1
	return Calls{(c[0] + d[0]) & mask, (c[1] + d[1]) & mask}
}
