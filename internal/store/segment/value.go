package segment

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// Format is the version of the layout that this package writes, and the newest
// that it reads.
const Format = 1

const (
	bucketName = "tokentape"
	// pageSize is small because each leaf is rounded up to whole pages.
	pageSize = 1024
	// maxValue keeps a damaged length from becoming an allocation.
	maxValue = 16 << 20
)

// A kind says what a value holds.
type kind byte

const (
	formatKind kind = 'f'
	runKind    kind = 'r'
	indexKind  kind = 'i'
)

// A Stream is a sequence of bytes that is compressed in frames of a fixed size.
type Stream byte

// The streams. Each one's value is also the kind of its parts.
const (
	Records  Stream = 'x'
	Requests Stream = 'q'
	Replies  Stream = 'p'
)

// frameSize weighs the ratio against what a reader unpacks to reach one byte.
// Records have small frames because a merge needs one of every open segment.
func (s Stream) frameSize() int64 {
	switch s {
	case Records:
		return 32 << 10
	case Replies:
		return 128 << 10
	}
	return 512 << 10
}

// A Range is a stretch of a stream, in unpacked bytes.
type Range struct {
	Offset, Size int64
}

// A key numbers a value within its segment, from 1, and says what it holds.
type key struct {
	number uint32
	kind   kind
	// frame and part place a piece of a stream.
	frame, part uint32
}

func (k kind) isStream() bool {
	return Stream(k) == Records || Stream(k) == Requests || Stream(k) == Replies
}

const (
	shortKey = 5
	maxKey   = shortKey + 2*binary.MaxVarintLen32
)

func (k key) bytes() []byte {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, maxKey), k.number)
	b = append(b, byte(k.kind))
	if k.kind.isStream() {
		b = binary.AppendUvarint(b, uint64(k.frame))
		b = binary.AppendUvarint(b, uint64(k.part))
	}
	return b
}

func parseKey(b []byte) (key, bool) {
	if len(b) < shortKey {
		return key{}, false
	}
	k := key{number: binary.BigEndian.Uint32(b), kind: kind(b[4])}
	rest := NewScanner(b[shortKey:])
	if k.kind.isStream() {
		k.frame, k.part = uint32(rest.Uint()), uint32(rest.Uint())
	}
	return k, rest.Err() == nil && rest.Len() == 0
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is CRC-32C, which the format uses throughout.
func Checksum(p []byte) uint32 { return crc32.Checksum(p, castagnoli) }

// appendValue appends payload as it is stored. The checksum covers the key, so
// a value cannot be taken for another.
func appendValue(b, key, payload []byte) []byte {
	sum := crc32.Update(Checksum(key), castagnoli, payload)
	return append(binary.LittleEndian.AppendUint32(b, sum), payload...)
}

var errChecksum = errors.New("a checksum does not match")

func checkedPayload(key, value []byte) ([]byte, error) {
	if len(value) < crc32.Size {
		return nil, errChecksum
	}
	payload := value[crc32.Size:]
	if binary.LittleEndian.Uint32(value) != crc32.Update(Checksum(key), castagnoli, payload) {
		return nil, errChecksum
	}
	return payload, nil
}

// A Block is a stretch of the Records stream that is sorted by start. Times are
// Unix nanoseconds.
type Block struct {
	First, Last int64
	Count       int
	Range
}

// blocksPerIndex limits what is lost with one damaged value.
const blocksPerIndex = 32

func encodeIndex(blocks []Block) (index []byte) {
	var previous int64
	for _, b := range blocks {
		index, previous = binary.AppendVarint(index, b.First-previous), b.First
		for _, n := range []int64{b.Last - b.First, int64(b.Count), b.Offset, b.Size} {
			index = binary.AppendUvarint(index, uint64(n))
		}
	}
	return index
}

func parseIndex(index []byte) ([]Block, error) {
	var blocks []Block
	s := NewScanner(index)
	for first := int64(0); s.Len() > 0; {
		first += s.Int()
		b := Block{First: first}
		b.Last = b.First + int64(s.Uint())
		b.Count = int(uint32(s.Uint()))
		b.Range = s.Range()
		blocks = append(blocks, b)
	}
	return blocks, s.Err()
}
