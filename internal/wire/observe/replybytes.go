package observe

import (
	"bytes"
	"encoding/binary"

	"github.com/klauspost/compress/s2"
)

// scratch is a worker's reusable buffers.
type scratch struct {
	plain, packed []byte
}

// A replyBytes holds the bytes of an open reply. Frames repeat most of their
// bytes, so each page is compressed, to about an eighth; the last is not, which
// spares short replies the work.
type replyBytes struct {
	// blocks each hold one or more compressed pages, each after its length.
	blocks [][]byte
	tail   []byte
	size   int64
	held   int
	lost   bool
}

func (r *replyBytes) add(plain []byte, s *scratch, last bool) {
	r.size += int64(len(plain))
	if last {
		r.tail = append(make([]byte, 0, len(plain)), plain...)
		return
	}
	s.packed = s2.Encode(s.packed[:cap(s.packed)], plain)
	block := binary.LittleEndian.AppendUint16(make([]byte, 0, 2+len(s.packed)), uint16(len(s.packed)))
	r.blocks = append(r.blocks, append(block, s.packed...))
	const sliceHeader = 24
	r.held += cap(block) + 2*sliceHeader
}

// takeBlocks removes the blocks so far, and returns them as one.
func (r *replyBytes) takeBlocks() []byte {
	joined := bytes.Join(r.blocks, nil)
	r.blocks, r.held = nil, 0
	return joined
}

func (r *replyBytes) shed() { *r = replyBytes{lost: true} }

func (r *replyBytes) all() []byte {
	if r.blocks == nil {
		return r.tail
	}
	body := make([]byte, r.size)
	n := 0
	for _, rest := range r.blocks {
		for len(rest) > 0 {
			end := min(2+int(binary.LittleEndian.Uint16(rest)), len(rest))
			plain, err := s2.Decode(body[n:], rest[2:end])
			if err != nil {
				r.shed()
				return nil
			}
			n, rest = n+len(plain), rest[end:]
		}
	}
	copy(body[n:], r.tail)
	return body
}
