package segment

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"
)

// A pieceTable knows where the Requests stream holds the pieces that it saw
// last: 30 MB of short texts in 4 MiB or, once it has grown to 16 MiB, the
// histories of a thousand agents. A piece is known by 104 bits of hashes
// with secret seeds, so a client cannot make its prompt stand for another's.
//
// It is no map because a look-up here touches one cache line and never grows it.
type pieceTable struct {
	rowSeed, checkSeed maphash.Seed
	// rows hold their pieces in order of last use.
	rows [][4]piece
	// longBytes counts what long bodies have added.
	longBytes int64
	// cuts is the space of what cut returns, and fetched keeps its loads from
	// being compiled away.
	cuts    [32]cutPiece
	fetched uint64
}

type cutPiece struct {
	size        int
	hash, check uint64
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
	return pieceTable{rowSeed: maphash.MakeSeed(), checkSeed: maphash.MakeSeed(), rows: make([][4]piece, pieceRows)}
}

func (t *pieceTable) reset() {
	if t.longBytes = 0; len(t.rows) > pieceRows {
		t.rows = make([][4]piece, pieceRows)
	} else {
		clear(t.rows)
	}
}

// noteLong grows the table before long bodies crowd it. A flood of short ones
// does not, as it would only miss the CPU's cache more often.
func (t *pieceTable) noteLong(added int64) {
	if t.longBytes += added; t.longBytes > 8<<20 && len(t.rows) == pieceRows {
		// Each piece is then in its new row, and its three copies age out of theirs.
		t.rows = slices.Repeat(t.rows, 4)
	}
}

func (t *pieceTable) row(hash uint64) *[4]piece { return &t.rows[hash&uint64(len(t.rows)-1)] }

// cut returns the next few pieces that begin in body[at:end], valid until the next
// call. It loads their rows side by side, so that they wait for memory only once.
func (t *pieceTable) cut(body []byte, at, end int) []cutPiece {
	cuts := t.cuts[:0]
	for at < end && len(cuts) < cap(cuts) {
		p := body[at : at+pieceSize(body, at)]
		cuts = append(cuts, cutPiece{len(p), maphash.Bytes(t.rowSeed, p), maphash.Bytes(t.checkSeed, p)})
		at += len(p)
	}
	for _, p := range cuts {
		t.fetched += t.row(p.hash)[0].check
	}
	return cuts
}

// place returns where the stream holds p. If it does not, place notes that it
// is about to, at next.
func (t *pieceTable) place(p cutPiece, next int64) int64 {
	row := t.row(p.hash)
	found, last := piece{p.check, p.hash&^offsetMask | uint64(next)}, len(row)-1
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
// an agent's history and megabytes of audio cheap.
func pieceSize(body []byte, at int) int {
	least, bits := 64, 6
	switch {
	case at >= 512<<10:
		least, bits = 8<<10, 11
	case at >= 64<<10:
		least, bits = 2<<10, 9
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
