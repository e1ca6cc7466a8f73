package observe

import (
	"encoding/binary"
	"sync"
	"time"
)

const (
	pageSize = 4 << 10
	// Each read in a page comes after its time and its length.
	readHeader = 8 + 2
)

// A page holds reads that wait to be decoded. Pages have one size, so that they
// can be pooled and an open stream allocates nothing.
type page struct {
	next *page
	used int
	data [pageSize - 24]byte
}

var pagePool = sync.Pool{New: func() any { return new(page) }}

func (p *page) reads(yield func(at time.Duration, b []byte) bool) {
	for rest := p.data[:p.used]; len(rest) > 0; {
		end := readHeader + int(binary.LittleEndian.Uint16(rest[8:]))
		if !yield(time.Duration(binary.LittleEndian.Uint64(rest)), rest[readHeader:end]) {
			return
		}
		rest = rest[end:]
	}
}

func (p *page) free(b *budget) {
	p.next, p.used = nil, 0
	pagePool.Put(p)
	b.add(-pageSize)
}

// pageList is a tap's pages, oldest first.
type pageList struct {
	first, last *page
	pages       int
	// room is what last has left. Knowing it here spares a chunk the wait for the
	// page's first cache line.
	room int
}

func (l *pageList) full() bool { return l.room <= readHeader }

// put copies as much of b as fits, and returns the rest.
func (l *pageList) put(at time.Duration, b []byte) []byte {
	p := l.last
	room := p.data[len(p.data)-l.room:]
	n := copy(room[readHeader:], b)
	binary.LittleEndian.PutUint64(room, uint64(at))
	binary.LittleEndian.PutUint16(room[8:], uint16(n))
	l.room -= readHeader + n
	p.used = len(p.data) - l.room
	return b[n:]
}

// grow adds an empty page if there is room for one.
func (l *pageList) grow(b *budget) bool {
	if !b.take(pageSize, readsShare) {
		return false
	}
	p := pagePool.Get().(*page)
	if l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last, l.room = p, len(p.data)
	l.pages++
	return true
}

// take removes the oldest page, or returns nil. The page being filled is taken
// only with all.
func (l *pageList) take(all bool) *page {
	p := l.first
	if p == nil || p == l.last && !all {
		return nil
	}
	if l.first = p.next; l.first == nil {
		l.last, l.room = nil, 0
	}
	l.pages--
	return p
}
