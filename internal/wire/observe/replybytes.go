package observe

import "github.com/klauspost/compress/s2"

// scratch is a worker's reusable buffers.
type scratch struct {
	plain, packed []byte
}

// A replyBytes holds the bytes of an open reply. Frames repeat most of their
// bytes, so each page is compressed, to about an eighth; the last is not, which
// spares short replies the work.
type replyBytes struct {
	blocks [][]byte
	tail   []byte
	size   int64
	held   int
	lost   bool
}

func (a *replyBytes) add(plain []byte, s *scratch, last bool) {
	a.size += int64(len(plain))
	if last {
		a.tail = append(make([]byte, 0, len(plain)), plain...)
		return
	}
	s.packed = s2.Encode(s.packed[:cap(s.packed)], plain)
	block := append([]byte(nil), s.packed...)
	a.blocks = append(a.blocks, block)
	const sliceHeader = 24
	a.held += cap(block) + 2*sliceHeader
}

func (a *replyBytes) shed() { *a = replyBytes{lost: true} }

func (a *replyBytes) all() []byte {
	if a.blocks == nil {
		return a.tail
	}
	body := make([]byte, a.size)
	n := 0
	for _, block := range a.blocks {
		plain, err := s2.Decode(body[n:], block)
		if err != nil {
			a.shed()
			return nil
		}
		n += len(plain)
	}
	copy(body[n:], a.tail)
	return body
}
