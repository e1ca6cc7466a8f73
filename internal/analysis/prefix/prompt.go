package prefix

import (
	"cmp"
	"slices"
)

// A Prompt names the tokens of a request, and of its reply as far as a later prompt
// carries that. It is a few words, whatever its length. The zero value is a prompt
// of which nothing is known.
type Prompt struct {
	// The path ends at the token end of last, or is made of blocks.
	last   *branch
	blocks []Block
	end    int
	// tokens is where the request ends and its reply begins.
	tokens int
	copy   uint64
	// template counts the first tokens that are the same in every prompt.
	template int
}

// OfBlocks returns a prompt that needs no Index, for a server that could not keep one.
func OfBlocks(blocks []Block) Prompt {
	tokens := Tokens(blocks)
	return Prompt{blocks: blocks, end: tokens, tokens: tokens}
}

// Known reports whether p has any tokens.
func (p Prompt) Known() bool { return p.tokens > 0 }

// Tokens is the length of the request, without its reply.
func (p Prompt) Tokens() int { return p.tokens }

// Copy returns the prompt of another user, who has in common with p only what
// several owners of its Index had. Prompts with the same mark are one user's, and 0
// is the original.
func (p Prompt) Copy(mark uint64) Prompt {
	p.copy = mark
	return p
}

// WithTemplate returns p of an Index with its first tokens taken as a chat template's,
// which no body shows. Give the prompts of one cache the same length.
func (p Prompt) WithTemplate(tokens int) Prompt {
	p.template = tokens
	return p
}

// templateKey names the template's stretch. Key 0 is for tokens that nothing can hit.
const templateKey = 1

// A stretch is the tokens from one place to another of whatever key names.
type stretch struct {
	key      uint64
	from, to int
}

// path appends to an empty slice the stretches of p's first tokens, in order.
func (p Prompt) path(path []stretch, tokens int) []stretch {
	tokens = min(tokens, p.end)
	at := 0
	for _, b := range p.blocks {
		if to := min(at+b.Tokens, tokens); to > at {
			path, at = append(path, stretch{b.Hash, at, to}), to
		}
	}
	if p.last == nil {
		return path
	}
	for b := p.last; b != nil; b = b.parent {
		from := max(b.marks[0].tokens, p.template)
		if own := max(from, b.shared); p.copy != 0 && tokens > own {
			path, tokens = append(path, stretch{Chain(b.key, p.copy), own, tokens}), own
		}
		if tokens > from {
			path, tokens = append(path, stretch{b.key, from, tokens}), from
		}
	}
	if tokens > 0 {
		path = append(path, stretch{templateKey, 0, tokens})
	}
	slices.Reverse(path)
	return path
}

// An Index holds prompts as a tree, in four bytes for each distinct block. The zero
// value is empty. Once all are added, its prompts are safe for concurrent use.
type Index struct {
	// branches holds each by its key.
	branches map[uint64]*branch
}

// A branch is what one owner's prompts added to the tree in a straight line. Others
// may leave it anywhere.
type branch struct {
	// key is the hash of the first block.
	key    uint64
	parent *branch
	hashes []uint32
	// marks holds the branch's beginning, and the end of each prompt that lengthened it.
	marks []mark
	owner int
	// shared is the token up to which several owners have the branch.
	shared int
}

// A mark is a place in a prompt whose true count of tokens is known. Blocks have
// only an estimate, which serves to find the places between marks.
type mark struct{ blocks, estimate, tokens int }

// tokensAt returns the place at which so many blocks, with that estimate, end.
func (b *branch) tokensAt(blocks, estimate int) int {
	i, _ := slices.BinarySearchFunc(b.marks[1:], blocks, func(m mark, blocks int) int { return cmp.Compare(m.blocks, blocks) })
	before, after := b.marks[i], b.marks[i+1]
	part := float64(estimate-before.estimate) / float64(max(after.estimate-before.estimate, 1))
	return before.tokens + int(min(max(part, 0), 1)*float64(after.tokens-before.tokens)+0.5)
}

// Add takes an owner's prompt, whose true length is tokens. Its first common blocks
// count as several owners', whether or not another has them.
func (x *Index) Add(blocks []Block, tokens, owner, common int) Prompt {
	if len(blocks) == 0 || tokens <= 0 {
		return Prompt{}
	}
	var last *branch
	var at mark
	for at.blocks < len(blocks) {
		b := x.branches[blocks[at.blocks].Hash]
		if b == nil || b.parent != last || b.marks[0].blocks != at.blocks {
			break
		}
		for _, hash := range b.hashes {
			if at.blocks == len(blocks) || uint32(blocks[at.blocks].Hash) != hash {
				break
			}
			at.blocks, at.estimate = at.blocks+1, at.estimate+blocks[at.blocks].Tokens
		}
		last, at.tokens = b, b.tokensAt(at.blocks, at.estimate)
		if b.owner != owner {
			b.shared = max(b.shared, at.tokens)
		}
	}
	if rest := blocks[at.blocks:]; len(rest) > 0 {
		if last == nil || last.owner != owner || last.marks[len(last.marks)-1] != at {
			last = &branch{key: rest[0].Hash, parent: last, marks: []mark{at}, owner: owner}
			if x.branches == nil {
				x.branches = map[uint64]*branch{}
			}
			x.branches[last.key] = last
		}
		last.hashes = slices.Grow(last.hashes, len(rest))
		for _, b := range rest {
			last.hashes = append(last.hashes, uint32(b.Hash))
		}
		at = mark{len(blocks), at.estimate + Tokens(rest), max(at.tokens, tokens)}
		last.marks = append(last.marks, at)
	}
	p := Prompt{last: last, end: min(at.tokens, tokens), tokens: tokens}
	shared := p.TokensOf(blocks[:common])
	for b := last; b != nil && common > 0; b = b.parent {
		b.shared, shared = max(b.shared, shared), min(shared, b.marks[0].tokens)
	}
	return p
}

// TokensOf returns the true length of the first blocks of a prompt of an Index.
func (p Prompt) TokensOf(first []Block) int {
	for b := p.last; b != nil; b = b.parent {
		if len(first) > b.marks[0].blocks {
			return b.tokensAt(len(first), Tokens(first))
		}
	}
	return 0
}

// WithReply returns p with the knowledge that its reply is the tokens of next up to
// end. It returns p as it is unless next begins with all of p.
func (p Prompt) WithReply(next Prompt, end int) Prompt {
	reach := next.end
	for b := next.last; b != nil; b = b.parent {
		if b == p.last && reach >= p.tokens && end > p.end {
			p.last, p.end = next.last, min(end, next.end)
			break
		}
		reach = b.marks[0].tokens
	}
	return p
}
