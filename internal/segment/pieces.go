package segment

import (
	"hash/maphash"
	"math/rand/v2"
)

// A pieceTable knows where the Requests stream holds the pieces that it saw
// last, about 30 MB of text, in 4 MiB. A piece is known by 104 bits of hashes
// with secret seeds, so a client cannot make its prompt stand for another's.
//
// It is no map because a look-up here touches one cache line and never grows it.
type pieceTable struct {
	rowSeed, checkSeed maphash.Seed
	// rows hold their pieces in order of last use.
	rows [][4]piece
}

type piece struct {
	check uint64
	// place has more bits of hash above the offset.
	place uint64
}

const (
	pieceRows  = 1 << 16
	offsetMask = 1<<40 - 1
)

func newPieceTable() pieceTable {
	return pieceTable{maphash.MakeSeed(), maphash.MakeSeed(), make([][4]piece, pieceRows)}
}

// place returns where the stream holds p. If it does not, place notes that it
// is about to, at next.
func (t *pieceTable) place(p []byte, next int64) int64 {
	hash := maphash.Bytes(t.rowSeed, p)
	row := &t.rows[hash%pieceRows]
	found, last := piece{maphash.Bytes(t.checkSeed, p), hash&^offsetMask | uint64(next)}, len(row)-1
	for i, known := range row {
		if known.check == found.check && known.place^found.place <= offsetMask {
			found, last = known, i
			break
		}
	}
	for ; last > 0; last-- {
		row[last] = row[last-1]
	}
	row[0] = found
	return int64(found.place & offsetMask)
}

var gear = func() (table [256]uint64) {
	random := rand.NewPCG(1, 1)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
}()

// pieceSize returns the length of the piece that begins at body[at]. The
// content decides where it ends, so a text is cut alike wherever it stands.
//
// Pieces grow with their distance from the body's start. Small ones follow a
// conversation closely; large ones, of which most bytes are skipped unread, keep
// megabytes of audio cheap.
func pieceSize(body []byte, at int) int {
	least, bits := 64, 6
	switch {
	case at >= 512<<10:
		least, bits = 8<<10, 11
	case at >= 64<<10:
		least, bits = 256, 9
	}
	rest := body[at:min(len(body), at+least+16<<bits)]
	if len(rest) <= least {
		return len(rest)
	}
	// The top bits of the hash depend on the last 16 bytes.
	var hash uint64
	for _, b := range rest[least-16 : least] {
		hash = hash<<4 + gear[b]
	}
	limit := uint64(1) << (64 - bits)
	for i, b := range rest[least:] {
		if hash = hash<<4 + gear[b]; hash < limit {
			return least + i + 1
		}
	}
	return len(rest)
}
