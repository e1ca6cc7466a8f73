package segment

import (
	"hash/maphash"
	"math/rand/v2"
)

// maxPieces bounds the table's memory, to about 16 MiB.
const maxPieces = 400_000

// A pieceTable knows where the Requests stream holds each piece that it has
// seen. A piece is known by 128 bits of hashes with secret seeds, so a client
// cannot make its prompt stand for another's.
type pieceTable struct {
	keySeed, checkSeed maphash.Seed
	known              map[uint64]piece
}

type piece struct {
	check  uint64
	offset int64
}

func newPieceTable() pieceTable {
	return pieceTable{maphash.MakeSeed(), maphash.MakeSeed(), map[uint64]piece{}}
}

// place returns where the stream holds p. If it does not, place notes that it
// is about to, at next.
func (t *pieceTable) place(p []byte, next int64) int64 {
	key, check := maphash.Bytes(t.keySeed, p), maphash.Bytes(t.checkSeed, p)
	if known, ok := t.known[key]; ok && known.check == check {
		return known.offset
	}
	if len(t.known) >= maxPieces {
		clear(t.known)
	}
	t.known[key] = piece{check, next}
	return next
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
