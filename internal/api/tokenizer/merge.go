package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// These bound a word cache to a few megabytes.
const (
	maxCachedWords  = 1 << 16
	maxCachedLength = 48
)

// A merger turns words into ids. It is for one goroutine at a time.
type merger struct {
	model   *bpe
	cache   map[string][]int
	symbols []symbol
	queue   candidates
	spelled []byte
}

// A symbol is a token of a word, in a linked list that merges shorten.
type symbol struct{ id, previous, next int32 }

func (m *merger) appendPiece(ids []int, piece string) []int {
	for piece != "" {
		n := m.model.firstWord(piece)
		ids, piece = m.appendCached(ids, piece[:n]), piece[n:]
	}
	return ids
}

func (m *merger) appendCached(ids []int, word string) []int {
	if len(word) > maxCachedLength {
		return m.appendWord(ids, word)
	}
	if known, ok := m.cache[word]; ok {
		return append(ids, known...)
	}
	if len(m.cache) == maxCachedWords {
		clear(m.cache)
	}
	start := len(ids)
	ids = m.appendWord(ids, word)
	m.cache[strings.Clone(word)] = slices.Clone(ids[start:])
	return ids
}

func (m *merger) appendWord(ids []int, word string) []int {
	if m.model.ignoreMerges {
		if id, ok := m.model.ids[string(m.spell(word))]; ok {
			return append(ids, int(id))
		}
	}
	m.symbols = m.symbols[:0]
	if m.model.byteLevel {
		m.seedBytes(word)
	} else {
		m.seedCharacters(word)
	}
	m.merge()
	for i := int32(0); int(i) < len(m.symbols); i = m.symbols[i].next {
		ids = append(ids, int(m.symbols[i].id))
	}
	return ids
}

// spell returns word as the vocabulary would write it.
func (m *merger) spell(word string) []byte {
	m.spelled = m.spelled[:0]
	if !m.model.byteLevel {
		m.spelled = append(m.spelled, word...)
		return m.spelled
	}
	for i := range len(word) {
		m.spelled = utf8.AppendRune(m.spelled, alphabet[word[i]])
	}
	return m.spelled
}

// add drops what has no token, as the reference library does for a model
// without an unknown token.
func (m *merger) add(id int32) {
	if n := int32(len(m.symbols)); id != noToken {
		m.symbols = append(m.symbols, symbol{id, n - 1, n + 1})
	}
}

func (m *merger) seedBytes(word string) {
	for i := range len(word) {
		if id := m.model.byteIDs[word[i]]; id != noToken {
			m.add(id)
		} else {
			m.add(m.model.unknown)
		}
	}
}

func (m *merger) seedCharacters(word string) {
	b := m.model
	lacksToken := func(c byte) bool { return b.byteIDs[c] == noToken }
	// The reference library holds back an unknown token until a known character
	// comes, even past characters that fall back to bytes.
	pending := false
	flush := func() {
		if pending {
			m.add(b.unknown)
		}
		pending = false
	}
	for i, r := range word {
		character := word[i : i+utf8.RuneLen(r)]
		switch id := b.id(character); {
		case id != noToken:
			flush()
			m.add(id)
		case b.byteFallback && !slices.ContainsFunc([]byte(character), lacksToken):
			for j := range len(character) {
				m.add(b.byteIDs[character[j]])
			}
		default:
			if !b.fuseUnknown {
				flush()
			}
			pending = true
		}
	}
	flush()
}

// merge applies the best-ranked merge, leftmost first, until none is left. The
// heap keeps a word of a megabyte from taking quadratic time.
func (m *merger) merge() {
	m.queue = m.queue[:0]
	for i := range m.symbols {
		m.offer(int32(i))
	}
	for len(m.queue) > 0 {
		best := m.queue.pop()
		at := int32(uint32(best))
		found, ok := m.mergeAt(at)
		if !ok || found.rank != int32(best>>32) {
			continue // a neighbour was merged first
		}
		left := &m.symbols[at]
		right := &m.symbols[left.next]
		left.id, left.next, right.id = found.id, right.next, noToken
		if int(left.next) < len(m.symbols) {
			m.symbols[left.next].previous = at
		}
		m.offer(left.previous)
		m.offer(at)
	}
}

func (m *merger) mergeAt(at int32) (merge, bool) {
	if at < 0 || m.symbols[at].id == noToken || int(m.symbols[at].next) == len(m.symbols) {
		return merge{}, false
	}
	found, ok := m.model.merges[pair(m.symbols[at].id, m.symbols[m.symbols[at].next].id)]
	return found, ok
}

func (m *merger) offer(at int32) {
	if found, ok := m.mergeAt(at); ok {
		m.queue.push(pair(found.rank, at))
	}
}

// candidates is a min-heap of rank<<32 | position. container/heap would
// allocate for each entry.
type candidates []uint64

func (c *candidates) push(v uint64) {
	*c = append(*c, v)
	heap := *c
	for i := len(heap) - 1; i > 0 && heap[(i-1)/2] > heap[i]; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
}

func (c *candidates) pop() uint64 {
	heap, last := *c, len(*c)-1
	least := heap[0]
	heap[0], heap = heap[last], heap[:last]
	for i := 0; 2*i+1 < last; {
		child := 2*i + 1
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if heap[i] <= heap[child] {
			break
		}
		heap[i], heap[child], i = heap[child], heap[i], child
	}
	*c = heap
	return least
}
