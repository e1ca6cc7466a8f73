package observe

import (
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/api/shape"
)

const (
	// maxPiece caps the buffer allocated for a declared Content-Length.
	maxPiece = 1 << 20
	// spillPiece is the size of the pieces that are likely to go straight to disk.
	spillPiece = 128 << 10
	// negligible is the size below which dropping a body frees too little: a tenth
	// of what any open stream holds.
	negligible = (tapCost + pageSize) / 10
)

var piecePool = sync.Pool{New: func() any { return new([spillPiece]byte) }}

// recycle takes pieces to which nothing refers any more.
func recycle(pieces [][]byte) {
	for _, p := range pieces {
		if cap(p) == spillPiece {
			piecePool.Put((*[spillPiece]byte)(p[:spillPiece]))
		}
	}
}

// upload holds a request's body, whole or not at all.
type upload struct {
	parcel
	size int64
	// declared is the Content-Length, or 0.
	declared int64
	whole    bool
	// waited is how long awaitRoom has slowed it.
	waited time.Duration
	// omitted stands for the middle of a recording, of which a shape needs little.
	omitted     *shape.Omitted
	unomittable bool
}

// complete also holds where the reply has ended before the sender said that it was done.
func (u *upload) complete() bool { return u.whole || u.declared > 0 && u.size == u.declared }

// room is what the last piece can still take.
func (u *upload) room() int {
	if n := len(u.pieces); n > 0 {
		return cap(u.pieces[n-1]) - len(u.pieces[n-1])
	}
	return 0
}

// closedPieces are those that will not change.
func (u *upload) closedPieces() [][]byte {
	if u.room() > 0 && !u.whole {
		return u.pieces[:len(u.pieces)-1]
	}
	return u.pieces
}

func (u *upload) add(p []byte, r *Recorder) {
	for len(p) > 0 && !u.shed {
		if u.room() == 0 && !u.grow(len(p), r) {
			u.drop(r)
			break
		}
		last, n := &u.pieces[len(u.pieces)-1], min(u.room(), len(p))
		*last, p, u.size = append(*last, p[:n]...), p[n:], u.size+int64(n)
	}
	u.size += int64(len(p))
}

// grow adds an empty piece. Most bodies declare their length and fit in one, so
// they are copied once.
func (u *upload) grow(next int, r *Recorder) bool {
	size := min(max(int64(next), u.size), maxPiece)
	if u.declared > u.size {
		size = min(u.declared-u.size, maxPiece)
	}
	if r.shapes == nil && r.spilling() {
		size = min(size, spillPiece)
	}
	if max(u.size+int64(next), u.declared) > r.maxRequest() || !r.budget.take(size, requestShare) {
		return false
	}
	var piece []byte
	if size == spillPiece {
		piece = piecePool.Get().(*[spillPiece]byte)[:0]
	} else {
		piece = make([]byte, 0, size)
	}
	u.pieces, u.held = append(u.pieces, piece), u.held+size
	return true
}

// makeRoom gives up the body for the sake of times and counts, unless it is too
// small to help, and reports whether it did.
func (u *upload) makeRoom(r *Recorder) bool {
	if u.held < negligible+int64(len(u.extents))*extentCost {
		return false
	}
	u.drop(r)
	return true
}
