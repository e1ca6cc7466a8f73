package spool

import (
	"crypto/sha256"
	"sync"

	"github.com/tokentape/tokentape/internal/recent"
)

// A Digest is the first half of a SHA-256.
type Digest [16]byte

// DigestOf hashes data.
func DigestOf(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest(sum[:])
}

// RecentPieces is how many digests are worth remembering to find what recurs.
const RecentPieces = 1 << 15

// An Extent is a range of a File.
type Extent struct{ Offset, Size int64 }

// Extents are the ranges that together hold one body.
type Extents []Extent

// With returns e followed by next.
func (e Extents) With(next Extent) Extents {
	if n := len(e); n > 0 && e[n-1].Offset+e[n-1].Size == next.Offset {
		e[n-1].Size += next.Size
		return e
	}
	return append(e, next)
}

// Size is the body's length.
func (e Extents) Size() (size int64) {
	for _, extent := range e {
		size += extent.Size
	}
	return size
}

// Bodies is a File in which a conversation's history or a repeated image takes its
// room once. It is safe for concurrent use.
type Bodies struct {
	*File
	mu     sync.Mutex
	stored recent.Map[Digest, Extent]
}

// CreateBodies returns an empty Bodies, which must be closed.
func CreateBodies() (*Bodies, error) {
	file, err := Create()
	return &Bodies{File: file, stored: recent.Map[Digest, Extent]{Limit: RecentPieces}}, err
}

// Put writes the pieces of data that the file is not known to hold.
func (b *Bodies) Put(data []byte) (Extents, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var extents Extents
	fresh := make([]byte, 0, len(data))
	for piece := range Pieces(data) {
		at, known := Extent{b.Size() + int64(len(fresh)), int64(len(piece))}, false
		if len(piece) >= MinPiece {
			key := DigestOf(piece)
			if earlier, ok := b.stored.Get(key); ok {
				at, known = earlier, true
			} else {
				b.stored.Put(key, at)
			}
		}
		if !known {
			fresh = append(fresh, piece...)
		}
		extents = extents.With(at)
	}
	_, err := b.Append(fresh)
	return extents, err
}

// PutWhole writes data as it is.
func (b *Bodies) PutWhole(data []byte) (Extent, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	offset, err := b.Append(data)
	return Extent{offset, int64(len(data))}, err
}

// Get reads a body.
func (b *Bodies) Get(extents Extents) ([]byte, error) {
	data := make([]byte, extents.Size())
	rest := data
	for _, e := range extents {
		if _, err := b.ReadAt(rest[:e.Size], e.Offset); err != nil {
			return nil, Explain(err)
		}
		rest = rest[e.Size:]
	}
	return data, nil
}
