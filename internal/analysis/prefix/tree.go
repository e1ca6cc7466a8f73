package prefix

import "slices"

// A Tree finds the beginnings that the prompts of different owners have in common.
// A prompt is the hashes of its blocks. The Tree keeps a few words for each place
// where prompts part, and reads a prompt again to find that place. The zero value
// is empty.
type Tree struct {
	// edges holds each by the hash of its first block.
	edges map[uint64]*edge
	// blocks counts those of all prompts, and shared the distinct ones of Everyone.
	blocks, shared int
}

// Everyone is the owner of what several have.
const Everyone = -1

// An edge is a run of blocks within which no prompts part.
type edge struct {
	// end counts the blocks of a prompt up to and including the edge's last.
	end   int
	last  uint64
	owner int
	leaf  bool
	// tail returns the hashes of a prompt that has the edge, from the index from on.
	tail func() ([]uint64, error)
	from int
}

// heldBlocks is how many hashes take less memory than the means to read them again.
const heldBlocks = 32

// Add takes a prompt. Again must return the same hashes; if it is nil they are kept.
func (t *Tree) Add(hashes []uint64, owner int, again func() ([]uint64, error)) error {
	var before *edge
	start, at := 0, 0
	t.blocks += len(hashes)
	for at < len(hashes) {
		e := t.edges[hashes[at]]
		if e == nil {
			break
		}
		if e.end > len(hashes) || hashes[e.end-1] != e.last {
			if err := t.split(e, hashes, at); err != nil {
				return err
			}
		}
		if e.owner != owner && e.owner != Everyone {
			e.owner, t.shared = Everyone, t.shared+e.end-at
		}
		before, start, at = e, at, e.end
	}
	if at == len(hashes) {
		return nil
	}
	switch {
	case before == nil:
	case before.leaf && before.owner == owner:
		at = start // a conversation's next turn takes the place of its last
	default:
		before.leaf = false
	}
	e := &edge{end: len(hashes), last: hashes[len(hashes)-1], owner: owner, leaf: true, tail: again}
	if again == nil || len(hashes)-at <= heldBlocks {
		held := slices.Clone(hashes[at:])
		e.tail, e.from = func() ([]uint64, error) { return held, nil }, at
	}
	if t.edges == nil {
		t.edges = map[uint64]*edge{}
	}
	t.edges[hashes[at]] = e
	return nil
}

// split ends e, which begins at the index at, where hashes leave it.
func (t *Tree) split(e *edge, hashes []uint64, at int) error {
	tail, err := e.tail()
	if err != nil {
		return err
	}
	for at < len(hashes) && hashes[at] == tail[at-e.from] {
		at++
	}
	t.edges[tail[at-e.from]] = new(*e)
	e.end, e.last, e.leaf = at, hashes[at-1], false
	return nil
}

// Shared returns how many of the first blocks of a prompt that was added belong to
// Everyone. It is safe for concurrent use once all are added.
func (t *Tree) Shared(hashes []uint64) (blocks int) {
	for blocks < len(hashes) {
		e := t.edges[hashes[blocks]]
		if e == nil || e.owner != Everyone {
			break
		}
		blocks = e.end
	}
	return min(blocks, len(hashes))
}

// SharedMisses returns the part of all blocks that were the first of their kind, and
// that another owner then had too.
func (t *Tree) SharedMisses() float64 { return float64(t.shared) / float64(max(t.blocks, 1)) }

// Owners counts those that have a block of their own.
func (t *Tree) Owners() int {
	owners := map[int]bool{}
	for _, e := range t.edges {
		owners[e.owner] = true
	}
	delete(owners, Everyone)
	return len(owners)
}
